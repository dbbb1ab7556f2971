// The nodes that a client may use: those that it was given, and those that their cluster lists.
#include "protocol/members.hpp"

#include <algorithm>
#include <random>

#include "core/fail.hpp"
#include "protocol/call.hpp"
#include "protocol/errors.hpp"

namespace roost::protocol {
namespace {

/// How long a node has to answer before the next one is tried as well.
constexpr Seconds head_start(0.5);
/// These pass only while the client has calls in flight, since nobody drives its loop otherwise.
constexpr Seconds check_period(0.5);
constexpr Seconds search_period(0.25);

// Any failure counts as not serving.
kj::Promise<Nodes> ask_for_nodes(Rpc& rpc) {
  auto asked = guarded([&] {
    auto call = kj::heap<Call>(rpc, GetNodes{}, GpuNumbers{});
    auto sent = call->send(deadline_after(Limits::default_timeout));
    return sent.then([&answered = *call] { return std::get<Nodes>(answered.take_reply()); })
        .attach(kj::mv(call));
  });
  return asked.catch_([](kj::Exception&&) { return Nodes{.is_serving = false}; });
}

struct Reached {
  std::shared_ptr<const Route> route;
  kj::Own<Rpc> rpc;
  Nodes view;
};

kj::Promise<Reached> reach(Loop& loop, const std::shared_ptr<const Route>& route,
                           const std::optional<std::string>& cluster) {
  return Rpc::open(loop, *route).then([route, cluster](kj::Own<Rpc> rpc) -> kj::Promise<Reached> {
    if (cluster && !cluster->empty() && rpc->cluster() != *cluster) {
      return to_exception(
          {ErrorKind::unavailable,
           fmt::format("the node at {} is not of this client's cluster", route->name())});
    }
    rpc = rpc.attach(std::shared_ptr(route));
    if (rpc->cluster().empty()) return Reached{route, kj::mv(rpc)};
    auto asked = ask_for_nodes(*rpc);
    return asked.then([route, rpc = kj::mv(rpc)](Nodes view) mutable {
      return Reached{route, kj::mv(rpc), std::move(view)};
    });
  });
}

// Gives the first node that serves; or else one that at least answers; or else the first error.
// The attempts overlap, so that a frozen node holds up no other.
class Race final : kj::TaskSet::ErrorHandler {
 public:
  Race(kj::PromiseFulfiller<Reached>& result, Loop& loop,
       std::vector<std::shared_ptr<const Route>> routes, std::optional<std::string> cluster)
      : result_(result), loop_(loop), routes_(std::move(routes)), cluster_(std::move(cluster)) {
    try_next();
  }

 private:
  void try_next() {
    if (begun_ == routes_.size() || !result_.isWaiting()) return;
    tasks_.add(reach(loop_, routes_[begun_++], cluster_).then([this](Reached reached) {
      if (reached.view.is_serving) return result_.fulfill(kj::mv(reached));
      if (!idle_) idle_.emplace(kj::mv(reached));
      end_one();
    }));
    if (routes_.size() == 1) return;
    // If the rest stay silent, the next call should begin again with those that have refused.
    const bool is_last = begun_ == routes_.size();
    const Seconds patience = is_last ? Seconds(Limits::failover_time) / 2 : head_start;
    tasks_.add(loop_.after(patience).then([this, is_last, begun = begun_] {
      if (is_last) return finish();
      if (begun == begun_) try_next();
    }));
  }

  void taskFailed(kj::Exception&& exception) override {
    if (!failure_) failure_ = to_error(exception);
    end_one();
  }

  void end_one() {
    if (++ended_ == routes_.size()) return finish();
    try_next();
  }

  void finish() {
    if (idle_) return result_.fulfill(kj::mv(*idle_));
    const Error silence(ErrorKind::unavailable,
                        fmt::format("no node answers, at {} or elsewhere", routes_[0]->name()));
    result_.reject(to_exception(failure_.value_or(silence)));
  }

  kj::PromiseFulfiller<Reached>& result_;
  Loop& loop_;
  const std::vector<std::shared_ptr<const Route>> routes_;
  const std::optional<std::string> cluster_;
  std::size_t begun_ = 0;
  std::size_t ended_ = 0;
  std::optional<Reached> idle_;
  std::optional<Error> failure_;
  kj::TaskSet tasks_{*this};
};

const NodeInfo* find_node(const Nodes& view, const std::string& name) {
  const auto found = std::ranges::find(view.nodes, name, &NodeInfo::name);
  return found != view.nodes.end() ? &*found : nullptr;
}

}  // namespace

Members::Members(const std::vector<Route>& given) {
  for (const Route& route : given) given_.push_back(std::make_shared<Route>(route));
  current_ = given_.at(0);
}

kj::Promise<kj::Own<Rpc>> Members::open(Loop& loop) {
  Routes routes = others();
  routes.insert(routes.begin(), current_);
  return kj::newAdaptedPromise<Reached, Race>(loop, std::move(routes), cluster_)
      .then([this](Reached reached) {
        current_ = reached.route;
        cluster_ = reached.rpc->cluster();
        self_ = reached.view.self;
        learn(reached.view);
        return kj::mv(reached.rpc);
      });
}

kj::Promise<void> Members::watch(Loop& loop, Rpc& rpc) {
  if (rpc.cluster().empty()) return kj::NEVER_DONE;
  return loop.after(check_period).then([this, &loop, &rpc] {
    auto checked = ask_for_nodes(rpc).then([this, &loop](const Nodes& view) -> kj::Promise<bool> {
      learn(view);
      if (view.is_serving) return false;
      // The search below has this long, and then the node is asked again.
      return loop.after(Limits::failover_time).then([] { return false; });
    });
    auto replaced =
        loop.after(check_period).then([this, &loop] { return find_successor(loop); }).then([] {
          return true;
        });
    return checked.exclusiveJoin(kj::mv(replaced))
        .then([this, &loop, &rpc](bool is_replaced) -> kj::Promise<void> {
          if (is_replaced) return kj::READY_NOW;
          return watch(loop, rpc);
        });
  });
}

// Silence alone is no reason to give up the calls in flight: the node may only be busy.
kj::Promise<void> Members::find_successor(Loop& loop) {
  const auto again = [this, &loop] {
    return loop.after(search_period).then([this, &loop] { return find_successor(loop); });
  };
  Routes routes = others();
  if (routes.empty()) return kj::NEVER_DONE;
  return kj::newAdaptedPromise<Reached, Race>(loop, std::move(routes), cluster_)
      .then(
          [this, again](const Reached& other) -> kj::Promise<void> {
            if (!other.view.is_serving) return again();
            // It is asked first from now on, however many others are silent.
            witness_ = other.route;
            const NodeInfo* own = find_node(other.view, self_);
            if (own != nullptr && own->state != NodeState::down) return again();
            current_ = other.route;
            return kj::READY_NOW;
          },
          [again](kj::Exception&&) { return again(); });
}

Members::Routes Members::others() const {
  Routes routes;
  if (cluster_ && cluster_->empty()) return routes;
  for (const Routes& some : {Routes{witness_}, learned_, given_}) {
    for (const auto& route : some) {
      const auto is_same = [&](const auto& other) { return *other == *route; };
      if (route && !is_same(current_) && std::ranges::none_of(routes, is_same)) {
        routes.push_back(route);
      }
    }
  }
  return routes;
}

void Members::learn(const Nodes& view) {
  const NodeInfo* self = find_node(view, view.self);
  if (self == nullptr) return;
  Routes listed;
  for (const NodeInfo& node : view.nodes) {
    if (listed.size() == Limits::cluster_nodes) break;
    if (auto route = current_->to_peer(*self, node)) {
      listed.push_back(std::make_shared<Route>(std::move(*route)));
    }
  }
  // The clients of a dead node spread over the rest.
  std::ranges::shuffle(listed, std::minstd_rand(Deadline::clock::now().time_since_epoch().count()));
  // A node that is down is listed without an address, but is likely to come back at its old one.
  for (const auto& old : learned_) {
    const auto is_same = [&](const auto& route) { return *route == *old; };
    if (listed.size() < view.nodes.size() && std::ranges::none_of(listed, is_same)) {
      listed.push_back(old);
    }
  }
  learned_ = std::move(listed);
}

}  // namespace roost::protocol
