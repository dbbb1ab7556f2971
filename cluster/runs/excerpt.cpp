// The program of one stage, in a form that can travel to its node.
#include "cluster/runs/excerpt.hpp"

#include "core/pack.hpp"
#include "graph/bound.hpp"

namespace roost::cluster {
namespace {

/// Its description owns the nodes of all scopes.
SharedRecord root_of(Excerpt& excerpt) {
  GraphSpec spec{.opset = excerpt.scopes[0].opset, .nodes = std::move(excerpt.nodes)};
  for (const PortKind kind : excerpt.inputs) {
    spec.inputs.push_back({port_name(spec.inputs.size()), kind});
  }
  while (spec.outputs.size() < excerpt.outputs.size()) {
    spec.outputs.push_back({{port_name(spec.outputs.size())}});
  }
  Record root{.kind = ObjectKind::graph};
  root.graph =
      std::make_shared<const StoredGraph>(StoredGraph{std::move(spec), excerpt.scopes[0].settings});
  return std::make_shared<const Record>(std::move(root));
}

void add_steps(graph::Program& program, Excerpt& excerpt) {
  for (Excerpt::Scope& scope : excerpt.scopes) {
    program.scopes.push_back(std::move(scope.name));
    program.expanded.push_back(
        std::make_shared<const StoredGraph>(StoredGraph{{scope.opset}, std::move(scope.settings)}));
  }
  const auto checks = std::make_shared<StoredGraph>();
  std::vector<Port>& ports = checks->spec.inputs;
  ports.reserve(excerpt.steps.size());
  for (auto& [node, scope, inputs, outputs, port] : excerpt.steps) {
    const Node& own = program.spec().nodes[node];
    if (own.op == "Search") {
      program.searches.push_back(static_cast<std::int32_t>(program.steps.size()));
    }
    program.steps.push_back({&own, program.expanded[scope].get(), scope, std::move(inputs),
                             std::move(outputs),
                             port ? &ports.emplace_back(std::move(*port)) : nullptr});
  }
  program.expanded.push_back(checks);
}

}  // namespace

std::string port_name(std::size_t place) {
  return std::to_string(place);
}

Tensor pack(const Excerpt& excerpt) {
  Packer packer;
  packer.put(excerpt);
  return std::vector<std::uint8_t>(packer.bytes.begin(), packer.bytes.end());
}

graph::Program unpack_program(const Tensor& packed, const graph::Bindings& bindings) {
  Unpacker from{{reinterpret_cast<const char*>(packed.data()), packed.bytes()}};
  auto excerpt = from.next<Excerpt>();
  graph::Program program{};
  program.graphs.push_back(root_of(excerpt));
  add_steps(program, excerpt);
  std::set<std::uint64_t> versions;
  for (const auto& [name, field] : excerpt.weights) {
    const SharedRecord& record = graph::bound(bindings, name, ObjectKind::graph);
    if (versions.insert(record->version).second) program.graphs.push_back(record);
    program.weights.push_back({record.get(), field});
  }
  program.versions.assign(versions.begin(), versions.end());
  program.slots = std::move(excerpt.slots);
  program.imports = std::move(excerpt.imports);
  program.literals = std::move(excerpt.literals);
  program.outputs = std::move(excerpt.outputs);
  program.shows_routes = excerpt.shows_routes;
  for (const std::size_t place : excerpt.intermediates) {
    program.stays_on_gpu.emplace(place, small_intermediate_bytes);
  }
  return program;
}

}  // namespace roost::cluster
