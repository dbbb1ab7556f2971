// Every bound on outside input. A request past one is refused before any work is done.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace roost {

struct Limits {
  /// Names of objects and columns, in bytes of UTF-8.
  static constexpr std::size_t name_bytes = 1024;
  static constexpr std::size_t tensor_rank = 32;
  static constexpr std::size_t tuple_fields = 65'536;
  /// The widest vector whose int8 product cannot overflow 32 bits.
  static constexpr std::int64_t vector_width = 65'536;
  static constexpr std::size_t table_columns = 256;
  static constexpr std::int64_t table_shards = 256;
  static constexpr std::int64_t shard_rows = 2'000'000'000;
  /// One value of a string column.
  static constexpr std::size_t string_bytes = std::size_t{1} << 20;
  /// Comparisons and connectives in one condition.
  static constexpr std::size_t condition_terms = 8192;
  /// Operands that a condition keeps pending. Those built with `&`, `|` and `~` stay far below.
  static constexpr std::size_t condition_depth = 64;
  /// Hits for one query, after `k` is cut to the rows that are searched.
  static constexpr std::int64_t search_k = 262'144;
  /// The reply to one `search`, `distances` or `get` of rows.
  static constexpr std::size_t reply_bytes = std::size_t{16} << 30;
  /// Requests that a node has accepted and not answered.
  static constexpr std::size_t pending_requests = 16'384;
  /// Of those, calls of `wait`.
  static constexpr std::size_t pending_waits = 4096;
  /// Backups being read at once, and how long one lasts without being read.
  static constexpr std::size_t open_backups = 4;
  static constexpr std::chrono::seconds backup_idle{60};
  /// The deadline of a call that names none, and the longest timeout or ttl.
  static constexpr std::chrono::seconds default_timeout{600};
  static constexpr std::chrono::hours longest_time{24 * 365 * 100};
};

}  // namespace roost
