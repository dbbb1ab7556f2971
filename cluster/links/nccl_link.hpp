// Brings an offered tensor from another member's GPU to one of this member's, by NCCL.
//
// The receiver takes the turns of both GPUs, in the order of the nodes' names. Then it asks the
// sender for its half, and does its own. The tensor has arrived only if both halves succeed.
#pragma once

#include <compare>

#include "cluster/links/channel.hpp"
#include "cluster/links/gpus.hpp"
#include "cluster/links/shelf.hpp"
#include "cluster/links/turns.hpp"

namespace roost::cluster {

class NcclLink {
 public:
  NcclLink(Parts& parts, Gpus& gpus, Shelf& shelf);

  /// Nothing, if the tensor must take another way. It never throws. A transfer that has begun by
  /// the deadline goes on, so that an impatient caller costs nobody a communicator.
  Later<std::optional<GpuTensor>> receive(Offer offer, int gpu, Deadline deadline);

  /// Aborts every communicator.
  void close();

 private:
  struct Locate;
  struct Reserve;
  struct Send;

  struct Ends {
    std::string node;
    Revision incarnation = 0;
    int gpu = 0;
    int own_gpu = 0;

    auto operator<=>(const Ends&) const = default;  // NOLINT(modernize-use-nullptr): it has no 0
  };

  struct Pair {
    Ends ends;
    /// Known once this member has tried to receive.
    std::optional<Binding> binding;
    std::shared_ptr<Channel> channel;
    /// For ever, if the other node has gone.
    Deadline paused_until;

    [[nodiscard]] Progress progress() const { return channel ? channel->progress() : Progress{}; }
  };
  using SharedPair = std::shared_ptr<Pair>;

  /// A sender's turn, which a claim of the receiver's keeps.
  struct Reservation {
    SharedPair pair;
    GpuTensor tensor;
    Turns::Turn turn;
    Loop::Alarm expiry;
  };
  /// The receiver's incarnation, and its number for that claim.
  using Key = std::pair<Revision, std::uint64_t>;

  SharedPair find_pair(const Ends& ends);
  [[nodiscard]] bool is_open(const Pair& pair) const;
  void need_open(const Pair& pair) const;
  void forget_if(const std::function<bool(const Ends&)>& has_gone);
  Later<Site> locate(int gpu);
  Later<Done> survey(SharedPair pair, Deadline deadline);

  Later<GpuTensor> pull(SharedPair pair, Offer offer, Deadline deadline);
  Later<Done> exchange(SharedPair pair, Send send, GpuTensor tensor);
  Later<Progress> reserve(Reserve asked, Caller caller);
  Later<Done> send(Send asked, Caller caller);
  void cancel(const Key& key);

  std::shared_ptr<Channel> open_channel(Pair& pair, const Send& send);
  [[nodiscard]] Deadline deadline_for(const Send& send, const GpuTensor& tensor) const;
  void give_up(Pair& pair, const Send& send, const Error& error);

  Parts& parts_;
  Gpus& gpus_;
  Shelf& shelf_;
  Turns turns_;
  std::map<Ends, SharedPair> pairs_;
  std::map<Key, Reservation> reservations_;
  std::map<Key, std::shared_ptr<Channel>> sending_;
};

}  // namespace roost::cluster
