// Takes the tasks of a graph's execution to the devices, and to the threads that compile.
#pragma once

#include "actors/compile_gate.hpp"
#include "actors/flow.hpp"
#include "actors/padding.hpp"
#include "actors/table_watch.hpp"

namespace roost {

/// Told of the device that an execution keeps busy, if any, and of the time that it takes there.
class Occupant {
 public:
  virtual ~Occupant() = default;

  virtual void move_to(std::optional<std::size_t> device) = 0;

  [[nodiscard]] double compute_seconds() const { return static_cast<double>(compute_ns) * 1e-9; }

  std::atomic<std::int64_t> compute_ns = 0;
};

/// What it refers to must last until its execution has ended.
struct Order {
  const Run* run;
  const graph::Bindings* bindings;
  graph::Execution::Mode mode = graph::Execution::Mode::run;
  /// Whose tensors the run may borrow; null if it owns them all.
  Ticket* lender = nullptr;
  /// Whether nobody waits for it any more. By default, the lender says.
  std::function<bool()> is_abandoned;
  std::optional<std::size_t> preferred_device;
  Occupant* occupant = nullptr;
  /// Set for a step of a stream.
  graph::Push* push = nullptr;
  std::optional<std::uint64_t> required_class;
};

/// Takes the results of an execution, and may leave work that must be done before that ends.
using Collect = std::function<std::vector<Chore>(graph::Execution&)>;

class Executor {
 public:
  explicit Executor(Steps& steps) : steps_(steps) {}

  /// Whether or not it fails, the execution has given its memory back when this is done. One
  /// that has seen a table in two states begins again, while the writes to its tables wait.
  Later<Failure> execute(Order order, Collect collect);

  /// The `Outputs` or the `Explanation`, with the inputs padded and the outputs cut back.
  Later<Reply> answer(Order order, const Padding& padding);

  /// `work` runs off the actor, when the gate lets it.
  Later<Failure> compile(std::uint64_t key, std::chrono::nanoseconds estimate,
                         std::function<void()> work);

  /// `work` copies that many bytes: here if they are few, else off the actor.
  Later<Failure> copy(std::size_t bytes, std::function<void()> work);

 private:
  Later<Failure> execute_once(const Order& order, const Collect& collect, TableWatch& tables);
  Later<Failure> perform(std::vector<graph::Task> tasks, const Order& order, TableWatch& tables);
  Later<Failure> begin(graph::Task task, const Order& order, TableWatch& tables);

  Steps& steps_;
  CompileGate gate_;
};

}  // namespace roost
