// Keeps a member's view following etcd.
#include "cluster/mirror.hpp"

namespace roost::cluster {
namespace {

Error lost_history() {
  return {ErrorKind::conflict,
          "etcd has lost some of this cluster's data, so the node leaves its own as it is; bring "
          "etcd's back, or restore a backup into a new cluster"};
}

}  // namespace

Later<Done> Mirror::load(const Identity& identity) {
  return reload(identity.birth, identity.revision);
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own it
Later<Done> Mirror::reload(std::string birth, Revision least_head) {
  View& view = parts_.view;
  watch_ = nullptr;
  const Snapshot snapshot = co_await parts_.etcd.load(view.keys().prefix, 5 * patience);
  const auto holds = [&](const std::string& key, const auto& is_right) {
    const auto found = std::ranges::find(snapshot.keys, key, &KeyValue::key);
    return found != snapshot.keys.end() && is_right(*found);
  };
  if (!birth.empty() &&
      !(holds(view.keys().birth(), [&](const KeyValue& key) { return key.value == birth; }) &&
        holds(view.keys().head(),
              [&](const KeyValue& key) { return key.modified >= least_head; }))) {
    throw lost_history();
  }
  view.load(snapshot);
  must_reload_ = false;
  watch();
  co_return Done{};
}

void Mirror::watch() {
  is_watching_ = true;
  watch_ = parts_.etcd.watch(
      parts_.view.keys().prefix, parts_.view.reached(),
      [this](const std::vector<KeyValue>& changes) {
        if (damage_) return;
        if (const Failure failure = attempt([&] { parts_.view.apply(changes); })) give_up(*failure);
      },
      [this](bool is_compacted) {
        is_watching_ = false;
        must_reload_ = is_compacted;
      });
}

Later<Done> Mirror::sync(Deadline deadline) {
  const std::uint64_t round = wanted_round_ = begun_round_ + 1;
  if (!is_catching_up_) catch_up();
  const auto waiting = synced_.until(deadline, [&] { return synced_round_ >= round || damage_; });
  const bool is_synced = co_await waiting;
  if (damage_) throw Undone(damage_->what());
  if (!is_synced) throw Undone(fmt::format("node {} is out of touch with etcd", parts_.name()));
  co_return Done{};
}

Flow Mirror::catch_up() {
  is_catching_up_ = true;
  while (synced_round_ < wanted_round_ && !parts_.is_closing && !damage_) {
    const std::uint64_t round = ++begun_round_;
    bool is_synced = false;
    try {
      is_synced = co_await read_head();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::conflict || error.kind() == ErrorKind::unsupported) {
        give_up(error);
      }
    }
    if (is_synced) {
      synced_round_ = round;
      synced_.notify();
    } else {
      co_await sleep(parts_.loop, 50ms);
    }
  }
  is_catching_up_ = false;
}

Later<bool> Mirror::read_head() {
  View& view = parts_.view;
  const Revision known = view.head();
  const Revision head = co_await parts_.etcd.modified(view.keys().head(), parts_.after(patience));
  if (head < known) throw lost_history();
  if (must_reload_) {
    co_await reload(view.birth(), view.head());
  } else if (!is_watching_) {
    watch();
  }
  const Revision before = view.reached();
  const bool has_reached = co_await view.reach(head, parts_.after(patience));
  // A watch can die without a word.
  if (!has_reached && view.reached() == before) is_watching_ = false;
  co_return has_reached;
}

void Mirror::give_up(const Error& error) {
  damage_ = error;
  parts_.settings.log.error("left_cluster", {{"reason", error.what()}});
  synced_.notify();
}

}  // namespace roost::cluster
