// Every bound on outside input. A request past one is refused before any work is done.
// docs/limits.md says what happens past each.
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
  static constexpr std::int64_t tensor_shards = 256;
  static constexpr std::int64_t shard_rows = 2'000'000'000;
  /// One value of a string column.
  static constexpr std::size_t string_bytes = std::size_t{1} << 20;
  /// Comparisons and connectives in one condition.
  static constexpr std::size_t condition_terms = 65'536;
  /// Operands that a condition keeps pending. Those built with `&`, `|` and `~` stay far below.
  static constexpr std::size_t condition_depth = 64;
  /// Hits for one query, after `k` is cut to the rows that are searched.
  static constexpr std::int64_t search_k = 262'144;
  /// The reply to one `search`, `distances` or `get` of rows.
  static constexpr std::size_t reply_bytes = std::size_t{16} << 30;
  /// Nodes of one graph, and likewise its inputs, constants and outputs.
  static constexpr std::size_t graph_nodes = 65'536;
  /// Nodes of a graph with all those that it calls, and how deep those calls nest.
  static constexpr std::size_t program_nodes = 262'144;
  static constexpr std::size_t call_depth = 64;
  /// Primitives that the operators of one run lower to.
  static constexpr std::size_t plan_primitives = 2'000'000;
  /// A computed value that decides a shape or an attribute.
  static constexpr std::size_t known_bytes = std::size_t{1} << 20;
  /// Requests that a node has accepted and not answered.
  static constexpr std::size_t pending_requests = 16'384;
  /// Of those, calls of `wait`.
  static constexpr std::size_t pending_waits = 4096;
  /// Backups being read at once, and how long one lasts without being read.
  static constexpr std::size_t open_backups = 4;
  static constexpr std::chrono::seconds backup_idle{60};
  /// Streams that are open at once; how long one lasts without a push, by default and at most.
  static constexpr std::size_t open_streams = 1024;
  static constexpr std::chrono::seconds stream_idle{600};
  static constexpr std::chrono::hours longest_stream_idle{24};
  /// The length of one push along its stream's axis.
  static constexpr std::int64_t push_length = std::int64_t{1} << 31;
  /// The deadline of a call that names none, and the longest timeout or ttl.
  static constexpr std::chrono::seconds default_timeout{600};
  static constexpr std::chrono::hours longest_time{24 * 365 * 100};

  // Between processes.

  static constexpr std::size_t message_bytes = std::size_t{64} << 20;
  static constexpr std::size_t message_segments = 512;
  /// A list of empty structs takes no room in a message, and much once it is decoded.
  static constexpr std::size_t struct_list = tuple_fields;
  /// In all the lists of one message, since they nest.
  static constexpr std::size_t message_structs = 16 * struct_list;
  /// Tensors and strings that Roost puts in one message; the rest travel in chunks.
  static constexpr std::size_t inline_bytes = std::size_t{4} << 20;
  /// One chunk of a download.
  static constexpr std::size_t read_bytes = std::size_t{16} << 20;
  /// Uploads that one connection has begun and not used.
  static constexpr std::size_t uploads = tuple_fields;
  /// How long a connection's uploads and downloads last while none of them moves.
  static constexpr std::chrono::seconds transfer_idle{60};
  /// Clients that a server has admitted.
  static constexpr std::size_t connections = 1024;
  /// File descriptors that a server keeps from clients, for the data folder and its own use.
  static constexpr std::size_t reserved_descriptors = 384;
  static constexpr std::size_t token_least_bytes = 16;
  static constexpr std::size_t token_bytes = 1024;
  /// Connections that have not logged in, all that each may send, and how long it has.
  static constexpr std::size_t strangers = 128;
  static constexpr std::size_t stranger_bytes = 8192;
  static constexpr std::chrono::seconds login_time{5};
  /// For a client to find a node over TCP, connect and log in.
  static constexpr std::chrono::seconds connect_time{10};
  /// How long past a deadline a client waits for the node's own answer.
  static constexpr std::chrono::milliseconds deadline_grace{200};
  /// For a server that is stopping to finish the work in hand.
  static constexpr std::chrono::seconds shutdown_time{20};

  // In a cluster.

  static constexpr std::size_t cluster_nodes = 64;
  static constexpr std::size_t cluster_objects = 1'000'000;
  static constexpr std::int64_t replicas = 8;
  static constexpr std::size_t node_name_bytes = 63;
  /// Outputs that one run persists, which are one transaction of etcd's.
  static constexpr std::size_t cluster_persists = 100;
  /// How long a call waits for a primary to be replaced, or for etcd, before it is `unavailable`.
  static constexpr std::chrono::seconds failover_time{6};

  // Over HTTP.

  static constexpr std::size_t http_body_bytes = std::size_t{1} << 30;
  static constexpr std::size_t http_json_bytes = std::size_t{256} << 20;
};

}  // namespace roost
