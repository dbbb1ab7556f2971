// Stores a graph in a cluster.
#include "cluster/runs/put_graph.hpp"

#include "cluster/placement.hpp"
#include "cluster/touches.hpp"
#include "graph/stored.hpp"

namespace roost::cluster {
namespace {

/// Rows cannot come to a graph, so their primary counts for more than any weights.
constexpr double bytes_of_rows = 1e15;

/// The nodes with most of what the graph uses; without any, those that had it before.
Strings nodes_near(const Parts& parts, const Entry& graph, const Entry* before) {
  Strings missing;
  std::map<std::string, double> bytes;
  for (const auto& [name, entry] : parts.catalog.guess(graph.uses, missing)) {
    if (entry->pieces.size() > 1) continue;
    const Piece& piece = entry->pieces[0];
    for (const std::string& node : piece.copies) {
      bytes[node] += 1 + (entry->has_primary() ? bytes_of_rows : static_cast<double>(piece.bytes));
    }
    if (entry->has_primary() && !piece.copies.empty()) bytes[piece.copies[0]] += bytes_of_rows;
  }
  if (bytes.empty()) return before != nullptr ? before->pieces[0].copies : Strings();
  Strings nodes;
  for (const auto& [node, held] : bytes) nodes.push_back(node);
  std::ranges::stable_sort(nodes, std::greater(), [&](const auto& node) { return bytes[node]; });
  nodes.resize(std::min<std::size_t>(nodes.size(), graph.replicas));
  return nodes;
}

/// The axes that padding reaches depend on what the graph uses, which its nodes may not hold. So
/// they are found here, and declared.
Later<Reply> declare_padded_axes(Parts& parts, Descriptions& descriptions, const std::string& name,
                                 PutGraph& put, const Route& route) {
  const auto described = descriptions.describe(route, [&](const SharedEntry& entry) {
    return route.holders(parts, {entry, 0})[0];
  });
  const graph::Bindings bindings = co_await described;
  const auto find = [&](const std::string& used) {
    const auto found = bindings.find(used);
    return found != bindings.end() ? found->second : nullptr;
  };
  const auto traced = offload(parts.loop, SIZE_MAX, [&] {
    auto& spec = std::get<GraphSpec>(put.graph);
    spec.outputs = graph::prepare(name, spec, put.options, find).record.graph->spec.outputs;
  });
  co_return co_await traced;
}

/// Runs an example on each copy, as if `graph` had its name already.
Later<Reply> warm(const Parts& parts, const SharedEntry& graph, const Request& run, Route route,
                  const Compute& compute) {
  const Located piece{graph, 0};
  const Strings nodes = route.holders(parts, piece);
  for (const std::string& node : nodes) {
    auto only_there = std::make_shared<Entry>(*graph);
    only_there->pieces[0].copies.assign(1, node);
    route.bound[graph->name] = only_there;
    Reply reply = co_await compute(run, route);
    expect<Outputs>(std::move(reply));
  }
  co_return Done{};
}

Later<Done> warm_all(Parts& parts, const Entry& entry, const Request& request, Deadline deadline,
                     const Compute& compute) {
  const auto graph = std::make_shared<const Entry>(entry);
  const std::vector<Example>& examples = std::get<PutGraph>(request).options.warm;
  for (std::size_t i = 0; i < examples.size(); ++i) {
    const Request run = Run{entry.name, examples[i].inputs};
    Strings names = names_given(run);
    names.insert(names.end(), entry.uses.begin(), entry.uses.end());
    std::erase(names, entry.name);
    const auto warmed = failure_of(with_route(parts, std::move(names), deadline, [&](Route& route) {
      return warm(parts, graph, run, route, compute);
    }));
    const Failure failure = co_await warmed;
    if (failure) fail(failure->kind(), "warm[{}]: {}", i, failure->what());
  }
  co_return Done{};
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own it
Later<Reply> put_graph(Parts& parts, Descriptions& descriptions, const Request& request,
                       Deadline deadline, Compute compute) {
  const auto& put = std::get<PutGraph>(request);
  const GraphOptions& options = put.options;
  std::vector namings(1, naming_for(request, options.if_version));
  co_await parts.catalog.precheck(namings[0], deadline);

  const SharedEntry before = parts.view.find(put.name);
  Claim claim(parts);
  Entry& entry = namings[0].after.emplace(draft_entry(
      parts, claim, put.name, ObjectKind::graph,
      {options.place, options.device, options.durable, options.replicas}, before.get()));
  if (const auto* spec = std::get_if<GraphSpec>(&put.graph)) entry.uses = graph::names_used(*spec);
  PutGraph own{
      entry.local_name(0), put.graph, {options.settings, options.sparse, {}, options.place}};
  own.options.durable = entry.durable;
  if (!options.settings.pad.empty() && !entry.uses.empty()) {
    const auto declared = with_route(parts, entry.uses, deadline, [&](const Route& route) {
      return declare_padded_axes(parts, descriptions, put.name, own, route);
    });
    co_await declared;
  }

  std::vector<Keep> keeps(1);
  keeps[0].request = std::move(own);
  const Strings preferred = nodes_near(parts, entry, before.get());
  co_await place(parts, claim, entry, std::move(keeps), preferred, deadline);
  co_await warm_all(parts, entry, request, deadline, compute);
  const std::uint64_t version = co_await parts.catalog.publish(claim, std::move(namings), deadline);
  co_return Version{version};
}

}  // namespace roost::cluster
