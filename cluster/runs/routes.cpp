// Where the objects of a run can be reached, and what the run does when a node lets it down.
#include "cluster/runs/routes.hpp"

#include "cluster/loads.hpp"
#include "cluster/placement.hpp"

namespace roost::cluster {
namespace {

bool is_same(const Bound& a, const Bound& b) {
  const auto id = [](const auto& named) -> const std::string& { return named.second->id; };
  return std::ranges::equal(a, b, {}, id, id);
}

}  // namespace

void Route::aim(const Parts& parts, const std::optional<std::string>& wanted) {
  if (!wanted) return;
  std::string own;
  std::tie(home, own) = resolve_device(parts, *wanted);
  if (parts.view.live(home) == nullptr) fail(ErrorKind::unavailable, "node {} is down", home);
  if (!own.empty()) device = std::move(own);
}

void Route::check_graph(const GraphRef& graph) const {
  const auto* name = std::get_if<std::string>(&graph);
  if (name == nullptr) return;
  const auto found = bound.find(*name);
  const Entry* entry = found != bound.end() ? found->second.get() : nullptr;
  if (entry == nullptr || entry->kind != ObjectKind::graph) check_kind(entry, Run{*name});
}

Strings Route::holders(const Parts& parts, const Located& piece) const {
  Strings nodes = nodes_for(parts, piece);
  const auto is_avoided = [&](const std::string& node) {
    return has(avoided, node) || !parts.loads.is_reachable(node);
  };
  if (!std::ranges::all_of(nodes, is_avoided)) std::erase_if(nodes, is_avoided);
  return nodes;
}

Strings Route::holders_of_all(const Parts& parts) const {
  std::optional<Strings> common;
  if (!home.empty()) common = {home};
  for (const auto& [name, entry] : bound) {
    if (entry->pieces.size() > 1) return {};
    const Strings nodes = holders(parts, {entry, 0});
    if (!common) common = nodes;
    std::erase_if(*common, [&](const std::string& node) { return !has(nodes, node); });
  }
  return common.value_or(Strings{parts.name()});
}

std::vector<Alias> Route::aliases() const {
  std::vector<Alias> all;
  all.reserve(bound.size());
  for (const auto& [name, entry] : bound) all.push_back({name, entry->local_name(0)});
  return all;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own them
Later<Reply> with_route(Parts& parts, Strings names, Deadline deadline,
                        std::function<Later<Reply>(Route&)> use) {
  std::optional<Retries> retries;
  Route route{.deadline = deadline};
  while (true) {
    Bound bound = co_await parts.catalog.bind(names, deadline);
    // A node that has dropped what was replaced has let nobody down.
    if (!retries || !is_same(bound, route.bound)) {
      retries.emplace(parts, deadline);
      route.avoided.clear();
    }
    route.bound = std::move(bound);
    std::optional<std::string> why;
    try {
      co_return co_await use(route);
    } catch (const Setback& setback) {
      if (has(route.avoided, setback.node)) {
        why = setback.what();
        route.avoided.clear();
      }
      route.avoided.push_back(setback.node);
    } catch (const Replaced&) {
      retries.reset();
    }
    parts.check(deadline);
    if (why) co_await retries->pause(*why);
  }
}

void pin(Parts& parts, Claim& claim, const std::string& node, Strings pieces, Deadline deadline) {
  (void)parts.peers.call(node, Pin{claim.show_to(node), std::move(pieces)}, deadline);
}

void locate_steps(std::vector<StepInfo>& steps, const std::string& node) {
  for (StepInfo& step : steps) step.device.insert(0, node + '/');
}

}  // namespace roost::cluster
