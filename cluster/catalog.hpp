// Binds names to objects, so that every member sees each change at one moment.
//
// A member answers from its view, which may lag. So whoever is about to replace an entry first
// warns all members, and those ask etcd about that name until they have seen the change. They ask
// about a name that their view lacks in any case.
#pragma once

#include "cluster/claims.hpp"
#include "cluster/view.hpp"

namespace roost::cluster {

/// A name that is free is absent.
using Bound = std::map<std::string, SharedEntry>;

struct Naming {
  std::string name;
  /// Unset to delete. Its copies must have been made under the claim that publishes it.
  std::optional<Entry> after;
  /// Throws if what the name holds, or null, may not be replaced.
  std::function<void(const Entry*)> check;
};

class Catalog {
 public:
  explicit Catalog(Parts& parts);

  /// Null if the name is free.
  Later<SharedEntry> find(const std::string& name, Deadline deadline);
  /// What these names, and all that their graphs use, stood for at one moment since the call.
  Later<Bound> bind(Strings names, Deadline deadline);
  /// The same from the view as it is. `missing` gets the names that are free.
  [[nodiscard]] Bound guess(Strings names, Strings& missing) const;

  /// Throws what `naming.check` does of the name now, so that data is not moved for nothing.
  Later<Done> precheck(const Naming& naming, Deadline deadline);
  /// All or none. Returns the version of the new objects.
  Later<std::uint64_t> publish(Claim& claim, std::vector<Naming> namings, Deadline deadline);

 private:
  /// The entries that warn by their own `is_changing`, as they were when that began to count.
  using Marked = std::vector<SharedEntry>;

  [[nodiscard]] bool is_sure(const Entry& entry) const;
  /// What the warnings have to cover: the members, and the ids of what is replaced.
  [[nodiscard]] std::pair<Revision, Strings> stakes(const std::vector<Naming>& namings) const;
  Later<Marked> warn(Claim& claim, const Strings& ids, Deadline deadline);
  Later<Marked> warn_through_etcd(const Strings& ids, std::map<std::string, Revision> unwarned,
                                  Deadline deadline);
  Later<std::optional<Revision>> replace(const Claim& claim, const std::vector<Naming>& namings);

  Parts& parts_;
  std::multiset<std::string> warned_;
};

/// Throws `not_found` or `conflict` as a lone node would, unless the request suits what its name
/// holds.
void check_kind(const Entry* entry, const Request& request);

/// Of the request's name, which must hold a suitable kind of object, and of that version if one is
/// given. It refers to the request.
Naming naming_for(const Request& request, std::optional<std::uint64_t> if_version);

}  // namespace roost::cluster
