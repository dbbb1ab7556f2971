// A member's lease, and its writes to etcd.
#pragma once

#include "cluster/mirror.hpp"

namespace roost::cluster {

class Session {
 public:
  explicit Session(Parts& parts) : parts_(parts), mirror_(parts), renewed_(parts.loop) {}

  /// Returns once the member serves. It takes a new lease whenever it has lost one.
  Later<Done> start(Identity identity, NodeInfo info);
  void advertise(const std::string& address, const std::string& tcp_address);
  /// Stops serving, and lets the others take over at once.
  Later<Done> leave();

  /// While this holds, no other node can have taken over from this one, and the view lacks nothing
  /// that is older than `trust_time`.
  [[nodiscard]] bool is_serving() const;
  [[nodiscard]] Deadline served_until() const { return trusted_until_; }
  /// Throws `Undone` at the deadline, or after `Limits::failover_time`.
  Later<Done> await_service(Deadline deadline);
  /// See `Mirror::sync`.
  Later<Done> sync(Deadline deadline);
  [[nodiscard]] Revision incarnation() const { return incarnation_; }

  /// Fails too if any node has joined since the view, which has caught up by the time that it
  /// returns. It takes as long as etcd needs to say what happened. Throws `Undone`, `invalid` or
  /// `exhausted` if nothing did, and `unavailable` if that cannot be known.
  Later<std::optional<Revision>> commit(std::vector<Guard> guards, std::vector<Edit> edits);

  /// Changes where an object's copies are. `change` is given the entry as it is, as often as that
  /// takes, and may add guards or say that there is nothing to do. False if so, or if it has gone.
  Later<bool> edit(std::string id, std::function<bool(Entry&, std::vector<Guard>&)> change);

  /// For a node that the view lists, but that seems to have gone. The end of a lease does not move
  /// the head, by which a member finds out that its watch has died, so this moves it if so.
  Later<Done> suspect(const std::string& node);
  /// Throws if the node's disk takes no writes.
  Later<Done> try_disk() { return store_identity(parts_, identity_); }

 private:
  Flow keep_alive();
  Later<Done> renew();
  Later<Done> enter();
  [[nodiscard]] std::vector<Edit> entrance(LeaseId lease) const;
  Later<Done> rewrite_own_key(Revision modified);
  [[nodiscard]] Revision own_key_modified() const;
  [[nodiscard]] Undone out_of_touch() const;
  [[nodiscard]] std::string make_token() const;

  Parts& parts_;
  Mirror mirror_;
  Identity identity_;
  LiveNode self_;
  LeaseId lease_ = 0;
  Revision incarnation_ = 0;
  Deadline trusted_until_;
  bool is_leaving_ = false;
  Signal renewed_;
};

}  // namespace roost::cluster
