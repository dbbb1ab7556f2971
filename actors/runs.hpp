// Takes runs from their bindings to their replies: alone, or in batches when they have had to wait.
#pragma once

#include "actors/executor.hpp"
#include "actors/run_queue.hpp"
#include "actors/writes.hpp"

namespace roost {

/// Its methods for batches are in run_batches.cpp.
class Runs {
 public:
  Runs(Steps& steps, Executor& executor)
      : steps_(steps), executor_(executor), queue_(steps.parts().stores.size()) {}

  /// A `Run` or an `Explain`, whose bindings have been pinned. Without `finish`, the reply goes
  /// straight to the ticket.
  void start(SharedTicket ticket, graph::Bindings bindings, Finish finish);

  /// A stored graph has gone, and so have its runs.
  void forget(std::uint64_t version) { queue_.forget(version); }
  void stop_delaying();

 private:
  /// Keeps a device busy in the queue's eyes, and starts the next runs when it lets go.
  class Claim final : public Occupant {
   public:
    Claim(Runs& runs, std::size_t device) : runs_(runs) { Claim::move_to(device); }
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() override { Claim::move_to(std::nullopt); }

    void move_to(std::optional<std::size_t> device) override;

   private:
    Runs& runs_;
    std::optional<std::size_t> device_;
  };

  struct Joined;

  void describe(WaitingRun& waiting) const;
  void find_company(WaitingRun& waiting);
  void pump();
  void watch_clock(Deadline now);
  [[nodiscard]] Order order_for(const WaitingRun& waiting, std::size_t device) const;
  void count(std::span<const WaitingRun> runs, Deadline began, double compute_seconds);
  void finish(WaitingRun& waiting, Reply reply);

  Flow explain(WaitingRun waiting);
  Flow run_alone(WaitingRun waiting, std::size_t device);

  Flow run_together(RunBatch batch);
  /// Whether its runs, all of them together, and the part of each device have one class.
  Later<bool> prove(Joined& batch);
  /// Nothing, if those rows cannot run at all.
  Later<std::optional<graph::Batchability>> find_class(Joined& batch, std::int64_t first,
                                                       std::int64_t rows);
  Later<Failure> compute(Joined& batch);
  Later<Failure> compute_part(Joined& batch, std::size_t part);

  Steps& steps_;
  Executor& executor_;
  RunQueue queue_;
  bool is_pumping_ = false;
  /// By the description of their requests.
  std::unordered_map<std::string, std::shared_ptr<BatchClasses>> classes_;
  std::string description_;
  Timer::Alarm alarm_;
  std::optional<Deadline> alarm_time_;
};

}  // namespace roost
