// A request from its admission to its one reply.
#include "actors/ticket.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/overloaded.hpp"
#include "core/requests.hpp"
#include "core/text.hpp"
#include "store/record.hpp"

namespace roost {
namespace {

bool borrows(const Tensor& tensor) {
  return tensor.is_view();
}

bool borrows(const GpuTensor& tensor) {
  return tensor.data != nullptr && tensor.data.use_count() == 0;
}

bool borrows(const std::optional<Tensor>& tensor) {
  return tensor && borrows(*tensor);
}

bool borrows(const std::vector<Column>& columns) {
  return std::ranges::any_of(columns, [](const Column& column) {
    const auto* numbers = std::get_if<Tensor>(&column.values);
    return numbers != nullptr && borrows(*numbers);
  });
}

bool borrows_memory(const Request& request) {
  return std::visit(
      Overloaded{
          [](const Put& put) {
            return std::ranges::any_of(tensors_of(put.value), [](const AnyTensor& any) {
              return std::visit([](const auto& tensor) { return borrows(tensor); }, any);
            });
          },
          [](const Upsert& up) {
            return borrows(up.ids) || borrows(up.vectors) || borrows(up.columns);
          },
          [](const Update& update) { return borrows(update.ids) || borrows(update.columns); },
          [](const GetRows& get) { return borrows(get.ids); },
          [](const DeleteRows& remove) { return borrows(remove.rows.ids); },
          [](const Search& search) {
            return borrows(search.queries) || borrows(search.options.ids);
          },
          [](const Distances& all) { return borrows(all.queries) || borrows(all.rows.ids); },
          [](const auto&) { return false; }},
      request);
}

}  // namespace

Ticket::Ticket(Request request, std::uint64_t source, Callback done, std::shared_ptr<void> place)
    : place_(std::move(place)),
      request_(std::make_shared<const Request>(std::move(request))),
      source_(source),
      done_(std::move(done)) {}

bool Ticket::begin() {
  State state = State::waiting;
  return state_.compare_exchange_strong(state, State::running) || state == State::running;
}

void Ticket::answer(Reply reply) {
  if (state_.exchange(State::answered) == State::answered) return;
  std::exchange(done_, nullptr)(std::move(reply));
}

void Ticket::expire() {
  State state = State::waiting;
  if (state_.compare_exchange_strong(state, State::answered)) {
    std::exchange(done_, nullptr)(timed_out(*request_));
  } else if (state == State::running && !borrows_memory(*request_)) {
    answer(timed_out(*request_));
  }
}

Error timed_out(const Request& request) {
  const std::string& name = name_in(request);
  if (is_any_of<Wait>(request)) {
    return {ErrorKind::timeout, fmt::format("{} was not written in time", quote(name))};
  }
  return {ErrorKind::timeout, fmt::format("the request{} has passed its deadline",
                                          name.empty() ? "" : " for " + quote(name))};
}

}  // namespace roost
