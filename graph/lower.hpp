// Lowers a program to primitives, for the shapes of one run.
#pragma once

#include <map>

#include "graph/ir.hpp"
#include "graph/program.hpp"

namespace roost::graph {

/// A dense tensor that a plan is given. A program's weights are its first feeds.
struct Feed {
  DType dtype = DType::float32;
  Shape shape;
  /// Where it lies. Without one, it is on the host.
  std::optional<std::size_t> device;
  /// It outlasts the run, so whatever is computed from such alone may be kept.
  bool is_stored = false;
  /// It came with the request, and a batch would join it with others along its first axis.
  bool is_joined = false;
  /// Its elements, if they are at hand.
  std::optional<Tensor> host;
  /// Or else the caller's GPU memory, or the field of a stored object, that it is.
  const GpuTensor* gpu = nullptr;
  const Record* record = nullptr;
  std::size_t field = 0;

  [[nodiscard]] std::size_t bytes() const { return count_of(shape) * size_of(dtype); }
};

inline Feed stored_feed(const Record& record, std::size_t field, std::size_t device) {
  return {.dtype = record.fields[field].dtype,
          .shape = record.fields[field].shape,
          .device = device,
          .is_stored = true,
          .record = &record,
          .field = field};
}

/// The feeds that a slot consists of.
struct Given {
  enum class Form : std::uint8_t {
    dense,   ///< One feed; or one for each shard of a table, to be joined.
    sparse,  ///< Offsets, columns and values.
    whole,   ///< None: a tuple or sparse tensor that is only passed on to an output.
  };
  Form form = Form::dense;
  std::size_t first = 0;
  std::size_t count = 1;
  Shape sparse_shape;
};

/// A call of `known`: the step, and how many such calls it had made before.
using Question = std::pair<std::int32_t, std::int32_t>;

struct TableFacts {
  std::int64_t dim;
  Metric metric;
  std::vector<std::size_t> devices;
};

/// All that a plan depends on, besides its program and the options.
struct Situation {
  std::shared_ptr<const std::vector<Feed>> weights;
  std::vector<Feed> others;
  /// The imports, and the values that were computed before a break.
  std::map<SlotId, Given> given;
  std::map<Question, Tensor> answers;
  std::map<std::string, TableFacts> tables;

  [[nodiscard]] std::size_t feeds() const { return weights->size() + others.size(); }
  [[nodiscard]] const Feed& feed(std::size_t index) const {
    return index < weights->size() ? (*weights)[index] : others[index - weights->size()];
  }
};

/// Lowering has met a value that it must know, and that depends on data.
struct Break {
  Question question;
  /// The slots that are computed on the way to the answer and needed again afterwards.
  std::vector<SlotId> carried;
  /// Those that were carried over an earlier break and are still needed.
  std::vector<SlotId> kept;
};

struct Lowering {
  /// Its outputs are the program's, but for those that are `whole`. At a break they are the answer
  /// and then what is carried.
  Ir ir;
  /// The feeds whose elements it depends on, in the order in which they were read.
  std::vector<std::size_t> folded;
  std::optional<Break> broken;
};

/// See `Builder::may_break_for_speed`.
Lowering lower(const Program& program, const Situation& situation,
               bool may_break_for_speed = false);

}  // namespace roost::graph
