// The client's side of one connection: sends requests in order, and gathers their replies.
#include "protocol/link.hpp"

#include <map>
#include <set>
#include <utility>
#include <vector>

#include "core/fail.hpp"
#include "protocol/call.hpp"
#include "protocol/errors.hpp"
#include "protocol/members.hpp"

namespace roost::protocol {

class Link::Impl final : kj::TaskSet::ErrorHandler {
 public:
  Impl(Loop& loop, Members& members)
      : members_(members), tasks_(kj::heap<kj::TaskSet>(static_cast<ErrorHandler&>(*this))) {
    pause_until(members.open(loop).then(
        [this, &loop](kj::Own<Rpc> rpc) {
          rpc_ = kj::mv(rpc);
          tasks_->add(rpc_->ended().then([this] { lose(); }));
          watch(loop);
        },
        [this](kj::Exception&& exception) { failure_ = to_error(exception); }));
  }

  void abandon() {
    lose();
    tasks_ = nullptr;
    for (auto& [ticket, entry] : entries_) entry.call.reset();
    rpc_ = nullptr;
    for (auto& [ticket, entry] : entries_) answer(entry, *failure_);
  }

  void submit(Job job) {
    due_.emplace(job.deadline, job.ticket);
    const bool waits = job.request && std::holds_alternative<Wait>(*job.request);
    const std::uint64_t ticket = job.ticket;
    entries_.emplace(ticket, Entry{std::move(job), waits});
    send_next();
  }

  void give_up(std::uint64_t ticket, const Error& error) {
    const auto found = entries_.find(ticket);
    if (found == entries_.end() || !found->second.job.done) return;
    Entry& entry = found->second;
    if (!entry.call) return finish(entry, error);
    // The call runs its course, since the node may yet read the window or the GPU memory it lent.
    entry.call->give_up();
    tidying_ += entry.waits ? 0 : 1;
    answer(entry, error);
  }

  Deadline expire() {
    while (!due_.empty()) {
      const auto [deadline, ticket] = *due_.begin();
      const Deadline end =
          std::min(deadline, Deadline::max() - Limits::deadline_grace) + Limits::deadline_grace;
      if (end > Deadline::clock::now()) return end;
      give_up(ticket,
              {ErrorKind::timeout,
               fmt::format("the node at {} did not answer by the deadline", members_.name())});
    }
    return Deadline::max();
  }

  void end_waits(const Error& error) {
    std::vector<std::uint64_t> tickets;
    for (const auto& [ticket, entry] : entries_) {
      if (entry.waits) tickets.push_back(ticket);
    }
    for (const std::uint64_t ticket : tickets) give_up(ticket, error);
  }

  [[nodiscard]] bool tidying() const { return tidying_ > 0; }
  [[nodiscard]] bool broken() const { return failure_.has_value(); }

 private:
  struct Entry {
    Job job;  // It loses `done` when it is answered.
    bool waits = false;
    std::unique_ptr<Call> call;  // Once it has begun.
  };

  void watch(Loop& loop) {
    tasks_->add(members_.watch(loop, *rpc_).then([this, name = members_.name()] {
      failure_.emplace(ErrorKind::unavailable,
                       fmt::format("the node at {} has stopped serving", name));
    }));
  }

  void send_next() {
    while (!paused_ && !broken()) {
      const auto next = entries_.lower_bound(first_unsent_);
      if (next == entries_.end()) return;
      if (rpc_->unwritten_bytes() > Limits::inline_bytes) return pause_until(rpc_->flushed());
      try {
        start(next->second);
      } catch (...) {
        finish(next->second, current_message_error());
      }
    }
  }

  void pause_until(kj::Promise<void> event) {
    paused_ = true;
    tasks_->add(event.then([this] {
      paused_ = false;
      send_next();
    }));
  }

  void start(Entry& entry) {
    std::optional<Request>& request = entry.job.request;
    if (!request) return finish(entry, Done{});
    if (const auto gpu = unknown_gpu(*request, gpus_)) return pause_until(find_gpu(*gpu));
    entry.call = std::make_unique<Call>(*rpc_, std::move(*request), gpus_);
    first_unsent_ = entry.job.ticket + 1;
    if (!entry.call->has_uploads()) return send(entry);
    // Later requests wait, or they would overtake this one.
    pause_until(entry.call->upload().then(
        [this, &entry] { send(entry); },
        [this, &entry](kj::Exception&& exception) { refuse(entry, exception); }));
  }

  kj::Promise<void> find_gpu(int gpu) {
    return offer_gpu(rpc_->node(), gpu)
        .then([this, gpu](std::int64_t number) { gpus_[gpu] = number; },
              [this, gpu](kj::Exception&&) { gpus_[gpu] = std::nullopt; });
  }

  void send(Entry& entry) {
    tasks_->add(entry.call->send(entry.job.deadline)
                    .then([this, &entry] { finish(entry, entry.call->take_reply()); },
                          [this, &entry](kj::Exception&& exception) { refuse(entry, exception); }));
  }

  void refuse(Entry& entry, const kj::Exception& exception) {
    if (exception.getType() == kj::Exception::Type::DISCONNECTED) return lose();
    tasks_->add(entry.call->discard_uploads());
    finish(entry, to_error(exception));
  }

  void answer(Entry& entry, Reply reply) {
    if (!entry.job.done) return;
    due_.erase({entry.job.deadline, entry.job.ticket});
    entry.job.request.reset();
    std::exchange(entry.job.done, nullptr)(std::move(reply));
  }

  void finish(Entry& entry, Reply reply) {
    if (!entry.job.done && !entry.waits) --tidying_;
    auto gone = entries_.extract(entry.job.ticket);
    entry.call.reset();
    answer(entry, std::move(reply));
  }

  void lose() {
    if (broken()) return;
    failure_.emplace(ErrorKind::unavailable,
                     fmt::format("the connection to the node at {} was lost", members_.name()));
  }

  void taskFailed(kj::Exception&& /*exception*/) override { lose(); }

  Members& members_;
  std::map<std::uint64_t, Entry> entries_;
  std::set<std::pair<Deadline, std::uint64_t>> due_;
  std::uint64_t first_unsent_ = 0;
  std::size_t tidying_ = 0;
  GpuNumbers gpus_;
  bool paused_ = false;
  std::optional<Error> failure_;
  kj::Own<Rpc> rpc_;
  kj::Own<kj::TaskSet> tasks_;
};

Link::Link(Loop& loop, Members& members) : impl_(std::make_unique<Impl>(loop, members)) {}

Link::~Link() {
  impl_->abandon();
}

void Link::submit(Job job) {
  impl_->submit(std::move(job));
}

void Link::interrupt(std::uint64_t ticket) {
  impl_->give_up(ticket, {ErrorKind::timeout, "the call was interrupted"});
}

Deadline Link::expire() {
  return impl_->expire();
}

void Link::end_waits(const Error& error) {
  impl_->end_waits(error);
}

bool Link::tidying() const {
  return impl_->tidying();
}

bool Link::broken() const {
  return impl_->broken();
}

}  // namespace roost::protocol
