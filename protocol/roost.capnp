# Roost's wire protocol. The comments in this file are its specification.
#
# Connect with two-party Cap'n Proto RPC; the bootstrap capability is a `Roost`.
#
# ATOMICITY  A write is all or nothing, and a request sees one version of each object from start to
# end. For a table of several shards both hold per shard.
#
# ORDER  Any number of calls may be in flight. Those sent on one connection for one name take effect
# in the order sent, though answers may come in any order. Cancelling a call, or closing the
# connection, does not stop a request that has arrived.
#
# ERRORS  A failed call raises an RPC exception whose reason is "KIND: MESSAGE" (Cap'n Proto's C++
# and Python libraries put "remote exception: " before it). The message is for people. The kinds:
#
#   invalid      fix the request                   overloaded   retry later
#   not_found    no such name or id                timeout      the deadline passed
#   conflict     another kind or version is there  unavailable  the node or device is gone
#   unsupported  this node cannot do it            denied       the caller may not do this
#   exhausted    free memory or ask for less       internal     a fault in Roost
#
# The exception's type is `overloaded` for overloaded, `unimplemented` for unsupported, and
# otherwise `failed`. Treat a lost connection as unavailable.
#
# RETRIES  After timeout or unavailable a write may or may not have happened; after any other kind
# it has not. A read is always safe to repeat, and so is a `put` with `ifVersion`.
#
# LIMITS  A message has at most 64 MiB and 512 segments. One that has more, or is not Cap'n Proto,
# ends the connection. Larger values travel in chunks: see `Uploads` and `Download`. A list of
# structs has at most 65,536 elements. A name is 1 to 1,024 bytes of UTF-8 without control
# characters. The limits on tensors, tables and searches are in roost/limits.hpp. The server stops
# reading from a client that does not read its answers. Uploads, downloads and large unread answers
# share one budget of the server's memory, by default half of its host's: a transfer larger than
# that is exhausted, and one that others leave no room for is overloaded.

@0xf3071dfc08a57f48;

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("roost::wire");

interface Uploads {
  # Bytes sent ahead of the request that names them. An upload belongs to its connection and ends
  # with it. A connection has at most 1,024 at a time.

  upload @0 (id :UInt64, size :UInt64, offset :UInt64, data :Data) -> ();
  # Sends the next chunk of `size` bytes in all. The client picks an `id` that it is not using.
  # Chunks come in order from offset 0; neither they nor the request need wait for earlier answers.
  # The first reserves `size` in the server's budget. A chunk that fails ends its upload.

  discard @1 (id :UInt64) -> ();
  # Ends an upload, if it exists. A request that succeeds has used up the uploads that it names;
  # after one that fails, discard them.
}

interface Roost extends(Uploads) {
  # Methods, parameters, fields and enumerants are in the order of their C++ twins in
  # roost/request.hpp and roost/reply.hpp, onto which they are mapped by position.

  put @0 (name :Text, tensor :Tensor, options :PutOptions) -> (version :UInt64);
  # Stores a tensor, or replaces one.

  get @1 (name :Text) -> Tensor;

  info @2 (name :Text) -> ObjectInfo;

  list @3 (prefix :Text) -> (names :Strings);
  # The names that start with `prefix`, in order.

  delete @4 (name :Text) -> ();
  # Deletes a tensor or a whole table.

  stats @5 () -> Stats;

  createTable @6 (name :Text, spec :TableSpec, existOk :Bool) -> ();
  # A name that is taken is a conflict, unless `existOk` and it holds a table of this very `spec`.

  upsert @7 (name :Text, ids :Tensor, vectors :Tensor, columns :List(Column)) -> (count :Int64);
  # Inserts or replaces rows. Here and below, ids are a list of any integer type, and vectors and
  # queries are [rows, dim], or [dim] for one, of any numeric type. They must be finite, and under
  # `cosine` not zero. Of a repeated id the last wins. A column that is left out keeps its value in
  # an existing row and is invalid for a new one.

  update @8 (name :Text, ids :Tensor, columns :List(Column)) -> (count :Int64);
  # Changes columns of existing rows. An id that the table lacks is not_found.

  getRows @9 (name :Text, ids :Tensor) -> Rows;
  # An id that the table lacks is not_found.

  deleteRows @10 (name :Text, rows :Selection) -> (count :Int64);
  # `rows` must have ids, a condition or both.

  search @11 (name :Text, queries :Tensor, options :SearchOptions) -> Hits;
  # The exact nearest rows to each query. Ties go to the smaller id.

  distances @12 (name :Text, queries :Tensor, rows :Selection) -> DistanceMatrix;
  # From each query to each selected row: in the order of the ids if those are given, else by id.
}

# Large values ------------------------------------------------------------------------------------

struct Download {
  # Bytes that an answer leaves on the server until `chunks` is released. Later writes do not change
  # them. An answer holds its first 4 MiB of tensors and strings itself, so a value is a download
  # only if it would pass that mark.

  size @0 :UInt64;
  chunks @1 :Chunks;
}

interface Chunks {
  read @0 (offset :UInt64, size :UInt64) -> (data :Data);
  # At most 16 MiB, cut short at the end of the download. Reads may be in flight together.
}

struct Tensor {
  # A dense array. Its bytes are its elements in row-major order, little-endian, without padding,
  # and must be exactly as many as `dtype` and `shape` call for.

  dtype @0 :DType = float32;
  shape @1 :List(Int64);  # Empty for a single value.
  union {
    data @2 :Data;
    upload @3 :UInt64;      # In requests only: the id of a finished upload.
    download @4 :Download;  # In answers only.
  }
}

struct Strings {
  # A list of UTF-8 strings. In an upload or a download, each is its length in bytes as a
  # little-endian UInt32, followed by those bytes.

  union {
    values @0 :List(Text);
    upload @1 :UInt64;
    download @2 :Download;
  }
}

# Tensors -----------------------------------------------------------------------------------------

enum DType {
  bool @0;  # One byte.
  int8 @1;
  int16 @2;
  int32 @3;
  int64 @4;
  uint8 @5;
  uint16 @6;
  uint32 @7;
  uint64 @8;
  float16 @9;
  bfloat16 @10;
  float32 @11;
  float64 @12;
  string @13;  # For table columns only.
}

enum Place {
  cached @0;  # On a device.
  device @1;  # On a device, until it is deleted.
  host @2;    # In the node's host memory.
}

struct PutOptions {
  place @0 :Place;
  device @1 :Text;  # If null, the device that holds the name, else the one with most free memory.
  ifVersion :union {
    any @2 :Void;
    equals @3 :UInt64;  # Any other version is a conflict; 0 means that the name is free.
  }
}

struct ObjectInfo {
  # A tensor, or a table, whose `shape` is [rows, dim] and whose `dtype` is that of its vectors.

  name @0 :Text;
  dtype @1 :DType;
  shape @2 :List(Int64);
  bytes @3 :UInt64;  # Memory that it takes where it lies.
  place @4 :Place;
  devices @5 :List(Text);  # One for each shard.
  version @6 :UInt64;
  table @7 :TableSpec;  # Null for a tensor.
}

struct Stats {
  requests @0 :UInt64;
  batches @1 :UInt64;  # Executions on a device.
  devices @2 :List(DeviceStats);
}

struct DeviceStats {
  name @0 :Text;
  description @1 :Text;
  budgetBytes @2 :UInt64;
  usedBytes @3 :UInt64;
  reservedBytes @4 :UInt64;  # Taken from the driver: used, or kept for reuse.
  driverAllocations @5 :UInt64;
  bytesIn @6 :UInt64;
  bytesOut @7 :UInt64;
}

# Tables ------------------------------------------------------------------------------------------

enum Metric {
  l2 @0;      # Euclidean distance.
  cosine @1;  # One minus the cosine.
  dot @2;     # The inner product; largest first.
}

struct TableSpec {
  dim @0 :Int64;
  metric @1 :Metric;
  columns @2 :List(ColumnSpec);
  dtype @3 :DType = float32;  # Of the vectors: float32 or float16.
  shards @4 :Int64 = 1;
}

struct ColumnSpec {
  name @0 :Text;
  dtype @1 :DType = int64;
}

struct Column {
  # One value for each row or hit. In a write, a single value stands for every row if it is a tensor
  # of shape [] or a list of one string.

  name @0 :Text;
  values :union {
    tensor @1 :Tensor;
    strings @2 :Strings;
  }
}

struct Condition {
  terms @0 :List(Term);  # In postfix order, leaving one result: `a < 1, b > 2, both`.
}

struct Term {
  # A comparison of a column, or "id", with `value`; or a connective, which uses neither.

  op @0 :Operator = equal;
  column @1 :Text;
  value :union {
    bool @2 :Bool;
    int @3 :Int64;
    uint @4 :UInt64;
    float @5 :Float64;
    text @6 :Text;
  }
}

enum Operator {
  less @0;
  lessEqual @1;
  greater @2;
  greaterEqual @3;
  equal @4;
  notEqual @5;
  both @6;    # And, of the last two results.
  either @7;  # Or, of the last two results.
  negate @8;  # Not, of the last result.
}

struct Selection {
  # The rows that have one of `ids` and meet `where`. A null field does not restrict; an empty list
  # of ids selects no rows. Ids that the table lacks are skipped.

  ids @0 :Tensor;
  where @1 :Condition;
}

struct SearchOptions {
  k @0 :Int64 = 10;
  ids @1 :Tensor;  # This and `where` are as in `Selection`.
  where @2 :Condition;
  radius :union {
    any @3 :Void;
    within @4 :Float64;  # Keep hits at this distance or nearer; for `dot`, this product or more.
  }
  columns @5 :List(Text);  # To return with each hit.
}

struct Rows {
  ids @0 :Tensor;      # int64 [rows]
  vectors @1 :Tensor;  # [rows, dim], of the table's type
  columns @2 :List(Column);
}

struct Hits {
  # The hits of all queries end to end, best first. Query q has those from offsets[q] up to
  # offsets[q + 1].

  offsets @0 :Tensor;    # int64 [queries + 1]
  ids @1 :Tensor;        # int64 [hits]
  distances @2 :Tensor;  # float32 [hits]
  columns @3 :List(Column);
}

struct DistanceMatrix {
  ids @0 :Tensor;     # int64 [rows]
  matrix @1 :Tensor;  # float32 [queries, rows]
}
