// Messages as a stream of frames, so that a large one holds up only those on its own lane.
//
// A message is its number of parts, and then each part's size and bytes: first the head, then the
// bodies. It is cut into frames, which take turns with the frames of other messages.
#pragma once

#include <deque>
#include <mutex>
#include <span>
#include <unordered_map>

#include "cluster/network.hpp"

namespace roost::cluster::transport {

enum class Kind : std::uint32_t {
  /// A caller's first message. Its head names the caller, and its id counts that one's connections.
  hello = 1,
  /// The answer to that, after which calls may be sent.
  welcome,
  heartbeat,
  call,
  reply,
  /// Answers a call that came before there was a handler.
  refusal,
  /// Answers a call for which there was no memory.
  no_room,
  /// A frame which says that the rest of a message will not come.
  withdrawn,
};

struct Message {
  Kind kind = Kind::heartbeat;
  /// No two messages under way in one direction have the same, unless each fits a frame.
  std::uint64_t id = 0;
  Packet packet;
  /// On arrival: there was no memory for the packet, which is empty.
  bool is_too_large = false;
};

struct FrameHeader {
  Kind kind{};
  std::uint32_t bytes = 0;
  std::uint64_t id = 0;
};

/// With its header.
inline constexpr std::size_t frame_bytes = 64 << 10;

/// It copies a message only a frame at a time. Any thread may use it.
class Outbox {
 public:
  struct Sending;
  using Ticket = std::shared_ptr<Sending>;

  Ticket add(Message message, std::uint64_t lane);
  /// Lets go of the packet. True if the message can now never arrive.
  bool withdraw(const Ticket& ticket);
  /// Appends frames until there are `frame_bytes` or none is left.
  void fill(std::string& frames);
  [[nodiscard]] std::uint64_t waiting_bytes() const;

 private:
  Ticket next_turn();
  void start_next_on(std::uint64_t lane);

  mutable std::mutex mutex_;
  /// Messages that have not begun alternate with those that have, so that a small one does not
  /// wait for a frame of every large one.
  std::deque<Ticket> fresh_;
  std::deque<Ticket> begun_;
  /// Since the last frame of a message that had begun.
  std::uint64_t fresh_bytes_ = 0;
  /// For each lane with a message in one of those, the messages behind it.
  std::unordered_map<std::uint64_t, std::deque<Ticket>> lanes_;
  std::uint64_t waiting_bytes_ = 0;
};

class Inbox {
 public:
  /// Appends the messages that these bytes complete. Throws `invalid` if they are not frames.
  void take(std::string_view bytes, std::vector<Message>& arrived);

 private:
  class Arriving {
   public:
    explicit Arriving(const FrameHeader& header) : message{header.kind, header.id} {}
    void take(std::string_view bytes);
    [[nodiscard]] bool is_whole() const { return parts_ != 0 && begun_ == parts_ && left_ == 0; }

    Message message;

   private:
    void begin_part(std::uint64_t bytes);

    std::string number_;
    std::uint64_t parts_ = 0;
    std::uint64_t begun_ = 0;
    /// Of the last part that has begun.
    std::uint64_t left_ = 0;
  };

  std::string header_text_;
  /// Its `bytes` are those that have yet to come.
  FrameHeader frame_;
  std::unordered_map<std::uint64_t, Arriving> arriving_;
};

}  // namespace roost::cluster::transport
