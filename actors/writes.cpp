// Writes of several steps: check and reserve on the devices, log, and only then take effect.
#include "actors/writes.hpp"

#include "actors/merge.hpp"
#include "core/requests.hpp"
#include "core/text.hpp"
#include "store/schema.hpp"

namespace roost {
namespace {

/// More data than this goes to disk ahead of its record.
constexpr std::size_t ahead_bytes = std::size_t{1} << 20;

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
  if (after.devices.empty())
    after.devices = spread(steps.parts().stores, after.place, after.table.shards);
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
  if (failure || before == after) co_return finish(failure ? Reply(*failure) : Reply(Done{}));

  Transaction log;
  bool is_written_ahead = false;
  if (before && before->durable) log.emplace_back(Removal{before});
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
    if (after->field_bytes() > ahead_bytes) {
      const auto written = write_ahead(steps, std::exchange(binding, Binding{after}));
      failure = co_await written;
      is_written_ahead = !failure;
    }
    log.emplace_back(std::move(binding));
  }
  if (!failure && !log.empty()) {
    const auto logged = steps.log(std::move(log));
    const Failure refused = co_await logged;
    // The next start drops an expired object in any case.
    if (after || !before->has_expired()) failure = refused;
  }

  // After any other failure the record may be on disk, and then needs its data.
  if (failure && failure->kind() == ErrorKind::exhausted && is_written_ahead) {
    const auto discarded =
        steps.run(std::chrono::seconds(1), [&] { steps.parts().disk->discard(after->version); });
    co_await discarded;
  }

  if (!failure && after) steps.parts().directory.bind(after);
  if (!failure && !after) steps.parts().directory.unbind(before->name);
  if (const SharedRecord& unused = failure ? after : before) {
    const auto freed = free_memory(steps, unused);
    co_await freed;
  }
  if (failure) co_return finish(*failure);
  finish(is_any_of<Put>(ticket->request()) ? Reply(Version{after->version}) : Reply(Done{}));
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own them
Flow write_rows(Steps& steps, SharedRecord table, SharedTicket ticket, Finish finish) {
  const std::vector<Errand> errands =
      errands_for(ticket->shared_request(), table, Step::prepare, ticket);
  const auto preparing = steps.ask(errands);
  std::vector<Answer> prepared = co_await preparing;
  Failure failure = first_failure(prepared);

  if (table->durable) {
    // A refused write logs nothing, but keeps its place in the queue.
    Transaction log;
    for (Answer& answer : prepared) {
      if (!failure) log.emplace_back(std::move(answer.change.value()));
    }
    const auto logging = steps.log(std::move(log));
    const Failure refused = co_await logging;
    if (!failure) failure = refused;
  }

  // A shard that refused the write holds nothing of it to end.
  std::vector<Errand> endings;
  for (std::size_t shard = 0; shard < errands.size(); ++shard) {
    if (std::holds_alternative<Error>(prepared[shard].reply)) continue;
    endings.emplace_back().call = errands[shard].call;
    endings.back().call.step = failure ? Step::abort : Step::commit;
  }
  const auto ending = steps.ask(endings);
  std::vector<Answer> ended = co_await ending;
  finish(failure ? Reply(*failure) : merge(ticket->request(), table->table, std::move(ended)));
}

}  // namespace roost
