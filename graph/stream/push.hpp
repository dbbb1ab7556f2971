// What makes an execution one step of a stream.
#pragma once

#include "graph/execution.hpp"
#include "graph/hasher.hpp"

namespace roost::graph {

struct Lowering;
struct Program;
struct Signal;
struct Situation;
struct Timeline;
class Workbench;

/// All the rows of one type that a stream keeps.
struct KeptRows {
  DType dtype;
  std::int64_t elements;
  std::size_t device;
  Held memory;
};

struct StreamState {
  std::shared_ptr<const Timeline> timeline;
  /// Of the signal so far, if there has been a push.
  std::optional<std::int64_t> length;
  std::vector<KeptRows> kept;
};

/// It leaves `before` as it is. Whoever made it frees the memory of one of the two states, inside a
/// scope of its device, also after a failure.
class Push {
 public:
  Push(const StreamState& before, std::int64_t axis, bool is_flush)
      : before_(before), axis_(axis), is_flush_(is_flush) {}

  StreamState after;

  // For the execution, in this order.

  /// Checks the inputs. If the timeline is not at hand, `make_timeline` must come next.
  bool find_timeline(Runtime::Caches& caches, const Run& run, const Workbench& bench);
  void make_timeline(Runtime::Caches& caches, const Workbench& bench);
  void add_kept(Workbench& bench) const;
  /// What a plan depends on besides the situation.
  void add_to(Hasher& hasher) const;
  [[nodiscard]] Lowering lower(const Program& program, const Situation& situation) const;
  /// The plan's outputs that follow the graph's.
  void expect_kept(std::span<const std::size_t> feeds, const Situation& situation);
  /// In a scope of the device. Throws `exhausted` if more rows would leave it too little room.
  void take_kept(Workbench& bench, Store& store, std::size_t device);

 private:
  [[nodiscard]] std::vector<Signal> signals(const Program& program,
                                            const Situation& situation) const;
  [[nodiscard]] std::vector<Shape> row_shapes(const Workbench& bench) const;
  [[nodiscard]] std::optional<std::int64_t> position() const;

  const StreamState& before_;
  std::int64_t axis_;
  bool is_flush_;
  std::vector<std::size_t> kept_feeds_;
};

}  // namespace roost::graph
