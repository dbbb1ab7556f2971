// This member as the primary of one piece: its beginning and end, and changes to its copies.
#include "cluster/reign.hpp"

#include "cluster/repairs.hpp"
#include "cluster/session.hpp"

namespace roost::cluster {

Reign::Reign(Parts& parts, std::string local, std::uint64_t epoch)
    : parts_(parts), local_(std::move(local)), epoch_(epoch), changed_(parts.loop) {}

Later<Done> Reign::begin() {
  const auto self = shared_from_this();
  const std::optional<Stamp> own = co_await parts_.replicas.settled_stamp(local_);
  observe();
  if (!lasts()) co_return Done{};
  const Located piece = parts_.view.locate(local_);
  std::map<std::string, Later<std::optional<Stamp>>> stamps;
  for (const std::string& node : std::span(piece->copies).subspan(1)) {
    stamps.emplace(node, parts_.peers.call(node, AskStamp{local_}, parts_.after(2 * patience)));
  }
  for (const auto& asked : stamps) {
    std::optional<Stamp> theirs;
    try {
      theirs = co_await asked.second;
    } catch (const Error&) {
      theirs.reset();
    }
    if (!own || theirs != own) expel(asked.first);
  }
  const auto waiting =
      changed_.until(parts_.after(a_long_time), [this] { return expelling_.empty() || !lasts(); });
  const bool is_alike = co_await waiting;
  if (!is_alike) end();
  if (!lasts()) co_return Done{};
  parts_.replicas.of(local_) = {own.value_or(Stamp{epoch_, 0}), true};
  state_ = State::serving;
  co_return Done{};
}

bool Reign::serves() const {
  return state_ == State::serving && parts_.session.is_serving();
}

void Reign::observe() {
  if (!lasts()) return;
  const Located piece = parts_.view.locate(local_);
  if (!piece || piece->epoch != epoch_ || piece->copies.empty() ||
      piece->copies[0] != parts_.name()) {
    return end();
  }
  for (const std::string& node : std::span(piece->copies).subspan(1)) {
    if (parts_.view.live(node) == nullptr) expel(node);
  }
  pump();
}

void Reign::step_down() {
  if (!lasts() || parts_.view.locate(local_)->copies.size() == 1) return;
  parts_.replicas.of(local_).is_unfit = true;
  end();
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own it
Flow Reign::expel(std::string node) {
  if (!expelling_.insert(node).second) co_return;
  const auto self = shared_from_this();
  // The caller may be going through the writes that this will let go.
  co_await sleep(parts_.loop, 0s);
  while (lasts() && !parts_.is_closing) {
    const auto edited = failure_of(edit([&](Piece& piece) {
      if (std::erase(piece.copies, node) == 0) return false;
      piece.behind.push_back(node);
      return true;
    }));
    const Failure failure = co_await edited;
    if (!failure) break;
    co_await sleep(parts_.loop, 100ms);
  }
  if (parts_.is_closing) end();
  expelling_.erase(node);
  changed_.notify();
}

Later<Done> Reign::rearrange(Remedy remedy) {
  const auto self = shared_from_this();
  if (state_ != State::serving) throw Undone("the primary has changed");
  const Located piece = parts_.view.locate(local_);
  const std::shared_ptr<void> resume(this, [](Reign* reign) {
    reign->catch_up_.reset();
    reign->is_paused_ = false;
    if (reign->state_ == State::leaving) reign->state_ = State::serving;
    reign->observe();
  });
  if (!remedy.add.empty()) {
    const auto listed = edit([&](Piece& now) {
      if (has(now.behind, remedy.add) || has(now.copies, remedy.add)) return false;
      now.behind.push_back(remedy.add);
      return true;
    });
    co_await listed;
    catch_up_.emplace(parts_, piece, remedy.add, Stamp{epoch_, ++attempts_});
    co_await catch_up_->approach();
  }
  is_paused_ = true;
  const auto waiting =
      changed_.until(parts_.after(5 * patience), [this] { return unfinished_ == 0 || !lasts(); });
  const bool is_still = co_await waiting;
  if (!is_still || !lasts()) throw Undone("the primary's writes did not come to an end");
  if (catch_up_) co_await catch_up_->finish(parts_.replicas.of(local_).stamp.value());
  co_return co_await change_entry(remedy, piece->copies);
}

Later<Done> Reign::change_entry(const Remedy& remedy, const Strings& planned_from) {
  // The next primary may serve before this one hears that the entry has changed.
  if (lasts() && remedy.copies[0] != parts_.name()) state_ = State::leaving;
  const auto edited = edit([&](Piece& piece) {
    apply(remedy, planned_from, piece);
    if (piece.copies[0] != parts_.name()) ++piece.epoch;
    return true;
  });
  co_await edited;
  co_return Done{};
}

Later<bool> Reign::edit(std::function<bool(Piece&)> change) {
  const PieceId id = parse_local_name(local_).value();
  return parts_.session.edit(id.id, [this, shard = id.shard, change = std::move(change)](
                                        Entry& entry, std::vector<Guard>&) {
    return lasts() && entry.pieces[shard].epoch == epoch_ && change(entry.pieces[shard]);
  });
}

}  // namespace roost::cluster
