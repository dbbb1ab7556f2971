// This member as the primary of one piece, for one epoch.
//
// The engine checks a write and reserves its memory, and then holds it. Only once every copy that
// the entry lists has it does the engine log and apply it. So a read sees nothing that a failover
// could lose, and any listed copy can take over. A copy that fails is first taken off the list.
#pragma once

#include <deque>

#include "cluster/catch_up.hpp"
#include "cluster/remedy.hpp"

namespace roost::cluster {

class Reign : public std::enable_shared_from_this<Reign> {
 public:
  /// The claim of a write that spans shards: its owner's incarnation, and its number.
  using Vote = std::pair<Revision, std::uint64_t>;

  Reign(Parts& parts, std::string local, std::uint64_t epoch);

  /// Takes the copies that may differ from this one off the list, and then serves.
  Later<Done> begin();
  /// Whether a request may be admitted now.
  [[nodiscard]] bool serves() const;
  [[nodiscard]] bool lasts() const { return state_ != State::ended; }
  /// To be called when the entry or the members have changed.
  void observe();
  /// Lets another copy take over, if there is one.
  void step_down();
  void end();

  /// With a vote it answers `Done` once the write is held, and waits for `decide`.
  Later<Reply> write(Request request, std::optional<Vote> vote, Deadline deadline);
  Later<Reply> decide(const Vote& vote);
  /// Drops the write, unless it has been decided.
  void abandon(const Vote& vote);

  /// One at a time. Writes wait only while the last rows are sent and the entry is changed.
  Later<Done> rearrange(Remedy remedy);

  /// Counts of those that have been let go. A read has seen all that had `ended` before it, and
  /// none that had not `begun` by its end.
  struct Writes {
    std::uint64_t epoch = 0;
    std::uint64_t begun = 0;
    std::uint64_t ended = 0;
  };
  [[nodiscard]] Writes writes() const { return {epoch_, begun_, begun_ - unfinished_}; }
  /// No write is let go while the result lives.
  std::shared_ptr<void> hold_writes();
  /// Returns once all writes that were let go have ended, or at the deadline.
  Later<Done> settle(Deadline deadline);

  void add_lag_to(NodeStats& stats) const;

 private:
  enum class State : std::uint8_t { beginning, serving, leaving, ended };
  struct Write;
  using SharedWrite = std::shared_ptr<Write>;

  Flow run(SharedWrite write);
  void finish(Write& write, Reply reply);
  void pump();
  void forward(const SharedWrite& write, const Located& piece);
  Flow forward_to(std::string node, SharedWrite write, Forward message, Duration time);
  /// Whether its fate is settled.
  bool judge(Write& write, const Located& piece);
  Flow expel(std::string node);
  Later<Done> change_entry(const Remedy& remedy, const Strings& planned_from);
  Later<bool> edit(std::function<bool(Piece&)> change);

  Parts& parts_;
  std::string local_;
  std::uint64_t epoch_;
  State state_ = State::beginning;
  /// In the engine's order. The first `forwarded_` of them have been sent on, or are to be dropped.
  std::deque<SharedWrite> held_;
  std::size_t forwarded_ = 0;
  /// Those that have been sent on, and that the engine has not yet answered.
  std::size_t unfinished_ = 0;
  std::uint64_t begun_ = 0;
  bool is_paused_ = false;
  std::size_t holds_ = 0;
  std::map<Vote, SharedWrite> undecided_;
  std::set<std::string> expelling_;
  std::optional<CatchUp> catch_up_;
  std::uint64_t attempts_ = 0;
  Signal changed_;
};

}  // namespace roost::cluster
