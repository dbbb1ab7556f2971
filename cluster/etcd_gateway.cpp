// A real etcd, by its JSON gateway and TLS in both directions.
#include "cluster/etcd_gateway.hpp"

#include <algorithm>

#include "cluster/gateway/watch.hpp"

namespace roost::cluster {
namespace {

using gateway::Code;
using gateway::Reply;
using Manner = gateway::Router::Manner;

constexpr std::string_view range_path = "/v3/kv/range";
constexpr std::size_t first_page_keys = 256;
constexpr std::size_t page_bytes = 4 << 20;

void expect_ok(const Reply& reply) {
  if (reply.code == Code::ok) return;
  const ErrorKind kind = reply.code == Code::invalid_argument || reply.says("larger than max")
                             ? ErrorKind::invalid
                         : reply.code == Code::resource_exhausted ? ErrorKind::exhausted
                                                                  : ErrorKind::unavailable;
  fail(kind, "etcd refused a request: {}", reply.complaint);
}

class EtcdGateway final : public Etcd {
 public:
  EtcdGateway(Loop& loop, const JoinFolder& join)
      : loop_(loop),
        https_(loop, join),
        router_(loop, https_, join.etcd, [this] { for_each_watch(&gateway::Watch::follow); }) {}
  ~EtcdGateway() override { for_each_watch(&gateway::Watch::end); }

  Later<Snapshot> load(const std::string& prefix, Duration patience) override {
    return load_pages(prefix, patience);
  }

  Later<Revision> modified(const std::string& key, Deadline deadline) override {
    const Reply reply = co_await router_.ask(range_path, gateway::key_request(key, false),
                                             Manner::repeatable, deadline);
    expect_ok(reply);
    co_return reply.keys.empty() ? 0 : reply.keys[0].modified;
  }

  Later<std::optional<Revision>> commit(const std::vector<Guard>& guards,
                                        const std::vector<Edit>& edits,
                                        Deadline deadline) override {
    const std::optional<Witness> witness = witness_of(guards, edits);
    const Reply reply = co_await router_.ask("/v3/kv/txn", gateway::commit_request(guards, edits),
                                             Manner::once, deadline);
    if (witness && reply.says("database space exceeded")) {
      const Reply found = co_await router_.ask(range_path, gateway::key_request(witness->key, true),
                                               Manner::repeatable, deadline);
      if (!witness->shows_no_change(found))
        fail(ErrorKind::unavailable, "etcd is full, and may or may not have made a change");
    }
    expect_ok(reply);
    if (!reply.has_succeeded) co_return std::nullopt;
    co_return reply.revision;
  }

  Later<LeaseId> grant(std::chrono::seconds life, Deadline deadline) override {
    // A second lease would hold no key, and expire unseen.
    const Reply reply = co_await router_.ask("/v3/lease/grant", gateway::grant_request(life),
                                             Manner::urgent, deadline);
    expect_ok(reply);
    co_return reply.lease;
  }

  Later<bool> keep_alive(LeaseId lease, Deadline deadline) override {
    const Reply reply = co_await router_.ask("/v3/lease/keepalive", gateway::lease_request(lease),
                                             Manner::urgent, deadline);
    expect_ok(reply);
    co_return reply.lease_seconds > 0;
  }

  Later<Done> revoke(LeaseId lease, Deadline deadline) override {
    const Reply reply = co_await router_.ask("/v3/lease/revoke", gateway::lease_request(lease),
                                             Manner::urgent, deadline);
    if (reply.code != Code::not_found) expect_ok(reply);
    co_return Done();
  }

  std::shared_ptr<void> watch(const std::string& prefix, Revision after,
                              std::function<void(std::vector<KeyValue>)> changed,
                              std::function<void(bool)> lost) override {
    const auto made = std::make_shared<gateway::Watch>(loop_, https_, router_, prefix, after,
                                                       std::move(changed), std::move(lost));
    std::erase_if(watches_, [](const auto& watch) { return watch.expired(); });
    watches_.push_back(made);
    if (!is_closed_) made->follow();
    return {made.get(), [made](void*) { made->end(); }};
  }

  void close() override {
    is_closed_ = true;
    for_each_watch(&gateway::Watch::end);
    router_.close();
    https_.close();
  }

 private:
  /// etcd applies the very commit that fills it, and yet answers that it is full. One of the keys
  /// that were to be written tells whether it has.
  struct Witness {
    std::string key;
    std::optional<Revision> guarded;
    std::size_t value_hash = 0;

    [[nodiscard]] bool shows_no_change(const Reply& found) const {
      if (found.code != Code::ok) return false;
      if (guarded) return *guarded == (found.keys.empty() ? 0 : found.keys[0].modified);
      return found.keys.empty() || std::hash<std::string>()(*found.keys[0].value) != value_hash;
    }
  };

  static std::optional<Witness> witness_of(const std::vector<Guard>& guards,
                                           const std::vector<Edit>& edits) {
    const auto put = std::ranges::find_if(edits, [](const Edit& edit) { return !!edit.value; });
    if (put == edits.end()) return std::nullopt;
    const auto guard = std::ranges::find(guards, put->key, &Guard::key);
    if (guard != guards.end()) return Witness{put->key, guard->modified};
    return Witness{put->key, std::nullopt, std::hash<std::string>()(*put->value)};
  }

  Later<Snapshot> load_pages(std::string prefix, Duration patience) {
    Snapshot snapshot;
    std::size_t most_keys = first_page_keys;
    while (true) {
      const std::string first = snapshot.keys.empty() ? prefix : snapshot.keys.back().key + '\0';
      Reply page = co_await router_.ask(
          range_path, gateway::page_request(prefix, first, snapshot.revision, most_keys),
          Manner::repeatable, loop_.now() + patience);
      if (page.code == Code::out_of_range && snapshot.revision != 0) {
        // Its revision has been compacted meanwhile.
        snapshot = {};
        continue;
      }
      expect_ok(page);
      if (snapshot.revision == 0) snapshot.revision = page.revision;
      std::ranges::move(page.keys, std::back_inserter(snapshot.keys));
      if (!page.has_more) co_return snapshot;
      // etcd walks all the remaining keys for each page, so pages should be few.
      most_keys = std::max<std::size_t>(most_keys * page_bytes / page.text_bytes, 1);
    }
  }

  void for_each_watch(void (gateway::Watch::*act)()) {
    for (const auto& watch : std::vector(watches_)) {
      if (const auto live = watch.lock()) ((*live).*act)();
    }
  }

  Loop& loop_;
  HttpsClient https_;
  gateway::Router router_;
  std::vector<std::weak_ptr<gateway::Watch>> watches_;
  bool is_closed_ = false;
};

}  // namespace

std::unique_ptr<Etcd> open_etcd(Loop& loop, const JoinFolder& join) {
  return std::make_unique<EtcdGateway>(loop, join);
}

}  // namespace roost::cluster
