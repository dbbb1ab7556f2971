// A graph with its calls inlined and its tuples split: a flat list of steps over numbered slots.
#pragma once

#include "graph/draft.hpp"
#include "graph/execution.hpp"
#include "graph/hasher.hpp"
#include "graph/shards.hpp"

namespace roost::graph {

using SlotId = std::int32_t;
inline constexpr SlotId no_slot_id = -1;

/// A value that each run looks up anew.
struct Import {
  enum class Kind : std::uint8_t {
    input,     ///< The graph's input at `place`.
    key,       ///< The stored object `name`.
    constant,  ///< The constant at `place` of a graph that came with its run.
  };
  Kind kind = Kind::input;
  std::size_t place = 0;
  std::string name;
  std::optional<std::string> field;
  /// One shard of a split tensor, instead of all.
  std::optional<std::size_t> shard;
  /// The step that names it, for errors, or -1.
  std::int32_t origin = -1;
  SlotId slot = no_slot_id;
  /// Whether an operator reads it. If not, it is only an output, and need not be a dense tensor.
  bool is_read = false;
};

/// A field of a stored graph. It cannot change while the program is in use.
struct Weight {
  const Record* record;
  std::size_t field;
};

struct Program {
  struct Step {
    const Node* node;
    const StoredGraph* graph;
    /// The call that it was inlined by; see `scopes`.
    std::int32_t scope = 0;
    std::vector<SlotId> inputs;
    std::vector<SlotId> outputs;
    /// If set, the step only checks that its input suits this port of a called graph.
    const Port* port = nullptr;
  };

  struct Slot {
    enum class Kind : std::uint8_t { step, import, weight, literal };
    Kind kind;
    std::int32_t index;
  };

  Hash key;
  /// The root first. They own the nodes.
  std::vector<SharedRecord> graphs;
  /// And these, for the graphs that read split tensors.
  std::vector<std::shared_ptr<const StoredGraph>> expanded;
  /// Of those that are stored.
  std::vector<std::uint64_t> versions;
  /// The graph that each call called; empty for the root.
  Strings scopes;
  std::vector<Step> steps;
  std::vector<Slot> slots;
  /// Only those that an output needs.
  std::vector<Import> imports;
  std::vector<Weight> weights;
  std::vector<Tensor> literals;
  std::vector<SlotId> outputs;
  /// By their places, outputs that a GPU gives as `GpuTensor`s if they have more than these bytes.
  std::map<std::size_t, std::size_t> stays_on_gpu;
  /// The steps that an output needs and that search.
  std::vector<std::int32_t> searches;
  /// Whether a graph came with a ShardRoute, whose two forms it could tell apart. Otherwise a proof
  /// about the form without a break holds for the other too.
  bool shows_routes = false;

  [[nodiscard]] const GraphSpec& spec() const { return graphs[0]->graph->spec; }
  /// For messages, as in `node "norm" (ReduceL2) of "encoder"`.
  [[nodiscard]] std::string describe(std::int32_t step) const;
  /// Throws the exception that is being handled again, as a failure of that step.
  [[noreturn]] void blame(std::int32_t step) const;
};

/// One that was made elsewhere, as a stage of a run in a cluster is.
struct OwnProgram {
  Hash key;
  std::function<Program(const Bindings&)> make;
};

/// Why a run fails.
Error failure(const Program& program, const Site& site, const kernel::Fault& fault);

/// A graph that came with its run, in the form of a stored one. Its weights stay in the request.
struct Unstored {
  SharedRecord record;
  /// For each field, its place among the request's constants.
  std::vector<std::size_t> places;
};

/// Whether a constant is kept on devices. The rest stay in the description, and are folded.
bool is_weight(const Tensor& constant);

/// The same for graphs that differ only in the values of their weights.
Hash fingerprint(const GraphSpec& spec);

Unstored describe_unstored(const GraphSpec& spec);

/// The inputs of a run that are split tensors.
KeyedInputs split_inputs(const Run& run, const Bindings& bindings);

/// passes/inline_calls.cpp. `root.places` is empty for a stored graph. Each graph has its shards
/// expanded on the way.
Program inline_calls(const Unstored& root, bool is_stored, const Bindings& bindings,
                     const KeyedInputs& split = {});

/// passes/split_tuples.cpp. Each Field becomes an import of just that field, and only the imports
/// that the outputs need are left.
void split_tuples(Program& program);

}  // namespace roost::graph
