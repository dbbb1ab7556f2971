// Binds names to objects, so that every member sees each change at one moment.
#include "cluster/catalog.hpp"

#include "actors/directory.hpp"
#include "actors/preconditions.hpp"
#include "cluster/session.hpp"

namespace roost::cluster {
namespace {

struct Warn {
  static constexpr const char* tag = "warn";
  using Result = Done;
  std::uint64_t claim = 0;
  Strings ids;
};

}  // namespace

void check_kind(const Entry* entry, const Request& request) {
  std::optional<Record> record;
  if (entry != nullptr) record = Record{.name = entry->name, .kind = entry->kind};
  if (const Failure refused = refusal(record ? &*record : nullptr, request)) throw Error(*refused);
}

Naming naming_for(const Request& request, std::optional<std::uint64_t> if_version) {
  return {name_in(request), {}, [&request, if_version](const Entry* entry) {
            check_kind(entry, request);
            check_version(name_in(request), entry != nullptr ? entry->version : 0, if_version);
          }};
}

Catalog::Catalog(Parts& parts) : parts_(parts) {
  parts.peers.serve<Warn>([this](const Warn& warning, const Caller& caller) {
    for (const std::string& id : warning.ids) {
      const auto end = [this, warned = warned_.insert(id)](void*) { warned_.erase(warned); };
      parts_.claims.keep(caller, warning.claim, {this, end});
    }
    return ready(Done{});
  });
}

bool Catalog::is_sure(const Entry& entry) const {
  return !entry.is_changing && !warned_.contains(entry.id);
}

Later<SharedEntry> Catalog::find(const std::string& name, Deadline deadline) {
  if (!parts_.session.is_serving()) co_await parts_.session.await_service(deadline);
  SharedEntry entry = parts_.view.find(name);
  if (entry && is_sure(*entry)) co_return entry;
  co_await parts_.session.sync(deadline);
  co_return parts_.view.find(name);
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own them
Later<Bound> Catalog::bind(Strings names, Deadline deadline) {
  if (!parts_.session.is_serving()) co_await parts_.session.await_service(deadline);
  Strings missing;
  Bound bound = guess(names, missing);
  if (missing.empty() &&
      std::ranges::all_of(bound, [&](const auto& named) { return is_sure(*named.second); })) {
    co_return bound;
  }
  co_await parts_.session.sync(deadline);
  co_return guess(names, missing);
}

Bound Catalog::guess(Strings names, Strings& missing) const {
  Bound bound;
  while (!names.empty()) {
    const auto [named, is_new] = bound.try_emplace(std::move(names.back()));
    names.pop_back();
    if (!is_new) continue;
    const SharedEntry& entry = named->second = parts_.view.find(named->first);
    if (entry) names.insert(names.end(), entry->uses.begin(), entry->uses.end());
    if (!entry) missing.push_back(named->first);
  }
  std::erase_if(bound, [](const auto& named) { return !named.second; });
  return bound;
}

Later<Done> Catalog::precheck(const Naming& naming, Deadline deadline) {
  co_await parts_.session.await_service(deadline);
  if (!attempt([&] { naming.check(parts_.view.find(naming.name).get()); })) co_return Done{};
  co_await parts_.session.sync(deadline);
  naming.check(parts_.view.find(naming.name).get());
  co_return Done{};
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own them
Later<std::uint64_t> Catalog::publish(Claim& claim, std::vector<Naming> namings,
                                      Deadline deadline) {
  bool is_synced = false;
  std::optional<std::pair<Revision, Strings>> covered;
  Marked marked;
  while (true) {
    co_await parts_.session.await_service(deadline);
    parts_.check(deadline);
    if (!claim.is_valid()) throw Undone(fmt::format("node {} lost its lease", parts_.name()));
    std::exception_ptr refused;
    try {
      for (const Naming& naming : namings) naming.check(parts_.view.find(naming.name).get());
    } catch (...) {
      refused = std::current_exception();
    }
    for (const SharedEntry& entry : marked) {
      const SharedEntry now = parts_.view.find_id(entry->id);
      // Its mark may have been taken off meanwhile.
      if (now && (!now->is_changing || now->modified != entry->modified)) covered.reset();
    }
    if (refused) {
      if (std::exchange(is_synced, true)) std::rethrow_exception(refused);
      co_await parts_.session.sync(deadline);
    } else if (auto wanted = stakes(namings); wanted != covered && !wanted.second.empty()) {
      covered = std::move(wanted);
      marked = co_await warn(claim, covered->second, deadline);
    } else {
      const std::optional<Revision> revision = co_await replace(claim, namings);
      if (revision) co_return *revision;
    }
  }
}

std::pair<Revision, Strings> Catalog::stakes(const std::vector<Naming>& namings) const {
  Strings ids;
  for (const Naming& naming : namings) {
    if (const SharedEntry before = parts_.view.find_any(naming.name)) ids.push_back(before->id);
  }
  return {parts_.view.joined(), ids};
}

Later<Catalog::Marked> Catalog::warn(Claim& claim, const Strings& ids, Deadline deadline) {
  std::map<std::string, Revision> unwarned;
  std::map<std::string, Later<Failure>> calls;
  for (const auto& [name, node] : parts_.view.live_nodes()) {
    unwarned[name] = node.incarnation;
    const Warn warning{claim.show_to(name), ids};
    calls.emplace(name, failure_of(parts_.peers.call(name, warning, parts_.after(patience))));
  }
  for (const auto& call : calls) {
    const Failure failure = co_await call.second;
    if (!failure) unwarned.erase(call.first);
  }
  if (unwarned.empty()) co_return Marked();
  co_return co_await warn_through_etcd(ids, std::move(unwarned), deadline);
}

// A member that serves has seen all that is older than `trust_time`.
// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own them
Later<Catalog::Marked> Catalog::warn_through_etcd(const Strings& ids,
                                                  std::map<std::string, Revision> unwarned,
                                                  Deadline deadline) {
  const auto have_gone = [&] {
    return std::ranges::all_of(unwarned, [&](const auto& node) {
      return parts_.view.incarnation(node.first) != node.second;
    });
  };
  for (std::size_t i = 0; i < ids.size() && !have_gone(); ++i) {
    const auto edited = parts_.session.edit(ids[i], [](Entry& entry, std::vector<Guard>&) {
      return !std::exchange(entry.is_changing, true);
    });
    co_await edited;
  }
  Marked marked;
  for (const std::string& id : ids) {
    if (const SharedEntry entry = parts_.view.find_id(id)) marked.push_back(entry);
  }
  const auto waiting =
      parts_.view.changed().until(std::min(deadline, parts_.after(lease_time)), have_gone);
  const bool is_needless = co_await waiting;
  if (is_needless) marked.clear();
  co_return marked;
}

Later<std::optional<Revision>> Catalog::replace(const Claim& claim,
                                                const std::vector<Naming>& namings) {
  const View& view = parts_.view;
  std::vector<Guard> guards;
  std::vector<Edit> edits;
  for (const auto& [name, after, check] : namings) {
    const SharedEntry before = view.find_any(name);
    if (!before && after && view.entries().size() >= Limits::cluster_objects) {
      fail(ErrorKind::exhausted, "the cluster holds {} objects, which is the limit",
           Limits::cluster_objects);
    }
    guards.push_back({view.keys().object(name), before ? before->modified : 0});
    edits.push_back({view.keys().object(name)});
    if (!after) continue;
    Entry entry = *after;
    for (Piece& piece : entry.pieces) {
      std::erase_if(piece.copies, [&](const std::string& node) { return claim.is_lost_on(node); });
      if (piece.copies.empty()) throw Undone("the nodes that took the data have restarted");
    }
    edits.back().value = encode(entry);
  }
  return parts_.session.commit(std::move(guards), std::move(edits));
}

}  // namespace roost::cluster
