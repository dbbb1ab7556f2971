// Stores outputs of a run under their names, all together or none.
#include "cluster/runs/persist.hpp"

#include "cluster/placement.hpp"
#include "core/text.hpp"

namespace roost::cluster {
namespace {

Naming naming_of_output(const std::string& name, const Route& route) {
  const auto read = route.bound.find(name);
  const SharedEntry seen = read != route.bound.end() ? read->second : nullptr;
  return {name, {}, [name, seen](const Entry* entry) {
            check_kind(entry, Put{name});
            if (seen && (entry == nullptr || entry->id != seen->id)) throw Replaced();
          }};
}

/// In the graph's order, each with its name to be. They are taken out of `values`.
std::vector<NamedValue> take_persisted(std::vector<NamedValue>& values,
                                       const std::vector<Persist>& persists) {
  std::map<std::string, std::string> names;
  for (const auto& [output, name] : persists) {
    const auto found = std::ranges::find(values, output, &NamedValue::name);
    if (found == values.end()) invalid("the graph has no output {} to persist", quote(output));
    if (!std::holds_alternative<Tensor>(found->value)) {
      fail(ErrorKind::unsupported, "output {} is no dense tensor, and cannot be persisted",
           quote(output));
    }
    if (!names.emplace(output, name).second) invalid("output {} is persisted twice", quote(output));
  }
  std::vector<NamedValue> taken;
  for (NamedValue& output : std::exchange(values, {})) {
    const auto name = names.find(output.name);
    if (name != names.end()) output.name = name->second;
    (name != names.end() ? taken : values).push_back(std::move(output));
  }
  return taken;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own them
Later<Done> place_output(Parts& parts, Claim& claim, Naming& naming, Tensor tensor, Wishes wishes,
                         Deadline deadline) {
  const SharedEntry before = parts.view.find(naming.name);
  Entry& entry = naming.after.emplace(
      draft_entry(parts, claim, naming.name, ObjectKind::tensor, wishes, before.get()));
  entry.dtype = tensor.dtype();
  entry.shape = tensor.shape();
  std::vector<Keep> keeps(1);
  keeps[0].request =
      Put{entry.local_name(0), std::move(tensor), {.place = entry.place, .durable = entry.durable}};
  // Graphs that read it are likely to be where it was.
  const Strings preferred = before ? before->pieces[0].copies : Strings();
  co_return co_await place(parts, claim, entry, std::move(keeps), preferred, deadline);
}

}  // namespace

Later<Done> check_persists(Parts& parts, const RunOptions& options, const Route& route) {
  if (options.persist.size() > Limits::cluster_persists) {
    invalid("{} outputs are to be persisted; the limit in a cluster is {}", options.persist.size(),
            Limits::cluster_persists);
  }
  for (const Persist& persist : options.persist) {
    const Naming naming = naming_of_output(persist.name, route);
    co_await parts.catalog.precheck(naming, route.deadline);
  }
  co_return Done{};
}

Later<Outputs> persist(Parts& parts, Outputs outputs, const RunOptions& options,
                       const Route& route) {
  std::vector<NamedValue> taken = take_persisted(outputs.values, options.persist);
  const Wishes wishes{options.place, options.device, options.durable};
  Claim claim(parts);
  std::vector<Naming> namings(taken.size());
  std::vector<Later<Done>> placed;
  for (std::size_t i = 0; i < taken.size(); ++i) {
    namings[i] = naming_of_output(taken[i].name, route);
    placed.push_back(place_output(parts, claim, namings[i],
                                  std::get<Tensor>(std::move(taken[i].value)), wishes,
                                  route.deadline));
  }
  co_await gather_all(std::move(placed));
  const std::uint64_t version =
      co_await parts.catalog.publish(claim, std::move(namings), route.deadline);
  for (const NamedValue& output : taken) outputs.persisted.push_back({output.name, version});
  co_return outputs;
}

}  // namespace roost::cluster
