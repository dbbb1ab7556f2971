// Writes of several steps: check and reserve on the devices, log, and only then take effect.
#include "actors/writes.hpp"

#include "actors/merge.hpp"
#include "actors/preconditions.hpp"
#include "core/requests.hpp"
#include "core/text.hpp"
#include "store/ring_buffer.hpp"
#include "store/row_shards.hpp"
#include "store/schema.hpp"

namespace roost {
namespace {

void check_lone(std::optional<std::int64_t> replicas) {
  if (replicas.value_or(1) < 1) invalid("replicas is {}, but must be at least 1", *replicas);
  if (replicas.value_or(1) == 1) return;
  fail(ErrorKind::unsupported, "replicas is {}, but a node that is in no cluster keeps one copy",
       *replicas);
}

SharedRecord complete(Steps& steps, Record after) {
  if (after.devices.empty())
    after.devices = spread(steps.parts().stores, after.place, count_shards(after));
  after.durable = after.durable && steps.parts().disk != nullptr;
  after.version = steps.next_version();
  return std::make_shared<const Record>(std::move(after));
}

const Record* if_live(const SharedRecord& record) {
  return record && !record->has_expired() ? record.get() : nullptr;
}

Rebinding plan_ring(Steps& steps, const CreateRing& create, const SharedRecord& before) {
  check_lone(create.options.replicas);
  check_spec(create.spec);
  Record after{.name = create.name,
               .kind = ObjectKind::ring,
               .ring = create.spec,
               .durable = create.spec.durable,
               .device_was_named = create.options.device.has_value()};
  if (create.options.device) {
    after.devices = {named_device(steps.parts().stores, *create.options.device)};
  }
  if (!before || before->kind != ObjectKind::ring) return {before, complete(steps, after)};
  confirm(before->ring, create);
  return {before, before};
}

Record record_like(const Record& model, const std::string& name) {
  Record record = model;
  record.name = name;
  record.devices.clear();
  return record;
}

Record split_record_for(const Put& put) {
  Record record = record_for(put);
  const std::vector<std::int64_t> rows = split_rows(put);
  if (rows.size() == 1) return record;
  record.fields = split_fields(record.fields[0], rows);
  return record;
}

Rebinding plan(Steps& steps, const Ticket& ticket) {
  const Request& request = ticket.request();
  if (const auto* put = std::get_if<Put>(&request)) {
    const SharedRecord& like = ticket.terms().like;
    Rebinding change = plan_put(
        steps, like ? record_like(*like, put->name) : split_record_for(*put), put->options);
    if (change.after->durable) change.data = data_for(*change.after, put->value);
    return change;
  }
  const SharedRecord before = steps.parts().directory.find_any(name_in(request));
  const auto* remove = std::get_if<Delete>(&request);
  // Naming its version deletes an object even after its ttl, which is how that is done.
  if (remove != nullptr && before && remove->if_version == before->version) return {before};
  const Record* live = if_live(before);
  if (const Failure refused = refusal(live, request)) throw Error(*refused);
  if (remove != nullptr) {
    check_version(remove->name, live->version, remove->if_version);
    return {before};
  }
  if (const auto* ring = std::get_if<CreateRing>(&request)) return plan_ring(steps, *ring, before);

  const auto& create = std::get<CreateTable>(request);
  check_lone(create.replicas);
  check_spec(create.spec);
  if (live != nullptr) {
    confirm(live->table, create);
    return {before, before};
  }
  return {before, complete(steps, {.name = create.name,
                                   .kind = ObjectKind::table,
                                   .table = create.spec,
                                   .durable = create.spec.durable})};
}

void prefer_device(const Steps& steps, Rebinding& change, const std::string& device) {
  if (device.empty() || change.before || !change.after || change.after->device_was_named) return;
  if (change.after->devices.size() > 1) return;
  Record after = *change.after;
  after.devices = {named_device(steps.parts().stores, device)};
  change.after = std::make_shared<const Record>(std::move(after));
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own it
Later<Failure> free_object(Steps& steps, SharedRecord record) {
  const auto removed =
      steps.ask(errands_for(std::make_shared<Request>(Delete{}), record, Step::whole, nullptr));
  co_await removed;
  const std::uint64_t version = record->version;
  std::vector<Chore> chores;
  for (std::size_t device = 0; device < steps.parts().stores.size(); ++device) {
    if (!steps.parts().stores[device]->has_derived(version)) continue;
    chores.push_back({device, {}, [version](Store& store) { store.drop_derived(version); }});
  }
  const auto dropped = steps.perform(std::move(chores));
  co_await dropped;
  if (!record->graph) co_return std::nullopt;
  steps.forget_graph(version);
  const auto forgotten =
      steps.run(std::chrono::milliseconds(1), [&] { steps.parts().runtime.forget(version); });
  co_return co_await forgotten;
}

Later<Failure> discard_written_ahead(Steps& steps, const std::vector<Rebinding>& changes) {
  if (std::ranges::none_of(changes, &Rebinding::is_written_ahead)) co_return std::nullopt;
  const auto discarded = steps.run(std::chrono::seconds(1), [&] {
    for (const Rebinding& change : changes) {
      if (change.is_written_ahead) steps.parts().disk->discard(change.after->version);
    }
  });
  co_return co_await discarded;
}

Later<Failure> log_changes(Steps& steps, std::vector<Rebinding>& changes, Failure failure) {
  Transaction log;
  std::size_t logged_bytes = 0;
  for (std::size_t i = 0; i < changes.size() && !failure; ++i) {
    const SharedRecord& before = changes[i].before;
    const SharedRecord& after = changes[i].after;
    if (before && before->durable) log.emplace_back(Removal{before});
    if (!after || !after->durable) continue;
    if (logged_bytes + after->field_bytes() <= ahead_bytes) {
      logged_bytes += after->field_bytes();
    } else if (!changes[i].is_written_ahead) {
      const auto written = write_ahead(steps, changes[i]);
      failure = co_await written;
    }
    log.emplace_back(Binding{after, std::move(changes[i].data)});
  }
  const bool is_tried = !failure && !log.empty();
  if (is_tried) {
    const auto logged = steps.log(std::move(log));
    const Failure refused = co_await logged;
    // The next start drops an expired object in any case.
    if (changes[0].after || !changes[0].before->has_expired()) failure = refused;
  }

  // After any other failure the records may be on disk, and then need their data.
  if (failure && (!is_tried || failure->kind() == ErrorKind::exhausted)) {
    const auto discarded = discard_written_ahead(steps, changes);
    co_await discarded;
  }
  co_return failure;
}

Later<Failure> replicate(Steps& steps, const Ticket& ticket, const Answer& prepared) {
  const auto* rows = prepared.change ? std::get_if<RowChange>(&*prepared.change) : nullptr;
  Later<Failure> later;
  ticket.terms().replicator(rows != nullptr ? rows->deleted : std::vector<std::int64_t>(),
                            [later, enter = steps.entrance()](const Failure& failure) {
                              enter([later, failure] { later.set(failure); });
                            });
  return later;
}

void take_effect(const NodeParts& node, const std::vector<Rebinding>& changes) {
  std::vector<SharedRecord> bound;
  for (const auto& [before, after, data, is_written_ahead] : changes) {
    if (before) node.meters.close(*before);
    if (after) node.meters.open(*after);
    after ? bound.push_back(after) : node.directory.unbind(before->name);
  }
  node.directory.bind(bound);
}

}  // namespace

Rebinding plan_put(Steps& steps, Record after, const PutOptions& options) {
  const SharedRecord before = steps.parts().directory.find_any(after.name);
  const Record* live = if_live(before);
  if (live != nullptr && live->kind != after.kind) throw wrong_kind(*live, after.kind);
  check_version(after.name, live != nullptr ? live->version : 0, options.if_version);
  check_lone(options.replicas);
  to_string(options.place);  // Refuses a number that is no place.
  after.place = options.place;
  after.durable = options.durable;
  after.device_was_named = options.device.has_value();
  if (options.device) {
    after.devices = {named_device(steps.parts().stores, *options.device)};
  } else if (live != nullptr && count_shards(*live) == count_shards(after)) {
    after.devices = live->devices;
    after.device_was_named = live->device_was_named;
  }
  return {before, complete(steps, std::move(after))};
}

Later<Failure> write_ahead(Steps& steps, Rebinding& change) {
  change.is_written_ahead = true;
  const std::chrono::nanoseconds estimate(3 * change.after->field_bytes());
  return steps.run(estimate, [disk = steps.parts().disk,
                              binding = Binding{change.after, std::exchange(change.data, {})}] {
    disk->write_ahead(binding);
  });
}

Later<Failure> commit(Steps& steps, std::vector<Rebinding> changes, Failure failure) {
  const auto logged = log_changes(steps, changes, failure);
  failure = co_await logged;
  if (!failure) take_effect(steps.parts(), changes);
  std::vector<SharedRecord> unused;
  for (const Rebinding& change : changes) {
    const SharedRecord& record = failure ? change.after : change.before;
    if (record && steps.pins().retire(*record)) unused.push_back(record);
  }
  const auto freed = free_objects(steps, unused);
  co_await freed;
  co_return failure;
}

Later<Failure> free_objects(Steps& steps, const std::vector<SharedRecord>& records) {
  std::vector<Later<Failure>> begun;
  begun.reserve(records.size());
  for (const SharedRecord& record : records) begun.push_back(free_object(steps, record));
  return all_of(std::move(begun));
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own them
Flow rebind_name(Steps& steps, SharedTicket ticket, Finish finish) {
  std::vector<Rebinding> changes(1);
  Failure failure = attempt([&] {
    changes[0] = plan(steps, *ticket);
    prefer_device(steps, changes[0], ticket->terms().device);
  });
  const SharedRecord after = changes[0].after;
  if (!failure && !after && !ticket->borrow()) failure = timed_out(ticket->request());
  if (failure) co_return finish(*failure);
  if (changes[0].before == after) co_return finish(Done{});

  if (after) {
    const auto stored =
        steps.ask(errands_for(ticket->shared_request(), after, Step::whole, ticket));
    const std::vector<Answer> answers = co_await stored;
    failure = first_failure(answers);
  }
  const auto committed = commit(steps, std::move(changes), failure);
  failure = co_await committed;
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
  if (!failure && ticket->terms().replicator) {
    const auto replicated = replicate(steps, *ticket, prepared[0]);
    failure = co_await replicated;
  }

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
