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
#include "roost/limits.hpp"
#include "roost/reply.hpp"

namespace roost {

struct PutOptions {
  Place place = Place::cached;
  /// By default the device that holds the name, else the one with most free memory. In a cluster
  /// it is "NODE/DEVICE", a node's name, or a device of the node that is asked.
  std::optional<std::string> device;
  /// Write only if this is the current version; 0 means only if the name is free.
  std::optional<std::uint64_t> if_version;
  /// The object is deleted after this long, whether or not the node runs meanwhile.
  std::optional<double> ttl_seconds;
  /// If not, the name is free after a restart.
  bool durable = true;
  /// Splits a dense tensor by rows, over devices and nodes.
  std::int64_t shards = 1;
  /// Copies, each on a node of its own. By default two in a cluster; a lone node has only one.
  std::optional<std::int64_t> replicas;
};

/// Indices along the first axis, with the meaning of a Python slice.
struct Slice {
  std::optional<std::int64_t> start;
  std::optional<std::int64_t> stop;
  std::int64_t step = 1;
};

struct GetOptions {
  /// One field of a tuple, as a tensor.
  std::optional<std::string> field;
  /// Of a tensor or of one field.
  std::optional<Slice> rows;
  /// Answer with `GpuTensor`s on the caller's CUDA device of this number.
  std::optional<std::int64_t> gpu;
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
  Value value;
  PutOptions options;
};

struct Get {
  using Result = Fetched;
  std::string name;
  GetOptions options;
};

/// Answers once the name holds an object of a version above `newer_than`, or at the deadline.
struct Wait {
  using Result = Version;
  std::string name;
  std::uint64_t newer_than = 0;
};

/// Reads a snapshot of the node piece by piece, as `Client::backup` does.
struct ReadBackup {
  using Result = BackupPiece;
  /// From the piece before; 0 begins a new backup.
  std::uint64_t backup = 0;
  /// Ends the backup instead of reading on.
  bool abandon = false;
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

/// Deletes an object of any kind.
struct Delete {
  using Result = Done;
  std::string name;
  std::optional<std::uint64_t> if_version;
};

struct GetStats {
  using Result = Stats;
};

struct CreateTable {
  using Result = Done;
  std::string name;
  TableSpec spec;
  bool exist_ok = false;
  /// Of each shard, as in `PutOptions`.
  std::optional<std::int64_t> replicas;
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
  /// An id that the table lacks is left out, instead of being `not_found`.
  bool skip_missing = false;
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

/// A stored object, or one field of a tuple or column of a table, as the input of a run.
struct Key {
  std::string name;
  std::optional<std::string> field;
};

struct Argument {
  std::string name;
  std::variant<Tensor, GpuTensor, Tuple, Sparse, Key> value;
  /// A tensor must have the type that the graph declares, unless its numbers were written without
  /// one, as in a Python list. Then it is converted, as by `Tensor::as`.
  bool is_untyped = false;
};

using Arguments = std::vector<Argument>;

/// Inputs that a graph is compiled for, and run on, before it takes its name.
struct Example {
  Arguments inputs;
};

/// An ONNX file's bytes, as uint8, with all of its weights inside.
struct OnnxModel {
  Tensor bytes;
};

struct GraphOptions {
  GraphSettings settings;
  /// Inputs that the graph declares dense, and that will be given as `Sparse`.
  Strings sparse;
  std::vector<Example> warm;
  /// For its weights, as in `PutOptions`.
  Place place = Place::cached;
  std::optional<std::string> device;
  std::optional<std::uint64_t> if_version;
  bool durable = true;
  std::optional<std::int64_t> replicas;
};

struct PutGraph {
  using Result = Version;
  std::string name;
  std::variant<GraphSpec, OnnxModel> graph;
  GraphOptions options;
};

/// Stores an output under a name, instead of returning it.
struct Persist {
  std::string output;
  std::string name;
};

struct RunOptions {
  std::vector<Persist> persist;
  /// Of what is persisted.
  Place place = Place::cached;
  bool durable = true;
  /// Of the runs that wait, those with a greater one go first.
  std::int64_t priority = 0;
  /// For the work that no stored data ties to a device.
  std::optional<std::string> device;
  /// Without, every primitive is a kernel of its own: slow, and a reference for the passes.
  bool optimize = true;
};

/// A stored graph's name, or a graph.
using GraphRef = std::variant<std::string, GraphSpec>;

/// Sees one version of every name that it uses, and every write that its source submitted before.
struct Run {
  using Result = Outputs;
  GraphRef graph;
  Arguments inputs;
  RunOptions options;
};

/// Describes what `run` would do, and persists nothing.
struct Explain {
  using Result = Explanation;
  Run run;
  /// Also runs it, and times each step.
  bool profile = false;
};

struct RingOptions {
  /// By default the one with most free memory.
  std::optional<std::string> device;
  /// A ring of the same `RingSpec` will do, wherever it lies.
  bool exist_ok = false;
  /// As in `PutOptions`.
  std::optional<std::int64_t> replicas;
};

/// Takes the memory for all of its rows at once. `Get` reads them, oldest first.
struct CreateRing {
  using Result = Done;
  std::string name;
  RingSpec spec;
  RingOptions options;
};

/// `rows` is [count, row shape...], or one row, of any numeric type.
struct Append {
  using Result = Count;
  std::string name;
  Tensor rows;
};

struct StreamOptions {
  /// It is closed after this long without a push.
  double idle_seconds = Limits::stream_idle.count();
  /// As in `RunOptions`.
  std::optional<std::string> device;
};

/// Begins a run over a signal that comes in chunks along `axis` of the graph's inputs. The graph
/// and the names that it uses are bound now.
struct OpenStream {
  using Result = StreamId;
  GraphRef graph;
  std::int64_t axis = 0;
  StreamOptions options;
};

/// Gives the next chunk, and gets the outputs that it completes. A failure changes nothing.
struct PushStream {
  using Result = Outputs;
  std::uint64_t stream = 0;
  /// The number of pushes that have succeeded. The latest may be sent again, and is answered again.
  std::uint64_t sequence = 0;
  Arguments inputs;
  /// Ends the signal instead, and gets the rest of the outputs. It takes no inputs.
  bool flush = false;
};

/// Succeeds too if the stream has gone.
struct CloseStream {
  using Result = Done;
  std::uint64_t stream = 0;
};

/// The members of the node's cluster, as it knows them now. A lone node has none.
struct GetNodes {
  using Result = Nodes;
};

enum class NodeAction : std::uint8_t {
  drain,   ///< Its copies move to other nodes, and it is given no more.
  resume,  ///< Ends that.
  forget,  ///< A node that is down will not come back. What only it held is lost.
};

/// Answers once the order is on record. `GetNodes` shows how it goes on.
struct ManageNode {
  using Result = Done;
  std::string node;
  NodeAction action = NodeAction::drain;
};

using Request =
    std::variant<Put, Get, Info, List, Delete, GetStats, CreateTable, Upsert, Update, GetRows,
                 DeleteRows, Search, Distances, Wait, ReadBackup, PutGraph, Run, Explain,
                 CreateRing, Append, OpenStream, PushStream, CloseStream, GetNodes, ManageNode>;

}  // namespace roost
