// This member as the primary of one piece: the way of a write.
#include "cluster/keeper.hpp"
#include "cluster/reign.hpp"
#include "cluster/repairs.hpp"
#include "cluster/requests.hpp"

namespace roost::cluster {
namespace {

/// A write that is held holds up all behind it, so a silent caller is not waited for any longer.
constexpr Duration longest_vote = 30s;

/// Whether a copy that answered so has changed nothing, and is otherwise well.
bool is_clean_refusal(const Error& error) {
  return error.kind() == ErrorKind::exhausted || error.kind() == ErrorKind::overloaded;
}

}  // namespace

struct Reign::Write {
  Request request;
  Deadline deadline;
  std::optional<Vote> vote;
  bool is_decided = false;
  /// Whoever waits to hear that it is held, or how it has ended.
  std::optional<Later<Reply>> asker;
  Loop::Alarm alarm;

  // Once it is held.
  Ids deleted;
  std::function<void(Failure)> go_on;
  std::optional<Deadline> forwarded;
  /// Of the copies that it was sent to, those that have answered.
  std::map<std::string, Failure> answers;
  bool has_copies = false;

  /// Why it is to be dropped.
  Failure failure;
  bool is_undone = false;

  void undo(const std::string& why) {
    if (forwarded || failure) return;
    failure = Undone(why);
    is_decided = is_undone = true;
  }
};

Later<Reply> Reign::write(Request request, std::optional<Vote> vote, Deadline deadline) {
  Later<Reply> answer;
  const auto write =
      std::make_shared<Write>(Write{std::move(request), deadline, vote, !vote, answer});
  if (vote) {
    abandon(*vote);  // A caller that has heard nothing asks again.
    undecided_[*vote] = write;
    write->alarm = parts_.loop.at(std::min(deadline, parts_.after(longest_vote)),
                                  [this, vote] { abandon(*vote); });
  }
  run(write);
  return answer;
}

Later<Reply> Reign::decide(const Vote& vote) {
  // One that is not held yet is an earlier try which came late, in the place of the one decided on.
  if (undecided_.contains(vote) && undecided_.at(vote)->asker) abandon(vote);
  const auto found = undecided_.extract(vote);
  if (found.empty()) throw Undone("the write was given up");
  Write& write = *found.mapped();
  Later<Reply> answer;
  write.asker = answer;
  write.alarm = nullptr;
  write.is_decided = true;
  pump();
  return answer;
}

void Reign::abandon(const Vote& vote) {
  const auto found = undecided_.extract(vote);
  if (found.empty()) return;
  found.mapped()->undo("the write was given up");
  found.mapped()->alarm = nullptr;
  pump();
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own it
Flow Reign::run(SharedWrite write) {
  const auto self = shared_from_this();
  const std::function<void()> hold = [&] {
    held_.push_back(write);
    const bool tells = write->vote && !write->failure && lasts();
    pump();
    if (tells) std::exchange(write->asker, std::nullopt)->set(Done{});
  };
  // The engine answers only after it has been let go, so this frame outlives the callback's work.
  Terms terms;
  terms.replicator = [&](Ids deleted, std::function<void(Failure)> go_on) {
    write->deleted = std::move(deleted);
    write->go_on = std::move(go_on);
    parts_.loop.post(hold);
  };
  Reply reply = co_await parts_.keeper.run(write->request, Keeper::Source::writes, terms);
  finish(*write, std::move(reply));
}

void Reign::finish(Write& write, Reply reply) {
  write.alarm = nullptr;
  if (const auto found = write.vote ? undecided_.find(*write.vote) : undecided_.end();
      found != undecided_.end() && found->second.get() == &write) {
    undecided_.erase(found);
  }
  const auto* error = std::get_if<Error>(&reply);
  if (write.forwarded) {
    if (catch_up_) catch_up_->note(write.request, write.deleted);
    if (--unfinished_ == 0) changed_.notify();
  }
  if (error != nullptr && write.has_copies && !write.failure) {
    // The other copies hold a write that this one lacks.
    reply = Error(ErrorKind::unavailable, error->what());
    if (lasts()) parts_.replicas.of(local_) = {.is_unfit = true};
    end();
  } else if (error != nullptr && error->kind() == ErrorKind::unavailable && !write.failure) {
    step_down();
  }
  if (!write.asker) return;
  write.is_undone ? write.asker->fail(Undone(write.failure->what()))
                  : write.asker->set(std::move(reply));
}

void Reign::end() {
  if (!lasts()) return;
  const auto self = shared_from_this();
  state_ = State::ended;
  if (unfinished_ > 0 && parts_.keeper.held().contains(local_)) {
    parts_.replicas.of(local_).is_exact = false;
  }
  for (const auto& [vote, write] : std::exchange(undecided_, {})) write->alarm = nullptr;
  pump();
  changed_.notify();
  parts_.repairs.stir(local_);
}

void Reign::pump() {
  const Located piece = lasts() ? parts_.view.locate(local_) : Located{};
  for (; forwarded_ < held_.size(); ++forwarded_) {
    const SharedWrite& write = held_[forwarded_];
    if (!piece) write->undo("the primary has changed");
    if (!write->failure && !write->vote && parts_.loop.now() >= write->deadline) {
      write->undo("the write has passed its deadline");
    }
    if (write->failure) continue;
    if (!write->is_decided || is_paused_ || holds_ > 0) break;
    forward(write, piece);
  }
  while (forwarded_ > 0 && judge(*held_.front(), piece)) {
    const SharedWrite write = std::move(held_.front());
    held_.pop_front();
    --forwarded_;
    std::exchange(write->go_on, nullptr)(write->failure);
  }
}

void Reign::forward(const SharedWrite& write, const Located& piece) {
  write->forwarded = parts_.loop.now();
  ++unfinished_;
  ++begun_;
  Stamp& stamp = parts_.replicas.of(local_).stamp.value();
  const Stamp after = std::exchange(stamp, {epoch_, stamp.count + 1});
  for (const std::string& node : std::span(piece->copies).subspan(1)) {
    write->has_copies = true;
    forward_to(node, write, {local_, after, stamp, write->request},
               time_to_write(tensor_bytes(write->request)));
  }
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own them
Flow Reign::forward_to(std::string node, SharedWrite write, Forward message, Duration time) {
  const auto self = shared_from_this();
  const std::uint64_t lane = std::hash<std::string>()(local_) | 1U;
  Failure failure;
  try {
    const Reply reply =
        co_await parts_.peers.call(node, std::move(message), parts_.after(time), lane);
    if (const auto* error = std::get_if<Error>(&reply)) failure = *error;
  } catch (const Error& error) {
    failure = Error(ErrorKind::unavailable, error.what());
  }
  write->answers[node] = std::move(failure);
  // A call that fails at once comes back here inside `pump`.
  parts_.loop.post([self] { self->pump(); });
}

bool Reign::judge(Write& write, const Located& piece) {
  if (!write.failure && !piece) {
    write.failure = Error(ErrorKind::unavailable, "the primary changed during the write");
  }
  if (write.failure) return true;
  const auto others = std::span(piece->copies).subspan(1);
  Strings failed;
  bool are_all_clean = true;
  for (const std::string& node : others) {
    const auto answer = write.answers.find(node);
    if (answer == write.answers.end()) return false;
    if (answer->second) failed.push_back(node);
    are_all_clean = are_all_clean && answer->second && is_clean_refusal(*answer->second);
  }
  if (failed.empty()) return true;
  if (are_all_clean) {
    const Error& refusal = *write.answers[failed[0]];
    write.failure = Error(refusal.kind(), fmt::format("node {}: {}", failed[0], refusal.what()));
    return true;
  }
  for (const std::string& node : failed) expel(node);
  return false;
}

std::shared_ptr<void> Reign::hold_writes() {
  ++holds_;
  return {this, [self = shared_from_this()](void*) {
            if (--self->holds_ == 0 && self->lasts()) self->pump();
          }};
}

Later<Done> Reign::settle(Deadline deadline) {
  const auto waiting = changed_.until(deadline, [this] { return unfinished_ == 0 || !lasts(); });
  co_await waiting;
  co_return Done{};
}

void Reign::add_lag_to(NodeStats& stats) const {
  for (std::size_t i = 0; i < forwarded_; ++i) {
    if (!held_[i]->forwarded) continue;
    ++stats.unconfirmed_writes;
    const Seconds age = parts_.loop.now() - *held_[i]->forwarded;
    stats.replication_lag_seconds = std::max(stats.replication_lag_seconds, age.count());
  }
}

}  // namespace roost::cluster
