// Claims keep what no entry lists: pieces that are about to be named, pieces that a run still
// reads, and the warnings that an entry is about to change.
#pragma once

#include <map>
#include <set>

#include "cluster/peers.hpp"

namespace roost::cluster {

/// It lasts, on every node that it has been shown to, until its scope ends or its owner loses its
/// lease. It must not outlive its member.
class Claim {
 public:
  explicit Claim(Parts& parts);
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim();

  /// For a message to `node`, whose handler passes it to `Claims::keep`.
  std::uint64_t show_to(const std::string& node);
  /// Whether the owner still has the lease under which it was made.
  [[nodiscard]] bool is_valid() const;
  /// Whether that node may have come back since it was shown the claim, and so have forgotten it.
  [[nodiscard]] bool is_lost_on(const std::string& node) const;
  /// A new one each time, which no other object of the cluster has had.
  std::string make_id();

 private:
  Parts& parts_;
  Revision incarnation_;
  std::uint64_t number_;
  std::uint64_t ids_made_ = 0;
  /// For each node, the revision of the view when it was first shown the claim.
  std::map<std::string, Revision> shown_;
};

/// The claims of one member that have not ended.
struct OpenClaims {
  std::uint64_t next = 1;
  std::vector<std::uint64_t> open;  ///< In order.
};

class Claims {
 public:
  explicit Claims(Parts& parts);

  /// Keeps `held` until a claim of the caller's ends.
  void keep(const Caller& caller, std::uint64_t claim, std::shared_ptr<void> held);

  // For heartbeats, since the message that ends a claim may be lost.
  [[nodiscard]] OpenClaims own() const { return {next_, {open_.begin(), open_.end()}}; }
  void end_all_but(const Caller& caller, const OpenClaims& claims);
  /// For a member that is closing.
  void end_all() { std::exchange(kept_, {}); }

 private:
  friend class Claim;

  struct Kept {
    std::string owner;
    std::vector<std::shared_ptr<void>> held;
  };
  /// The owner's incarnation, and its number for the claim.
  using Key = std::pair<Revision, std::uint64_t>;

  void end_if(const std::function<bool(const Key&, const Kept&)>& has_ended);

  Parts& parts_;
  std::uint64_t next_ = 1;
  std::set<std::uint64_t> open_;
  std::map<Key, Kept> kept_;
};

}  // namespace roost::cluster
