// Everything that can be asked of a node. `Result` names the reply to each request.
//
// Ids are a list of any integer type. Vectors and queries are [rows, dim], or [dim] for one, of any
// numeric type.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "roost/condition.hpp"
#include "roost/reply.hpp"

namespace roost {

struct PutOptions {
  Place place = Place::cached;
  /// By default the device that holds the name, else the one with most free memory.
  std::optional<std::string> device;
  /// Write only if this is the current version; 0 means only if the name is free.
  std::optional<std::uint64_t> if_version;
};

/// The rows that have one of `ids` and meet `where`. What is left out does not restrict.
struct Selection {
  std::optional<Tensor> ids;
  std::optional<Condition> where;
};

struct SearchOptions {
  std::int64_t k = 10;
  std::optional<Tensor> ids;
  std::optional<Condition> where;
  /// Keep hits at this distance or nearer; for `dot`, with this product or more.
  std::optional<double> radius;
  /// Columns to return with each hit.
  Strings columns;
};

struct Put {
  using Result = Version;
  std::string name;
  Tensor tensor;
  PutOptions options;
};

struct Get {
  using Result = Tensor;
  std::string name;
};

struct Info {
  using Result = ObjectInfo;
  std::string name;
};

/// The names that start with `prefix`, in order.
struct List {
  using Result = Names;
  std::string prefix;
};

/// Deletes a tensor or a whole table.
struct Delete {
  using Result = Done;
  std::string name;
};

struct GetStats {
  using Result = Stats;
};

struct CreateTable {
  using Result = Done;
  std::string name;
  TableSpec spec;
  bool exist_ok = false;
};

/// Of a repeated id the last wins. A column that is left out keeps its value in an existing row
/// and is `invalid` for a new one.
struct Upsert {
  using Result = Count;
  std::string name;
  Tensor ids;
  Tensor vectors;
  std::vector<Column> columns;
};

/// Changes columns of existing rows.
struct Update {
  using Result = Count;
  std::string name;
  Tensor ids;
  std::vector<Column> columns;
};

struct GetRows {
  using Result = Rows;
  std::string name;
  Tensor ids;
};

/// Needs ids, a condition or both.
struct DeleteRows {
  using Result = Count;
  std::string name;
  Selection rows;
};

struct Search {
  using Result = Hits;
  std::string name;
  Tensor queries;
  SearchOptions options;
};

/// Rows come in the order of `ids` if those are given, else by id.
struct Distances {
  using Result = DistanceMatrix;
  std::string name;
  Tensor queries;
  Selection rows;
};

using Request = std::variant<Put, Get, Info, List, Delete, GetStats, CreateTable, Upsert, Update,
                             GetRows, DeleteRows, Search, Distances>;

}  // namespace roost
