// What one device holds, and the execution of requests on it.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "store/derived_store.hpp"
#include "store/tensor_store.hpp"

namespace roost {

class Disk;
class RingBuffer;
class TableShard;

/// A write of rows that is logged, or spans shards, is prepared everywhere before it is committed.
/// `dump` reads all of an object or shard, whatever the request.
enum class Step : std::uint8_t { whole, prepare, commit, abort, dump };

/// A request, as put to one part of the object that it names.
struct ShardCall {
  std::shared_ptr<const Request> request;
  SharedRecord record;
  std::uint32_t shard = 0;
  Step step = Step::whole;
};

struct Answer {
  Reply reply;
  /// From `dump`, and from `prepare` on a durable table or ring, or of a delete.
  std::optional<Change> change;
};

/// The error, with the name of the object that it is about.
Error about(const Record& record, const Error& error);

/// Whether one scan can answer both.
bool can_share_scan(const ShardCall& first, const ShardCall& second);

/// Dense copies of some arrays of a shard's rows, all from one moment.
struct ShardArrays {
  std::int64_t rows = 0;
  std::vector<Held> arrays;
};

/// A dense copy of a ring's rows, oldest first.
struct RingRows {
  Shape shape;
  Held rows;
};

/// How often a table's shards on one device have been read by runs, and how often changed.
struct TableUses {
  std::uint64_t reads = 0;
  std::uint64_t writes = 0;
};

/// For one thread at a time. Its caller has checked that a request suits its object's kind.
class Store {
 public:
  Store(std::unique_ptr<Device> device, HostBudget& host);
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  ~Store();

  /// One call, or searches that can share a scan. A failure is a reply.
  std::vector<Answer> execute(std::span<const ShardCall> batch);

  /// What graphs are run in. Makes the device current, and trims its pool at the end.
  class Scope {
   public:
    explicit Scope(Store& store);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Store& store_;
    Device::Scope device_;
  };

  [[nodiscard]] Device& device() const { return *device_; }
  /// A field on the device, aligned as the pool aligns. A `cached` one moves there; a `host` one is
  /// copied for as long as it is held. Throws `exhausted`.
  Held hold(const Record& record, std::size_t field);
  /// A tensor, tuple or sparse tensor on the host, as `get` gives it.
  Value read(const Record& record, const GetOptions& options);
  /// Null if it was never kept, or has been dropped.
  Held find_derived(const DerivedKey& key);
  /// It is dropped when room is needed, in one order of use with `cached` data.
  Held keep_derived(const DerivedKey& key, Buffer buffer);
  /// Tells that `key`, which nobody holds, has just been made from this field alone. Given
  /// `unpack`, it takes the place of a graph's `cached` weight, which is made again from it when it
  /// is held, dumped or evicted.
  void note_packed(const Record& record, std::size_t field, const DerivedKey& key, Unpack unpack);
  /// Each of `names` is "vector" ([rows, dim], of the table's type), "id" or a column of numbers.
  /// Copies are kept, as derived data is, until the shard is next written.
  ShardArrays read_arrays(const Record& table, std::uint32_t shard, const Strings& names);
  /// The copy is kept likewise.
  RingRows read_ring(const Record& ring);
  /// The hits of float32 [count, dim] in this device's memory, which are finite and, for cosine,
  /// not zero. They do not pass through the host.
  Hits search(const Record& table, std::uint32_t shard, const float* queries, std::int64_t count,
              std::int64_t k);

  [[nodiscard]] TableUses uses(const Record& table) const;
  /// Stores a graph's weights, all or none.
  void add_weights(const Record& graph, std::span<const Upload> weights);
  /// Makes `buffer` the data of a tensor. Throws `exhausted` where a put would.
  void adopt(const Record& record, Buffer buffer) { tensors_.adopt(record, std::move(buffer)); }
  /// All fields on the host, without counting as a use.
  Tuple dump(const Record& record) { return tensors_.dump(record, 0); }
  /// Drops what was derived from an object.
  void drop_derived(std::uint64_t version) { derived_.drop_all(version); }

  /// Puts a stored tensor, tuple, ring or shard back.
  void load(Disk& disk, const Record& record, std::uint32_t shard);

  /// Tells it, outside any scope, that some work has thrown, so that it asks whether the device
  /// still works.
  void note(const Error& error);

  /// Within a factor of ten, which is enough to decide what thread may run it.
  [[nodiscard]] std::chrono::nanoseconds estimate(const ShardCall& call) const;

  // Safe on any thread, at any time.
  [[nodiscard]] const std::string& name() const { return device_->traits().name; }
  /// `device` data may count on what can be evicted.
  [[nodiscard]] std::size_t free_bytes(Place place) const;
  /// Why the device no longer works; empty while it does.
  [[nodiscard]] std::string failure() const;
  [[nodiscard]] DeviceStats stats() const;
  [[nodiscard]] bool has_derived(std::uint64_t version) const { return derived_.has_any(version); }

 private:
  Answer answer(const ShardCall& call);
  std::vector<Answer> search(std::span<const ShardCall> batch);
  ObjectInfo info(const ShardCall& call);
  template <class Write>
  Answer write(const Write& request, const ShardCall& call);
  TableShard& add_shard(const Record& record, std::uint32_t shard);
  TableShard& table(const Record& record, std::uint32_t shard);
  TableShard& table(const ShardCall& call) { return table(*call.record, call.shard); }
  RingBuffer& add_ring(const Record& record);
  void load_ring(Disk& disk, const Record& record);
  /// A `Get`, an `Append` or a dump.
  Answer answer_ring(const ShardCall& call);

  std::unique_ptr<Device> device_;
  Residency residency_;
  TensorStore tensors_;
  DerivedStore derived_;
  /// By version and shard.
  std::map<std::pair<std::uint64_t, std::uint32_t>, std::unique_ptr<TableShard>> shards_;
  std::unordered_map<std::uint64_t, TableUses> table_uses_;
  std::unordered_map<std::uint64_t, std::unique_ptr<RingBuffer>> rings_;
  Found found_;
  mutable std::mutex failure_mutex_;
  std::string failure_;
};

}  // namespace roost
