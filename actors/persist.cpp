// Runs a graph and stores some of its outputs, all together or none.
#include "actors/persist.hpp"

#include <set>

#include "actors/writes.hpp"
#include "core/text.hpp"

namespace roost {
namespace {

Record record_for(const graph::Kept& output, const RunOptions& options, Steps& steps) {
  return {.name = output.name,
          .version = steps.next_version(),
          .fields = {{"", output.dtype, output.shape}},
          .place = options.place,
          .durable = options.durable && steps.parts().disk != nullptr,
          .devices = {steps.parts().stores[output.device]->name()},
          .device_was_named = options.device.has_value()};
}

Chore adoption(const graph::Kept& output, Rebinding& change) {
  const Record& record = *change.after;
  const bool copies = record.durable || record.place == Place::host;
  return {output.device, std::chrono::nanoseconds(copies ? record.field_bytes() / 4 : 0),
          [&record, &change, buffer = output.buffer](Store& store) {
            try {
              store.adopt(record, std::move(*buffer));
              if (record.durable) change.data = tensors_of(store.dump(record));
            } catch (const Error& error) {
              throw about(record, error);
            }
          }};
}

}  // namespace

void check_names(const Run& run) {
  if (const auto* name = std::get_if<std::string>(&run.graph)) check_name("graph", *name);
  if (run.options.persist.empty()) return;
  to_string(run.options.place);  // Refuses a number that is no place.
  std::set<std::string_view> names;
  for (const Persist& persist : run.options.persist) {
    check_name("object", persist.name);
    if (!names.insert(persist.name).second) {
      invalid("two outputs are to be stored as {}", quote(persist.name));
    }
  }
}

Later<Reply> run_and_persist(Steps& steps, Executor& executor, Order order) {
  const RunOptions& options = order.run->options;
  Ticket& ticket = *order.lender;
  Occupant& occupant = *order.occupant;
  const Directory& directory = steps.parts().directory;
  for (const Persist& persist : options.persist) {
    const SharedRecord before = directory.find(persist.name);
    if (before && before->kind != ObjectKind::tensor) {
      co_return wrong_kind(*before, ObjectKind::tensor);
    }
  }

  Outputs outputs;
  std::vector<Rebinding> changes;
  const auto executed = executor.execute(std::move(order), [&](graph::Execution& execution) {
    outputs.values = execution.take_outputs();
    const std::vector<graph::Kept> kept = execution.kept();
    changes.reserve(kept.size());
    std::vector<Chore> chores;
    for (const graph::Kept& output : kept) {
      const auto after = std::make_shared<const Record>(record_for(output, options, steps));
      outputs.persisted.push_back({after->name, after->version});
      changes.push_back({directory.find_any(after->name), after});
      chores.push_back(adoption(output, changes.back()));
    }
    return chores;
  });
  Failure failure = co_await executed;
  occupant.move_to(std::nullopt);
  if (!failure && ticket.is_over()) failure = timed_out(ticket.request());
  const auto committed = commit(steps, std::move(changes), failure);
  failure = co_await committed;
  if (failure) co_return *failure;
  co_return outputs;
}

}  // namespace roost
