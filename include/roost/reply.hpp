// What a node answers, and the values that requests share with replies.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "roost/error.hpp"
#include "roost/metric.hpp"
#include "roost/tensor.hpp"

namespace roost {

enum class Place : std::uint8_t {
  cached,  ///< On a device.
  device,  ///< On a device, until it is deleted.
  host,    ///< In the node's host memory.
};

std::string_view to_string(Place place);
Place parse_place(std::string_view name);

struct ColumnSpec {
  std::string name;
  DType dtype = DType::int64;

  bool operator==(const ColumnSpec&) const = default;
};

struct TableSpec {
  std::int64_t dim = 0;
  Metric metric = Metric::l2;
  std::vector<ColumnSpec> columns;
  DType dtype = DType::float32;  ///< Of the vectors: float32 or float16.
  std::int64_t shards = 1;
};

using Strings = std::vector<std::string>;

/// One value for each row or hit. In a write, a single value stands for every row if it is a
/// tensor of shape [] or a list of one string.
struct Column {
  std::string name;
  std::variant<Tensor, Strings> values;
};

/// The column of that name. Throws `not_found`.
const Column& find_column(const std::vector<Column>& columns, std::string_view name);

/// The reply that says only "done".
struct Done {};

struct Version {
  std::uint64_t version = 0;
};

/// Rows written or deleted.
struct Count {
  std::int64_t count = 0;
};

struct Names {
  Strings names;
};

/// A tensor, or a table, whose `shape` is [rows, dim] and whose `dtype` is that of its vectors.
struct ObjectInfo {
  std::string name;
  DType dtype = DType::float32;
  Shape shape;
  std::uint64_t bytes = 0;  ///< Memory that it takes where it lies.
  Place place = Place::cached;
  Strings devices;  ///< One for each shard.
  std::uint64_t version = 0;
  std::optional<TableSpec> table;
};

struct DeviceStats {
  std::string name;
  std::string description;
  std::uint64_t budget_bytes = 0;
  std::uint64_t used_bytes = 0;
  std::uint64_t reserved_bytes = 0;  ///< Taken from the driver: used, or kept for reuse.
  std::uint64_t driver_allocations = 0;
  std::uint64_t bytes_in = 0;
  std::uint64_t bytes_out = 0;
};

struct Stats {
  std::uint64_t requests = 0;
  std::uint64_t batches = 0;  ///< Executions on a device.
  std::vector<DeviceStats> devices;
};

struct Rows {
  Tensor ids;      ///< int64 [rows]
  Tensor vectors;  ///< [rows, dim], of the table's type
  std::vector<Column> columns;

  const Column& operator[](std::string_view name) const { return find_column(columns, name); }
};

/// The hits of all queries end to end, best first. Query `q` has those from `offsets[q]` up to
/// `offsets[q + 1]`.
struct Hits {
  Tensor offsets;        ///< int64 [queries + 1]
  Tensor all_ids;        ///< int64 [hits]
  Tensor all_distances;  ///< float32 [hits]
  std::vector<Column> columns;

  [[nodiscard]] std::size_t size() const { return offsets.size() - 1; }
  [[nodiscard]] std::span<const std::int64_t> ids(std::size_t query) const;
  [[nodiscard]] std::span<const float> distances(std::size_t query) const;
  const Column& operator[](std::string_view name) const { return find_column(columns, name); }
};

struct DistanceMatrix {
  Tensor ids;     ///< int64 [rows]
  Tensor matrix;  ///< float32 [queries, rows]
};

using Reply = std::variant<Done, Error, Version, Count, Names, Tensor, ObjectInfo, Stats, Rows,
                           Hits, DistanceMatrix>;

}  // namespace roost
