// Stores a graph: reads and checks it, puts its weights on a device, tries it, and names it.
#include "actors/put_graph.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"
#include "graph/stored.hpp"

namespace roost {
namespace {

std::chrono::nanoseconds estimate_preparing(const PutGraph& put) {
  using namespace std::chrono_literals;
  const auto* spec = std::get_if<GraphSpec>(&put.graph);
  if (spec == nullptr) return 1ms + 5ns * std::get<OnnxModel>(put.graph).bytes.bytes();
  return roost::estimate_preparing(*spec);
}

/// The weights may borrow from `imported`.
graph::Prepared prepare(const PutGraph& put, const Directory& directory, const Ticket& ticket,
                        GraphSpec& imported) {
  const auto* model = std::get_if<OnnxModel>(&put.graph);
  if (model != nullptr) imported = graph::import_onnx(model->bytes);
  graph::Prepared prepared = graph::prepare(
      put.name, model != nullptr ? imported : std::get<GraphSpec>(put.graph), put.options,
      [&](const std::string& name) { return directory.find(ticket, name); });
  prepared.record.index_fields();
  return prepared;
}

/// Runs an example as if `graph` had its name already.
Later<Failure> warm(Steps& steps, Executor& executor, const SharedRecord& graph,
                    const Example& example, Ticket& ticket) {
  const Run run{graph->name, example.inputs};
  graph::Bindings bindings;
  Padding padding;
  const Failure unbound = attempt([&] {
    bindings = graph::bind_names(run, [&](const std::string& name) {
      return name == graph->name ? graph : steps.parts().directory.find(ticket, name);
    });
    padding = Padding(*graph->graph, run.inputs);
  });
  if (unbound) co_return unbound;
  steps.pins().pin(bindings);
  const auto answered =
      executor.answer({.run = &run, .bindings = &bindings, .lender = &ticket}, padding);
  const Reply reply = co_await answered;
  const auto freed = free_objects(steps, steps.pins().unpin(bindings));
  co_await freed;
  const auto* error = std::get_if<Error>(&reply);
  co_return error != nullptr ? Failure(*error) : std::nullopt;
}

}  // namespace

// The disk comes first, since the device may use the weights up.
Later<Failure> store_weights(Steps& steps, Rebinding& change, std::vector<Upload>& weights,
                             const Ticket& ticket) {
  const Record& graph = *change.after;
  const bool is_large = graph.field_bytes() > ahead_bytes;
  for (Upload& weight : weights) {
    weight.is_expendable = weight.is_expendable && is_large;
    if (graph.durable) change.data.push_back(weight.values);
  }
  if (graph.durable && is_large) {
    const auto written = write_ahead(steps, change);
    const Failure refused = co_await written;
    if (refused) co_return refused;
  }
  const Chore chore{device_index(steps.parts().stores, graph.devices[0]),
                    std::chrono::nanoseconds(graph.field_bytes() / 4), [&](Store& store) {
                      if (ticket.is_over()) throw timed_out(ticket.request());
                      store.add_weights(graph, weights);
                    }};
  const auto stored = steps.perform(chore);
  co_return co_await stored;
}

std::chrono::nanoseconds estimate_preparing(const GraphSpec& spec) {
  using namespace std::chrono_literals;
  return 100us + 10us * (spec.nodes.size() + spec.constants.size());
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own them
Flow put_graph(Steps& steps, Executor& executor, SharedTicket ticket, Finish finish) {
  const auto& put = std::get<PutGraph>(ticket->request());
  const GraphOptions& options = put.options;
  GraphSpec imported;
  graph::Prepared prepared;
  const auto read =
      executor.compile(std::hash<std::string>()(put.name), estimate_preparing(put), [&] {
        if (!ticket->borrow()) throw timed_out(ticket->request());
        prepared = prepare(put, steps.parts().directory, *ticket, imported);
      });
  Failure failure = co_await read;
  std::vector<Rebinding> changes(1);
  if (!failure) {
    const std::string& preferred = ticket->terms().device;
    failure = attempt([&] {
      changes[0] = plan_put(steps, std::move(prepared.record),
                            {options.place,
                             options.device || preferred.empty() ? options.device : preferred,
                             options.if_version,
                             {},
                             options.durable,
                             1,
                             options.replicas});
    });
  }
  if (failure) co_return finish(*failure);

  const SharedRecord graph = changes[0].after;
  const auto stored = store_weights(steps, changes[0], prepared.weights, *ticket);
  failure = co_await stored;
  for (std::size_t i = 0; i < options.warm.size() && !failure; ++i) {
    const auto warmed = warm(steps, executor, graph, options.warm[i], *ticket);
    const Failure refused = co_await warmed;
    if (!refused) continue;
    failure = Error(refused->kind(), fmt::format("warm[{}]: {}", i, refused->what()));
  }
  const auto committed = commit(steps, std::move(changes), failure);
  failure = co_await committed;
  finish(failure ? Reply(*failure) : Reply(Version{graph->version}));
}

}  // namespace roost
