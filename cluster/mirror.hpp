// Keeps a member's view following etcd.
#pragma once

#include "cluster/identity.hpp"
#include "cluster/view.hpp"

namespace roost::cluster {

class Mirror {
 public:
  explicit Mirror(Parts& parts) : parts_(parts), synced_(parts.loop) {}

  /// Loads the view, and follows it from then on. Throws `conflict` if etcd is not the one that
  /// `identity` knew, or has gone back in time: its nodes would drop all data that it does not
  /// list.
  Later<Done> load(const Identity& identity);
  /// Returns once the view has all that etcd held at some moment since the call. Throws `Undone`.
  Later<Done> sync(Deadline deadline);

  /// Why the view will never follow again.
  [[nodiscard]] const Failure& damage() const { return damage_; }

 private:
  Later<Done> reload(std::string birth, Revision least_head);
  void watch();
  Flow catch_up();
  Later<bool> read_head();
  void give_up(const Error& error);

  Parts& parts_;
  std::shared_ptr<void> watch_;
  bool is_watching_ = false;
  bool must_reload_ = false;
  Failure damage_;
  // Calls of `sync` share rounds.
  std::uint64_t wanted_round_ = 0;
  std::uint64_t begun_round_ = 0;
  std::uint64_t synced_round_ = 0;
  bool is_catching_up_ = false;
  Signal synced_;
};

}  // namespace roost::cluster
