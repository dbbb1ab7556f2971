// Finds the rows in which two copies of a table's shard differ, without moving the rows.
#pragma once

#include "cluster/parts.hpp"

namespace roost::cluster {

using Ids = std::vector<std::int64_t>;

struct Digest {
  Tensor ids = Tensor(DType::int64, {0});  ///< In order.
  Tensor hashes = Tensor(DType::uint64, {0});
};

/// The rows that are worth reading or sending at once.
std::size_t rows_per_chunk(const TableSpec& spec);

/// Of a piece in this node's engine, in order.
Later<Tensor> ids_of(Parts& parts, const std::string& local, const TableSpec& spec);
/// Those of the rows that it has.
Later<Rows> rows_with(Parts& parts, const std::string& local, std::span<const std::int64_t> ids);
/// A row that is written meanwhile is in it as it was at some time, or not at all.
Later<Digest> digest_of(Parts& parts, const std::string& local, const TableSpec& spec);

/// In order, the ids that only one has, or that have different hashes.
Ids differences(const Digest& one, const Digest& other);

}  // namespace roost::cluster
