// The names that a run uses, and how a program's steps appear in messages.
#include "graph/program.hpp"

#include <set>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "graph/check.hpp"
#include "graph/stored.hpp"
#include "store/row_shards.hpp"

namespace roost::graph {

std::string Program::describe(std::int32_t step) const {
  const std::string& scope = scopes[steps[step].scope];
  return graph::describe(*steps[step].node) + (scope.empty() ? "" : " of " + quote(scope));
}

void Program::blame(std::int32_t step) const {
  const Error error = current_error();
  if (step < 0) throw Error(error);
  fail(error.kind(), "{}: {}", describe(step), error.what());
}

Error failure(const Program& program, const Site& site, const kernel::Fault& fault) {
  std::string message = site.message;
  if (const std::size_t hole = message.find("{}"); hole != std::string::npos) {
    message.replace(hole, 2, std::to_string(fault.value));
  }
  return {ErrorKind::invalid, fmt::format("{}: {}", program.describe(site.origin), message)};
}

Strings names_used(const GraphSpec& spec) {
  std::set<std::string_view> names;
  for (const Node& node : spec.nodes) {
    if (node.op != "Key" && node.op != "Call" && node.op != "Search") continue;
    check_name("object", target_of(node));
    names.insert(target_of(node));
  }
  return {names.begin(), names.end()};
}

KeyedInputs split_inputs(const Run& run, const Bindings& bindings) {
  KeyedInputs split;
  for (const Argument& input : run.inputs) {
    const auto* key = std::get_if<Key>(&input.value);
    const auto found = key != nullptr && !key->field ? bindings.find(key->name) : bindings.end();
    if (found != bindings.end() && is_split(*found->second)) split.emplace(input.name, key->name);
  }
  return split;
}

Bindings bind_names(const Run& run, const std::function<SharedRecord(const std::string&)>& find) {
  const auto* stored = std::get_if<std::string>(&run.graph);
  Strings wanted =
      stored != nullptr ? Strings{*stored} : names_used(std::get<GraphSpec>(run.graph));
  for (const Argument& input : run.inputs) {
    if (const auto* key = std::get_if<Key>(&input.value)) wanted.push_back(key->name);
  }
  Bindings bindings;
  while (!wanted.empty()) {
    const auto [entry, is_new] = bindings.try_emplace(std::move(wanted.back()));
    wanted.pop_back();
    if (!is_new) continue;
    const SharedRecord& record = entry->second = find(entry->first);
    if (!record || !record->graph) continue;
    wanted.insert(wanted.end(), record->graph->uses.begin(), record->graph->uses.end());
  }
  std::erase_if(bindings, [](const auto& entry) { return !entry.second; });
  return bindings;
}

}  // namespace roost::graph
