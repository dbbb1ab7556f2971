// The pieces of which this member is the primary, and the writes that come for them.
#include "cluster/reigns.hpp"

#include "cluster/keeper.hpp"
#include "cluster/repairs.hpp"
#include "cluster/session.hpp"

namespace roost::cluster {

Reigns::Reigns(Parts& parts) : parts_(parts), begun_(parts.loop) {
  parts.peers.serve<WritePiece>([this](WritePiece asked, Caller caller) {
    return write(std::move(asked), std::move(caller));
  });
  parts.peers.serve<Decide>(
      [this](Decide asked, Caller caller) { return decide(std::move(asked), std::move(caller)); });
  parts.view.on_entry([this](const SharedEntry& before, const SharedEntry&) {
    if (!before || !before->has_primary()) return;
    for (std::size_t shard = 0; shard < before->pieces.size(); ++shard) {
      observe(before->local_name(shard));
    }
  });
  parts.view.on_nodes([this] {
    for (const auto& [local, reign] : std::map(reigns_)) observe(local);
  });
}

void Reigns::observe(const std::string& local) {
  const auto found = reigns_.find(local);
  if (found == reigns_.end()) return;
  const std::shared_ptr<Reign> reign = found->second;
  reign->observe();
  if (!reign->lasts()) reigns_.erase(local);
}

std::shared_ptr<Reign> Reigns::find(const std::string& local) const {
  const auto found = reigns_.find(local);
  return found != reigns_.end() && found->second->lasts() ? found->second : nullptr;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own it
Later<std::shared_ptr<Reign>> Reigns::await(std::string local, Deadline deadline) {
  std::shared_ptr<Reign> reign;
  const auto serves = [&] { return (reign = find(local)) && reign->serves(); };
  if (serves()) co_return reign;
  const Located piece = parts_.view.locate(local);
  if (!reign && piece &&
      parts_.view.first_live(piece.entry->pieces[piece.shard]) == parts_.name()) {
    parts_.repairs.mend_now(local);
    const auto waiting = begun_.until(std::min(deadline, parts_.after(patience / 4)), serves);
    const bool has_begun = co_await waiting;
    if (has_begun) co_return reign;
  }
  throw Undone(fmt::format("node {} does not serve as the primary", parts_.name()));
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own it
Later<Done> Reigns::take_over(std::string local) {
  const PieceId id = parse_local_name(local).value();
  const View& view = parts_.view;
  std::uint64_t epoch = 0;
  const auto edited = parts_.session.edit(id.id, [&](Entry& entry, std::vector<Guard>& guards) {
    Piece& piece = entry.pieces[id.shard];
    if (view.first_live(piece) != parts_.name()) return false;
    while (piece.copies[0] != parts_.name()) {
      guards.push_back({view.keys().live(piece.copies[0]), 0});
      piece.behind.push_back(piece.copies[0]);
      piece.copies.erase(piece.copies.begin());
    }
    epoch = ++piece.epoch;
    return true;
  });
  const bool has_taken_over = co_await edited;
  if (!has_taken_over) co_return Done{};
  const auto reign = reigns_[local] = std::make_shared<Reign>(parts_, local, epoch);
  co_await reign->begin();
  begun_.notify();
  if (epoch > 1 && reign->lasts()) {
    ++parts_.counts.promotions;
    parts_.settings.log.info(
        "became_primary",
        {{"object", view.find_id(id.id)->name}, {"shard", id.shard}, {"epoch", epoch}});
  }
  co_return Done{};
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own them
Later<Reply> Reigns::write(WritePiece write, Caller caller) {
  const std::shared_ptr<Reign> reign = co_await await(write.piece.local, caller.deadline);
  std::optional<Reign::Vote> vote;
  if (write.claim != 0) vote.emplace(caller.incarnation, write.claim);
  const Later<Reply> written = reign->write(std::move(write.request), vote, caller.deadline);
  if (vote) {
    const auto abandon = [weak = std::weak_ptr(reign), vote](void*) {
      if (const auto lasting = weak.lock()) lasting->abandon(*vote);
    };
    parts_.claims.keep(caller, write.claim, std::shared_ptr<void>(this, abandon));
  }
  Reply reply = co_await written;
  translate(reply, {&write.piece, 1});
  co_return reply;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own them
Later<Reply> Reigns::decide(Decide decision, Caller caller) {
  const std::shared_ptr<Reign> reign = find(decision.piece.local);
  if (!reign) throw Undone("the primary has changed");
  const Later<Reply> decided = reign->decide({caller.incarnation, decision.claim});
  Reply reply = co_await decided;
  translate(reply, {&decision.piece, 1});
  co_return reply;
}

void Reigns::add_lag_to(NodeStats& stats) const {
  for (const auto& [local, reign] : reigns_) reign->add_lag_to(stats);
}

void Reigns::end_all() {
  for (const auto& [local, reign] : std::exchange(reigns_, {})) reign->end();
}

}  // namespace roost::cluster
