// Writes of several steps: check and reserve on the devices, log, and only then take effect.
#include "actors/writes.hpp"

#include "actors/merge.hpp"
#include "core/requests.hpp"
#include "core/text.hpp"
#include "store/schema.hpp"

namespace roost {
namespace {

/// More data than this goes to disk ahead of its record.
constexpr std::size_t inline_bytes = std::size_t{1} << 20;

void check_version(const std::string& name, const Record* record,
                   std::optional<std::uint64_t> expected) {
  const std::uint64_t version = record != nullptr ? record->version : 0;
  if (expected && *expected != version) {
    fail(ErrorKind::conflict, "{} is at version {}, not {}", quote(name), version, *expected);
  }
}

void confirm_table(const CreateTable& create, const TableSpec& existing) {
  if (!create.exist_ok) fail(ErrorKind::conflict, "table {} exists", quote(create.name));
  if (describe_spec(existing) != describe_spec(create.spec)) {
    fail(ErrorKind::conflict, "table {} exists with {}, not {}", quote(create.name),
         describe_spec(existing), describe_spec(create.spec));
  }
}

/// What a name stood for and what it will. Either may be null, and they may be the same.
struct Rebinding {
  SharedRecord before;
  SharedRecord after;
};

Rebinding plan(Steps& steps, const Request& request) {
  const SharedRecord before = steps.parts().directory.find_any(name_in(request));
  const auto* remove = std::get_if<Delete>(&request);
  // Naming its version deletes an object even after its ttl, which is how that is done.
  if (remove != nullptr && before && remove->if_version == before->version) return {before};
  const Record* live = before && !before->has_expired() ? before.get() : nullptr;
  if (const Failure refused = refusal(live, request)) throw Error(*refused);
  if (remove != nullptr) {
    check_version(remove->name, live, remove->if_version);
    return {before};
  }

  Record after;
  if (const auto* put = std::get_if<Put>(&request)) {
    after = record_for(*put);
    check_version(put->name, live, put->options.if_version);
    after.durable = put->options.durable;
    if (put->options.device) {
      after.devices = {named_device(steps.parts().stores, *put->options.device)};
    } else if (live != nullptr) {
      after.devices = live->devices;
      after.device_was_named = live->device_was_named;
    }
  } else {
    const auto& create = std::get<CreateTable>(request);
    check_spec(create.spec);
    if (live != nullptr) {
      confirm_table(create, live->table);
      return {before, before};
    }
    after = {.name = create.name,
             .kind = ObjectKind::table,
             .table = create.spec,
             .durable = create.spec.durable};
  }
  if (after.devices.empty()) after.devices = spread(steps.parts().stores, after.table.shards);
  after.durable = after.durable && steps.parts().disk != nullptr;
  after.version = steps.next_version();
  return {before, std::make_shared<const Record>(std::move(after))};
}

Later<std::vector<Answer>> free_memory(Steps& steps, const SharedRecord& record) {
  return steps.ask(errands_for(std::make_shared<Request>(Delete{}), record, Step::whole, nullptr));
}

Later<Failure> write_ahead(Steps& steps, Binding binding) {
  const std::chrono::nanoseconds estimate(3 * binding.record->field_bytes());
  return steps.run(estimate, [disk = steps.parts().disk, binding = std::move(binding)] {
    try {
      disk->write_ahead(binding);
    } catch (...) {
      disk->discard(binding.record->version);
      throw;
    }
  });
}

std::vector<Reply> only(Reply reply) {
  std::vector<Reply> replies;
  replies.push_back(std::move(reply));
  return replies;
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own them
Flow rebind_name(Steps& steps, SharedTicket ticket, Finish finish) {
  Failure failure;
  Rebinding names;
  try {
    names = plan(steps, ticket->request());
  } catch (...) {
    failure = current_error();
  }
  const SharedRecord& before = names.before;
  const SharedRecord& after = names.after;
  if (!failure && !after && !ticket->begin()) failure = timed_out(ticket->request());
  if (failure || before == after) co_return finish(only(failure ? Reply(*failure) : Reply(Done{})));

  std::vector<Transaction> log(1);
  if (before && before->durable) log[0].emplace_back(Removal{before});
  if (after) {
    const auto stored =
        steps.ask(errands_for(ticket->shared_request(), after, Step::whole, ticket));
    const std::vector<Answer> answers = co_await stored;
    failure = first_failure(answers);
  }
  if (!failure && after && after->durable) {
    Binding binding{after};
    if (const auto* put = std::get_if<Put>(&ticket->request()))
      binding.data = tensors_of(put->value);
    if (after->field_bytes() > inline_bytes) {
      const auto written = write_ahead(steps, std::exchange(binding, Binding{after}));
      failure = co_await written;
    }
    log[0].emplace_back(std::move(binding));
  }
  if (!failure && !log[0].empty()) {
    const auto logged = steps.log(std::move(log));
    const std::vector<Failure> failures = co_await logged;
    // The next start drops an expired object in any case.
    if (after || !before->has_expired()) failure = failures[0];
  }

  if (!failure && after) steps.parts().directory.bind(after);
  if (!failure && !after) steps.parts().directory.unbind(before->name);
  if (const SharedRecord& unused = failure ? after : before) {
    const auto freed = free_memory(steps, unused);
    co_await freed;
  }
  if (failure) co_return finish(only(*failure));
  finish(only(is_any_of<Put>(ticket->request()) ? Reply(Version{after->version}) : Reply(Done{})));
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own them
Flow write_rows(Steps& steps, SharedRecord table, std::vector<SharedTicket> tickets,
                Finish finish) {
  const std::size_t shards = table->devices.size();
  std::vector<Errand> errands;
  for (const SharedTicket& ticket : tickets) {
    std::ranges::move(errands_for(ticket->shared_request(), table, Step::prepare, ticket),
                      std::back_inserter(errands));
  }
  const auto preparing = steps.ask(errands);
  std::vector<Answer> prepared = co_await preparing;

  std::vector<Failure> failures(tickets.size());
  std::vector<Transaction> log;
  for (std::size_t i = 0; i < tickets.size(); ++i) {
    const auto own = std::span(prepared).subspan(i * shards, shards);
    failures[i] = first_failure(own);
    if (failures[i] || !table->durable) continue;
    Transaction& transaction = log.emplace_back();
    for (Answer& answer : own) {
      answer.change->table_version = table->version;
      transaction.emplace_back(std::move(*answer.change));
    }
  }
  if (!log.empty()) {
    const auto logging = steps.log(std::move(log));
    const std::vector<Failure> logged = co_await logging;
    auto next = logged.begin();
    for (Failure& failure : failures) {
      if (!failure) failure = *next++;
    }
  }

  // A shard that refused a write holds nothing of it to end.
  std::vector<Errand> endings;
  for (std::size_t i = 0; i < errands.size(); ++i) {
    if (std::holds_alternative<Error>(prepared[i].reply)) continue;
    Errand& ending = endings.emplace_back();
    ending.call = errands[i].call;
    ending.call.step = failures[i / shards] ? Step::abort : Step::commit;
  }
  const auto ending = steps.ask(endings);
  std::vector<Answer> ended = co_await ending;

  std::vector<Reply> replies;
  auto next = ended.begin();
  for (std::size_t i = 0; i < tickets.size(); ++i) {
    std::vector<Answer> own;
    for (std::size_t shard = 0; shard < shards; ++shard) {
      if (!std::holds_alternative<Error>(prepared[i * shards + shard].reply))
        own.push_back(std::move(*next++));
    }
    replies.push_back(failures[i] ? Reply(*failures[i])
                                  : merge(tickets[i]->request(), table->table, std::move(own)));
  }
  finish(std::move(replies));
}

}  // namespace roost
