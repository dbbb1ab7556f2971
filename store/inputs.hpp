// Checks the ids, vectors and columns of a request, and brings them into a table's own types.
#pragma once

#include "store/record.hpp"
#include "store/schema.hpp"

namespace roost {

/// int64 [ids].
Tensor checked_ids(const Tensor& ids);

/// float32 [queries, dim].
Tensor checked_queries(const TableSpec& spec, const Tensor& queries);

/// Whether a write succeeds, and what the log says of it, whatever rows there are.
bool is_blind(const TableSpec& spec, const Request& write);

/// Checks a write and keeps the rows that fall to `shard`, and of each id only the last.
WriteRows checked_rows(const TableSpec& spec, std::uint32_t shard, const Tensor& ids,
                       const Tensor* vectors, const std::vector<Column>& columns);

/// Throws `exhausted` if a reply of `count` items of `item_bytes` would be past the limit.
void check_reply_size(std::size_t count, std::size_t item_bytes);

}  // namespace roost
