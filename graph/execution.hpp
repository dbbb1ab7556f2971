// One run of a graph, as tasks for whoever owns the threads and the devices.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>

#include "store/store.hpp"

namespace roost::graph {

class Push;
struct OwnProgram;

/// What the runs of one node share: its caches of programs and plans. Any thread may use it.
class Runtime {
 public:
  /// The stores outlive it.
  explicit Runtime(std::vector<Store*> stores);
  ~Runtime();

  /// Drops what was compiled from a stored graph that has gone.
  void forget(std::uint64_t version);

  [[nodiscard]] std::uint64_t plans() const;
  [[nodiscard]] std::uint64_t compilations() const;

  struct Caches;
  [[nodiscard]] Caches& caches() const { return *caches_; }

 private:
  std::unique_ptr<Caches> caches_;
};

/// What the names that a run uses stood for when it began. A name that was free is absent.
using Bindings = std::map<std::string, SharedRecord, std::less<>>;

/// Asks `find` once for each name that the run may use, through every graph that it calls.
Bindings bind_names(const Run& run, const std::function<SharedRecord(const std::string&)>& find);

struct Task {
  /// An index among the stores, which the task then has to itself inside a `Store::Scope`. Without
  /// one it compiles or merges, on any thread.
  std::optional<std::size_t> device;
  std::chrono::nanoseconds estimate;
  std::function<void()> work;
};

/// How a run's tasks keep in touch with its request. Tasks call these on their own threads.
struct Watch {
  /// Before and after the request's tensors are read. If `borrow` says no, the run ends as
  /// `timeout`.
  std::function<bool()> borrow;
  std::function<void()> give_back;
  /// Between kernels. True ends the run as `timeout`.
  std::function<bool()> is_abandoned;
};

/// An output that is to be persisted: dense, and alone in its buffer.
struct Kept {
  std::string name;  ///< To store it under.
  DType dtype;
  Shape shape;
  std::size_t device;
  /// A job of that device may move it away. It lasts until the tasks of `end` run.
  Buffer* buffer;
};

/// Whether requests may share a batch.
struct Batchability {
  /// Requests of one class, joined along the first axis of every input that they carry, each get
  /// their own rows of every output, provided that the joined request is of that class too.
  std::optional<std::uint64_t> batch_class;
  std::string why_not;
  /// It rests on how many rows a table or a ring has now.
  bool is_fleeting = false;
};

/// Ask for `next` tasks and run them, at once if there are several, until there are none or one
/// has thrown. Then, in either case, run those of `end`. The request, and the data of the bound
/// records, must last until then.
class Execution {
 public:
  enum class Mode : std::uint8_t {
    run,
    explain,
    profile,
    prove,  ///< Only finds the `batchability`.
  };

  Execution(Runtime& runtime, const Run& run, Bindings bindings, Mode mode, Watch watch);
  ~Execution();

  /// For the work that neither stored data nor the request ties to a device. By default, the one
  /// with the graph's weights, else the first. Weights are copied here once and kept as if packed.
  void prefer(std::size_t device);
  /// In place of the program of the run's graph. It must last as the request does.
  void use(const OwnProgram& program);
  /// Makes it a step of a stream. In mode `prove` it then only checks that the graph can stream.
  void stream(Push& push);
  /// The run fails as `conflict`, before it computes, unless it is of this class.
  void require(std::uint64_t batch_class);

  /// Brief, if the plan is cached. It may throw, as its tasks may.
  std::vector<Task> next();
  /// They free what the run holds, and do not throw. Usually there are none.
  std::vector<Task> end();

  // Once `next` has no more.
  std::vector<NamedValue> take_outputs();
  [[nodiscard]] std::vector<Kept> kept();
  [[nodiscard]] Explanation explanation() const;
  [[nodiscard]] Batchability batchability() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace roost::graph
