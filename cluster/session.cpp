// A member's lease, and its writes to etcd.
#include "cluster/session.hpp"

#include "core/text.hpp"

namespace roost::cluster {
namespace {

/// Long enough for the lease of an earlier process on the same folder to run out.
constexpr Duration joining_time = 15s;

}  // namespace

Later<Done> Session::start(Identity identity, NodeInfo info) {
  identity_ = std::move(identity);
  self_ = {parts_.network.address(), std::move(info)};
  const Deadline deadline = parts_.after(joining_time);
  bool is_loaded = false;
  while (!is_serving()) {
    const auto step = is_loaded ? renew() : mirror_.load(identity_);
    const Failure failure = co_await failure_of(step);
    is_loaded = is_loaded || !failure;
    if (!failure) continue;
    const bool may_pass = failure->kind() == ErrorKind::unavailable && !mirror_.damage();
    if (!may_pass || parts_.is_closing || parts_.loop.now() >= deadline) throw Error(*failure);
    co_await sleep(parts_.loop, 100ms);
  }
  keep_alive();
  identity_.birth = parts_.view.birth();
  identity_.revision = parts_.view.head();
  co_return co_await store_identity(parts_, identity_);
}

Flow Session::keep_alive() {
  bool was_serving = true;
  while (!parts_.is_closing && !is_leaving_) {
    const Failure failure = co_await failure_of(renew());
    if (std::exchange(was_serving, is_serving()) != is_serving() && !is_leaving_) {
      was_serving
          ? parts_.settings.log.info("serving_again")
          : parts_.settings.log.warn("etcd_lost", {{"reason", failure ? failure->what() : ""}});
    }
    const Duration pause = failure || !was_serving ? 100ms : renewal_time;
    co_await sleep(parts_.loop, pause);
  }
}

Later<Done> Session::renew() {
  if (lease_ == 0) co_await enter();
  const Deadline began = parts_.loop.now();
  const bool is_alive = co_await parts_.etcd.keep_alive(lease_, began + patience);
  if (is_alive) co_await mirror_.sync(began + 2 * patience);
  const LiveNode* listed = parts_.view.live(parts_.name());
  if (!is_alive || listed == nullptr || listed->incarnation != incarnation_) {
    lease_ = 0;
    trusted_until_ = std::min(trusted_until_, parts_.loop.now());
    throw Undone("the node's lease has run out");
  }
  if (is_leaving_) co_return Done{};
  trusted_until_ = began + trust_time;
  renewed_.notify();
  if (encode(*listed) != encode(self_)) co_await rewrite_own_key(listed->modified);
  co_return Done{};
}

Later<Done> Session::enter() {
  const View& view = parts_.view;
  const std::string& name = parts_.name();
  co_await mirror_.sync(parts_.after(2 * patience));
  const LeaseId lease = co_await parts_.etcd.grant(lease_time, parts_.after(patience));
  const KnownNode* known = view.known(name);
  const bool is_another = known != nullptr && known->folder != identity_.folder;
  if (is_another && known->has_disk) {
    fail(ErrorKind::conflict,
         "another data folder has joined as {}; if that is gone for good, run `roost forget {}`",
         quote(name), name);
  }
  if (view.live(name) != nullptr) {
    co_await suspect(name);
    throw Undone(fmt::format("a node named {} is running", name));
  }
  if (known == nullptr && view.known_nodes().size() >= Limits::cluster_nodes) {
    fail(ErrorKind::exhausted, "the cluster has {} nodes, which is the limit; forget one",
         Limits::cluster_nodes);
  }
  std::vector<Guard> guards(3);
  guards[0] = {view.keys().live(name), 0};
  guards[1] = {view.keys().known(name), known != nullptr ? known->modified : 0};
  guards[2] = {view.keys().joined(), view.joined()};
  const std::vector<Edit> edits = entrance(lease);
  const auto revision = co_await parts_.etcd.commit(guards, edits, parts_.after(2 * patience));
  if (!revision) throw Undone("other nodes are joining");
  lease_ = lease;
  incarnation_ = *revision;
  co_return Done{};
}

std::vector<Edit> Session::entrance(LeaseId lease) const {
  const View& view = parts_.view;
  const std::string& name = parts_.name();
  const KnownNode* known = view.known(name);
  const KnownNode now{identity_.folder, parts_.settings.has_disk,
                      known != nullptr && known->is_draining};
  std::vector<Edit> edits{{view.keys().live(name), encode(self_), lease},
                          {view.keys().known(name), encode(now)},
                          {view.keys().joined(), name},
                          {view.keys().head(), make_token()}};
  if (view.birth().empty()) edits.push_back({view.keys().birth(), make_token()});
  return edits;
}

void Session::advertise(const std::string& address, const std::string& tcp_address) {
  self_.info.address = address;
  self_.info.tcp_address = tcp_address;
  // If this fails, the next renewal does it.
  (void)rewrite_own_key(own_key_modified());
}

Later<Done> Session::leave() {
  const View& view = parts_.view;
  // No data can come back with a node that has no disk.
  if (!parts_.settings.has_disk && is_serving()) {
    std::vector<Guard> guards(1);
    guards[0] = {view.keys().live(parts_.name()), own_key_modified()};
    std::vector<Edit> edits(1);
    edits[0].key = view.keys().known(parts_.name());
    co_await failure_of(parts_.etcd.commit(guards, edits, parts_.after(patience)));
  }
  is_leaving_ = true;
  trusted_until_ = std::min(trusted_until_, parts_.loop.now());
  if (lease_ != 0) co_await failure_of(parts_.etcd.revoke(lease_, parts_.after(patience)));
  co_return Done{};
}

bool Session::is_serving() const {
  return parts_.loop.now() < trusted_until_ &&
         parts_.view.incarnation(parts_.name()) == incarnation_;
}

Later<Done> Session::await_service(Deadline deadline) {
  if (is_serving()) co_return Done{};
  const auto waiting = renewed_.until(std::min(deadline, parts_.after(Limits::failover_time)),
                                      [this] { return is_serving(); });
  const bool serves = co_await waiting;
  if (!serves) throw out_of_touch();
  co_return Done{};
}

Later<Done> Session::sync(Deadline deadline) {
  return mirror_.sync(std::min(deadline, parts_.after(Limits::failover_time)));
}

Later<std::optional<Revision>> Session::commit(std::vector<Guard> guards, std::vector<Edit> edits) {
  View& view = parts_.view;
  if (!is_serving()) throw out_of_touch();
  const Revision fence = own_key_modified();
  const std::string token = make_token();
  guards.push_back({view.keys().live(parts_.name()), fence});
  guards.push_back({view.keys().joined(), view.joined()});
  edits.push_back({view.keys().head(), token});
  const std::shared_ptr<Revision> seen = view.witness(token);
  const std::uint64_t loads = view.loads();

  std::optional<Revision> revision;
  bool is_answered = false;
  try {
    revision = co_await parts_.etcd.commit(guards, edits, parts_.after(2 * patience));
    is_answered = true;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::invalid || error.kind() == ErrorKind::exhausted) throw;
  }
  if (is_answered && !revision) {
    co_await sync(parts_.after(a_long_time));
    co_return std::nullopt;
  }
  // A transaction that went unanswered could still be applied, until this node's key has changed.
  const auto is_settled = [&] {
    return revision ? view.reached() >= *revision : *seen != 0 || own_key_modified() != fence;
  };
  while (!is_settled()) {
    if (parts_.is_closing || mirror_.damage()) throw Error(out_of_touch());
    if (!revision) co_await rewrite_own_key(fence);
    const auto waiting = view.changed().until(parts_.after(patience / 4), is_settled);
    co_await waiting;
  }
  if (revision) co_return revision;
  if (*seen != 0) co_return *seen;
  if (view.loads() != loads) throw Error(out_of_touch());
  co_return std::nullopt;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own them
Later<bool> Session::edit(std::string id, std::function<bool(Entry&, std::vector<Guard>&)> change) {
  while (true) {
    co_await await_service(parts_.after(a_long_time));
    const SharedEntry before = parts_.view.find_id(id);
    if (!before) co_return false;
    Entry after = *before;
    const std::string key = parts_.view.keys().object(before->name);
    std::vector<Guard> guards(1);
    guards[0] = {key, before->modified};
    if (!change(after, guards)) co_return false;
    std::vector<Edit> edits(1);
    edits[0] = {key, encode(after)};
    const auto revision = co_await commit(std::move(guards), std::move(edits));
    if (revision) co_return true;
  }
}

Later<Done> Session::suspect(const std::string& node) {
  const View& view = parts_.view;
  std::vector<Guard> guards(2);
  guards[0] = {view.keys().live(node), 0};
  guards[1] = {view.keys().head(), view.head()};
  std::vector<Edit> edits(1);
  edits[0] = {view.keys().head(), make_token()};
  co_await failure_of(parts_.etcd.commit(guards, edits, parts_.after(patience)));
  co_return Done{};
}

Later<Done> Session::rewrite_own_key(Revision modified) {
  if (modified == 0 || lease_ == 0) co_return Done{};
  const Keys& keys = parts_.view.keys();
  std::vector<Guard> guards(1);
  guards[0] = {keys.live(parts_.name()), modified};
  std::vector<Edit> edits(2);
  edits[0] = {keys.live(parts_.name()), encode(self_), lease_};
  edits[1] = {keys.head(), make_token()};
  co_await failure_of(parts_.etcd.commit(guards, edits, parts_.after(patience)));
  co_return Done{};
}

Revision Session::own_key_modified() const {
  const LiveNode* listed = parts_.view.live(parts_.name());
  return listed != nullptr && listed->incarnation == incarnation_ ? listed->modified : 0;
}

Undone Session::out_of_touch() const {
  if (is_leaving_ || parts_.is_closing) return Undone("the node is closed");
  if (mirror_.damage()) return Undone(mirror_.damage()->what());
  return Undone(fmt::format("node {} is out of touch with etcd", parts_.name()));
}

std::string Session::make_token() const {
  return fmt::format("{:016x}", parts_.loop.random());
}

}  // namespace roost::cluster
