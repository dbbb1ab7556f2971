// Reads a tensor that is split by rows.
#include "actors/split_reads.hpp"

#include "store/row_shards.hpp"

namespace roost {
namespace {

std::vector<Errand> reads_for(const SharedRecord& tensor, const SharedTicket& ticket) {
  const auto& [name, options] = std::get<Get>(ticket->request());
  check_gpu_number(options);
  if (options.field) invalid("a tensor has no fields");
  const auto reads = slice_shards(shard_rows(*tensor), options.rows);
  std::vector<Errand> errands;
  for (const auto& [shard, rows] : reads) {
    Get part;
    // A read of everything brings `cached` shards back to their devices.
    if (options.rows) part.options.rows = rows;
    if (reads.size() == 1) part.options.gpu = options.gpu;
    errands.push_back(
        {{std::make_shared<Request>(part), tensor, static_cast<std::uint32_t>(shard)}, ticket});
  }
  return errands;
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own them
Flow get_split(Steps& steps, SharedRecord tensor, SharedTicket ticket) {
  std::vector<Errand> errands;
  Failure failure = attempt([&] { errands = reads_for(tensor, ticket); });
  if (failure) co_return ticket->answer(about(*tensor, *failure));
  const auto reading = steps.ask(errands);
  std::vector<Answer> answers = co_await reading;
  failure = first_failure(answers);
  if (failure) co_return ticket->answer(*failure);
  if (answers.size() == 1) co_return ticket->answer(std::move(answers[0].reply));

  std::vector<Tensor> parts;
  std::size_t bytes = 0;
  for (Answer& answer : answers) {
    parts.push_back(std::get<Tensor>(std::move(std::get<Fetched>(answer.reply).value)));
    bytes += parts.back().bytes();
  }
  const auto joining = steps.run(std::chrono::nanoseconds(bytes / 4), [&] {
    Tensor whole = join_rows(std::exchange(parts, {}));
    const std::optional<std::int64_t> gpu = std::get<Get>(ticket->request()).options.gpu;
    Value value = gpu ? Value(to_gpu(whole, static_cast<int>(*gpu))) : Value(std::move(whole));
    answers[0].reply = Fetched{std::move(value), tensor->version};
  });
  failure = co_await joining;
  ticket->answer(failure ? Reply(about(*tensor, *failure)) : std::move(answers[0].reply));
}

}  // namespace roost
