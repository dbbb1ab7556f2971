// What is known of an object apart from its data, and the changes that the log keeps.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "roost/request.hpp"

namespace roost {

struct FieldSpec {
  std::string name;
  DType dtype;
  Shape shape;

  [[nodiscard]] std::size_t bytes() const { return byte_size(dtype, shape); }
};

/// All of a stored graph but its weights, which are the fields of its record.
struct StoredGraph {
  GraphSpec spec;
  GraphSettings settings;
  /// The names that it reads, searches or calls.
  Strings uses;
  /// In order, the sparse inputs whose last extent no result depends on.
  Strings ragged;
};

struct Record {
  using Clock = std::chrono::system_clock;

  std::string name;
  /// No other object of the node has had it, so it also names the data in memory and on disk.
  std::uint64_t version = 0;
  ObjectKind kind = ObjectKind::tensor;
  /// A tensor has one, without a name. A sparse one has "indices" and "values".
  std::vector<FieldSpec> fields;
  TableSpec table;
  std::shared_ptr<const StoredGraph> graph;
  RingSpec ring;
  Shape dense_shape;  ///< Of a sparse tensor.
  Place place = Place::device;
  bool durable = false;
  std::optional<Clock::time_point> expires;
  /// The device of each shard, and whether the writer chose it.
  Strings devices;
  bool device_was_named = false;
  struct FieldIndex;
  std::shared_ptr<const FieldIndex> field_index;

  [[nodiscard]] bool has_expired() const { return expires && *expires <= Clock::now(); }
  [[nodiscard]] std::size_t field_bytes() const;
  /// In a time that does not grow with the fields, once `index_fields` has been called.
  [[nodiscard]] std::optional<std::size_t> find_field(std::string_view name) const;
  void index_fields();
};

using SharedRecord = std::shared_ptr<const Record>;
using AnyTensor = std::variant<Tensor, GpuTensor>;

/// The kind of object that a value is stored as.
ObjectKind kind_of(const Value& value);

/// The record that a put asks for, but for its version, place, device and durability. Throws
/// `invalid`.
Record record_for(const Put& put);

/// The tensors of a value, in the order of its record's fields.
std::vector<AnyTensor> tensors_of(const Value& value);

/// The tensor itself, or a copy from the GPU.
Tensor on_host(const AnyTensor& tensor);

/// The rows of a write, in the table's own types.
struct WriteRows {
  Tensor ids;
  std::optional<Tensor> vectors;
  /// Each has a value for every row, or one for all.
  std::vector<Column> columns;
};

/// A name comes to stand for an object.
struct Binding {
  SharedRecord record;
  /// Empty for a table, and for data that has gone to disk ahead of its record.
  std::vector<AnyTensor> data;
};

/// An object goes, with all its data.
struct Removal {
  SharedRecord record;
};

/// It holds ids, not conditions, and all columns or none, so replaying it needs no other state.
struct RowChange {
  std::uint64_t table_version = 0;
  std::uint32_t shard = 0;
  /// In the order of the table's columns.
  WriteRows written;
  std::vector<std::int64_t> deleted;
  /// What the deleted rows took on disk, roughly.
  std::size_t deleted_bytes = 0;
};

/// All that was ever appended to a ring is one string of bytes, which the disk keeps in pages.
struct RingChange {
  std::uint64_t ring_version = 0;
  /// They replace the pages from `first_page` on. Only the last may be partly filled.
  Tensor bytes;
  std::uint64_t first_page = 0;
  /// The pages from the first of these up to the second hold no row any more.
  std::pair<std::uint64_t, std::uint64_t> dropped;
};

using Change = std::variant<Binding, Removal, RowChange, RingChange>;

}  // namespace roost
