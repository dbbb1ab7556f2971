// Brings an offered tensor from another member's GPU by NCCL, and keeps the communicators for that.
#include "cluster/links/nccl_link.hpp"

#include "cluster/view.hpp"

// NOLINTBEGIN(performance-unnecessary-value-param): a coroutine must own its arguments
namespace roost::cluster {
namespace {

constexpr Duration time_per_byte = 10ns;

/// Aborts the channel if the other end's half fails, which NCCL may never notice.
Later<Failure> watch(Later<Done> other_half, std::shared_ptr<Channel> channel) {
  const Failure failure = co_await failure_of(other_half);
  if (failure) channel->abort();
  co_return failure;
}

}  // namespace

struct NcclLink::Locate {
  static constexpr const char* tag = "locate gpu";
  using Result = Site;
  int gpu = 0;
};

/// Is answered once the offer's GPU is free. The end of the claim undoes it, or aborts its `Send`.
struct NcclLink::Reserve {
  static constexpr const char* tag = "reserve gpu";
  using Result = Progress;
  std::uint64_t claim = 0;
  Offer offer;
  int to_gpu = 0;
};

/// Is answered once the sender's half has ended.
struct NcclLink::Send {
  static constexpr const char* tag = "send by nccl";
  using Result = Done;
  std::uint64_t claim = 0;
  Progress before;
  bool may_use_fabric = false;

  [[nodiscard]] bool connects() const { return before.transfers == 0; }
};

NcclLink::NcclLink(Parts& parts, Gpus& gpus, Shelf& shelf)
    : parts_(parts), gpus_(gpus), shelf_(shelf), turns_(parts.loop) {
  parts.peers.serve<Locate>([this](Locate asked, const Caller&) { return locate(asked.gpu); });
  parts.peers.serve<Reserve>(std::bind_front(&NcclLink::reserve, this));
  parts.peers.serve<Send>(std::bind_front(&NcclLink::send, this));
  parts.view.on_nodes([this] {
    forget_if(
        [&](const Ends& ends) { return parts_.view.incarnation(ends.node) != ends.incarnation; });
  });
}

void NcclLink::close() {
  forget_if([](const Ends&) { return true; });
}

void NcclLink::forget_if(const std::function<bool(const Ends&)>& has_gone) {
  std::erase_if(pairs_, [&](const auto& entry) {
    Pair& pair = *entry.second;
    if (!has_gone(pair.ends)) return false;
    pair.paused_until = Deadline::max();
    if (pair.channel) pair.channel->abort();
    return true;
  });
}

NcclLink::SharedPair NcclLink::find_pair(const Ends& ends) {
  if (parts_.is_closing || parts_.view.incarnation(ends.node) != ends.incarnation) {
    fail(ErrorKind::unavailable, "node {} is down", parts_.is_closing ? parts_.name() : ends.node);
  }
  SharedPair& pair = pairs_[ends];
  if (!pair) pair = std::make_shared<Pair>(Pair{ends});
  return pair;
}

bool NcclLink::is_open(const Pair& pair) const {
  return parts_.loop.now() >= pair.paused_until;
}

void NcclLink::need_open(const Pair& pair) const {
  if (!is_open(pair)) fail(ErrorKind::unavailable, "NCCL does not reach node {}", pair.ends.node);
}

Later<Site> NcclLink::locate(int gpu) {
  return off_loop<Site>(parts_.loop, [this, gpu] {
    Site site = gpus_.locate(gpu);
    site.trusts_fabric = parts_.settings.trusted_fabric;
    if (!site.may_use_nccl()) return site;
    if (const Failure failure = attempt([&] { site.nccl_version = gpus_.nccl().version(); })) {
      parts_.settings.log.warn("nccl_missing", {{"reason", failure->what()}});
      site.binding = Binding::unusable;
    }
    return site;
  });
}

Later<Done> NcclLink::survey(SharedPair pair, Deadline deadline) {
  const auto asked = parts_.peers.call(pair->ends.node, Locate{pair->ends.gpu}, deadline);
  const Site own = co_await locate(pair->ends.own_gpu);
  const Site other = co_await asked;
  const std::string objection = objection_to_nccl(own, other);
  if (!objection.empty() && !pair->binding) {
    parts_.settings.log.info("nccl_unused", {{"node", pair->ends.node}, {"reason", objection}});
  }
  pair->binding = objection.empty() ? own.binding : Binding::unusable;
  co_return Done{};
}

Later<std::optional<GpuTensor>> NcclLink::receive(Offer offer, int gpu, Deadline deadline) {
  try {
    const SharedPair pair = find_pair({offer.node, offer.incarnation, offer.gpu.value(), gpu});
    if (!pair->binding) co_await survey(pair, deadline);
    if (pair->binding == Binding::unusable || !is_open(*pair)) co_return std::nullopt;
    co_return co_await pull(pair, offer, deadline);
  } catch (...) {
    // If the fault is not NCCL's, the connection meets it too, and reports it.
    co_return std::nullopt;
  }
}

Later<GpuTensor> NcclLink::pull(SharedPair pair, Offer offer, Deadline deadline) {
  const int gpu = pair->ends.own_gpu;
  const auto allocated = off_loop<GpuTensor>(
      parts_.loop, [&] { return gpus_.allocate(offer.dtype, offer.shape, gpu); });
  const GpuTensor tensor = shelf_.freed_off_loop(co_await allocated);

  const Deadline last_turn = std::min(deadline, parts_.after(gpus_.times.turn));
  Turns::Turn turn;
  if (parts_.name() < offer.node) turn = co_await turns_.take(gpu, last_turn);
  need_open(*pair);
  Claim claim(parts_);
  const std::uint64_t shown = claim.show_to(offer.node);
  const auto reserved = parts_.peers.call(offer.node, Reserve{shown, offer, gpu}, last_turn);
  Send send{shown, {}, pair->binding == Binding::anywhere};
  send.before = co_await reserved;
  if (!turn) turn = co_await turns_.take(gpu, last_turn);
  parts_.check(deadline);
  need_open(*pair);

  if (send.connects() || send.before != pair->progress()) {
    const auto made = off_loop<std::string>(parts_.loop, [this] { return gpus_.nccl().make_id(); });
    send.before.id = co_await made;
    send.before.transfers = 0;
  }
  co_await exchange(pair, send, tensor);
  co_return tensor;
}

Later<Done> NcclLink::exchange(SharedPair pair, Send send, GpuTensor tensor) {
  const std::shared_ptr<Channel> channel = open_channel(*pair, send);
  const Deadline deadline = deadline_for(send, tensor);
  const auto received = channel->transfer(Direction::receive, tensor, deadline);
  const auto sent = watch(parts_.peers.call(pair->ends.node, send, deadline), channel);
  Failure failure = co_await received;
  if (!failure || sent.await_ready()) {
    const Failure cause = co_await sent;
    if (cause) failure = cause;
  }
  if (failure) {
    give_up(*pair, send, *failure);
    throw Error(*failure);
  }
  parts_.counts.nccl_bytes_received += tensor.bytes();
  co_return Done{};
}

Later<Progress> NcclLink::reserve(Reserve asked, Caller caller) {
  Reservation reservation{.tensor = std::get<GpuTensor>(shelf_.find(asked.offer))};
  const int gpu = reservation.tensor.gpu;
  reservation.pair = find_pair({caller.name, caller.incarnation, asked.to_gpu, gpu});
  reservation.turn = co_await turns_.take(gpu, caller.deadline);
  parts_.check(caller.deadline);
  need_open(*reservation.pair);

  const Progress progress = reservation.pair->progress();
  const Key key{caller.incarnation, asked.claim};
  // The receiver may be cut off from here and yet keep its lease.
  reservation.expiry =
      parts_.loop.at(parts_.after(2 * gpus_.times.turn), [this, key] { cancel(key); });
  reservations_.emplace(key, std::move(reservation));
  parts_.claims.keep(caller, asked.claim, {nullptr, [this, key](void*) { cancel(key); }});
  co_return progress;
}

Later<Done> NcclLink::send(Send asked, Caller caller) {
  const Key key{caller.incarnation, asked.claim};
  const auto taken = reservations_.extract(key);
  if (!taken) fail(ErrorKind::unavailable, "node {} has stopped waiting to send", parts_.name());
  auto& [pair, tensor, turn, expiry] = taken.mapped();
  expiry = nullptr;
  const std::shared_ptr<Channel> channel = open_channel(*pair, asked);
  sending_.emplace(key, channel);
  const auto sent = channel->transfer(Direction::send, tensor, deadline_for(asked, tensor));
  const Failure failure = co_await sent;
  sending_.erase(key);
  if (failure) {
    give_up(*pair, asked, *failure);
    throw Error(*failure);
  }
  parts_.counts.nccl_bytes_sent += tensor.bytes();
  co_return Done{};
}

void NcclLink::cancel(const Key& key) {
  reservations_.erase(key);
  if (const auto found = sending_.find(key); found != sending_.end()) found->second->abort();
}

std::shared_ptr<Channel> NcclLink::open_channel(Pair& pair, const Send& send) {
  need_open(pair);
  if (send.connects()) {
    const int rank = parts_.name() < pair.ends.node ? 0 : 1;
    const std::string& id = send.before.id;
    pair.channel = std::make_shared<Channel>(
        parts_.loop, id, gpus_.nccl().join(id, rank, pair.ends.own_gpu, send.may_use_fabric));
  } else if (pair.progress() != send.before) {
    fail(ErrorKind::unavailable, "node {} has aborted the communicator", parts_.name());
  }
  return pair.channel;
}

Deadline NcclLink::deadline_for(const Send& send, const GpuTensor& tensor) const {
  const NcclTimes& times = gpus_.times;
  const Duration moving =
      times.transfer + time_per_byte * static_cast<Duration::rep>(tensor.bytes());
  return parts_.after(send.connects() ? times.connect + moving : moving);
}

void NcclLink::give_up(Pair& pair, const Send& send, const Error& error) {
  pair.channel->abort();
  if (!is_open(pair)) return;
  if (send.connects()) pair.paused_until = parts_.after(gpus_.times.pause);
  parts_.settings.log.warn("nccl_aborted", {{"node", pair.ends.node}, {"reason", error.what()}});
}

}  // namespace roost::cluster
// NOLINTEND(performance-unnecessary-value-param)
