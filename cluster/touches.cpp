// The names that a request reads and writes.
#include "cluster/touches.hpp"

#include "actors/persist.hpp"
#include "core/requests.hpp"
#include "core/text.hpp"
#include "graph/stored.hpp"

namespace roost::cluster {
namespace {

Strings names_in(const GraphRef& graph) {
  const auto* stored = std::get_if<std::string>(&graph);
  return stored != nullptr ? Strings{*stored} : graph::names_used(std::get<GraphSpec>(graph));
}

void add_keys(const Arguments& inputs, Strings& names) {
  for (const Argument& input : inputs) {
    if (const auto* key = std::get_if<Key>(&input.value)) names.push_back(key->name);
  }
}

/// No object's name has a control character.
std::string lane_of(std::uint64_t stream) {
  return fmt::format("\n{}", stream);
}

}  // namespace

bool uses_graphs(const Request& request) {
  return is_any_of<PutGraph, Run, Explain, OpenStream>(request);
}

Strings names_given(const Request& request) {
  Strings names;
  if (const Run* run = run_in(request)) {
    names = names_in(run->graph);
    add_keys(run->inputs, names);
  } else if (const auto* open = std::get_if<OpenStream>(&request)) {
    names = names_in(open->graph);
  } else if (const auto* put = std::get_if<PutGraph>(&request)) {
    if (const auto* spec = std::get_if<GraphSpec>(&put->graph)) names = graph::names_used(*spec);
    for (const Example& example : put->options.warm) add_keys(example.inputs, names);
  }
  return names;
}

void find_touches(const Catalog& catalog, const Request& request, Order::Touches& touches) {
  if (const auto* push = std::get_if<PushStream>(&request))
    return touches.writes.push_back(lane_of(push->stream));
  if (const auto* close = std::get_if<CloseStream>(&request))
    return touches.writes.push_back(lane_of(close->stream));
  if (is_any_of<List, GetStats, ManageNode, ReadBackup>(request)) return;
  if (const Run* run = run_in(request)) {
    check_names(*run);
    for (const Persist& persist : run->options.persist) {
      if (is_any_of<Run>(request)) touches.writes.push_back(persist.name);
    }
  } else if (!is_any_of<OpenStream>(request)) {
    check_name("object", name_in(request));
    if (is_any_of<Wait>(request)) return;
    (binds_name(request) || writes_rows(request) ? touches.writes : touches.reads)
        .push_back(name_in(request));
  }
  if (!uses_graphs(request)) return;
  for (const auto& [name, entry] : catalog.guess(names_given(request), touches.reads))
    touches.reads.push_back(name);
}

}  // namespace roost::cluster
