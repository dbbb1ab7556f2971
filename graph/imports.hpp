// Turns what a program imports into the feeds of one run.
#pragma once

#include "graph/workbench.hpp"

namespace roost::graph {

/// The input for each port. Throws `invalid`.
std::vector<const Argument*> match_arguments(const std::vector<Port>& ports,
                                             const Arguments& inputs);

/// Of "vector", "id" or a column. Throws if a graph cannot read it.
DType array_type(const Record& table, const std::string& name);

class Imports {
 public:
  /// Checks the inputs, and lists the feeds in the bench's situation. It reads no tensor.
  Imports(Runtime::Caches& caches, const Linked& linked, const Run& run, const Bindings& bindings,
          Workbench& bench);

  /// The reads of tables, rings and stored sparse tensors that must come before `finish`.
  std::vector<Task> take_fetches() { return std::move(fetches_); }
  /// After them: the rows of each shard and each ring that was read.
  [[nodiscard]] std::vector<std::int64_t> fetched_rows() const;
  /// How many bytes `finish` will go through.
  [[nodiscard]] std::size_t effort() const;
  /// Converts inputs, and orders the entries of sparse ones. They get at least `rows` rows; further
  /// ones repeat the last, or are empty, so that they cannot fail a check.
  void finish(std::int64_t rows = 0);

  /// What a slot of form `whole` is.
  [[nodiscard]] Value take_whole(SlotId slot);

 private:
  struct TableRead {
    const Record* record;
    Strings names;
    std::vector<std::size_t> firsts;
  };

  void add(const Import& import, const Run& run);
  void add_argument(const Import& import, const Argument& argument);
  void add_stored(const Import& import, const std::string& name, std::optional<std::string> field);
  void add_feed(const Import& import, Feed feed);
  void add_shards(const Import& import, const Record& tensor);
  void add_ring(const Import& import, const Record& ring, std::size_t device);
  void add_sparse(const Import& import, const Feed& part);
  void add_stored_rows(const Import& import, const Record& record, std::size_t device);
  void add_table_reads();
  void finish_sparse(std::int64_t rows);
  void check_inputs() const;
  Feed& feed(std::size_t index);

  Runtime::Caches& caches_;
  const Program& program_;
  const Bindings& bindings_;
  Workbench& bench_;
  /// In the order of the graph's inputs.
  std::vector<const Argument*> arguments_;
  /// For each of them that is a tuple.
  std::map<std::size_t, std::map<std::string_view, const Field*>> fields_;
  std::vector<Task> fetches_;
  std::map<std::string, TableRead> tables_;
  /// The feed of each.
  std::map<const Record*, std::size_t> rings_;
  /// The request's sparse tensors, and values that are passed on whole.
  std::map<SlotId, Value> values_;
};

}  // namespace roost::graph
