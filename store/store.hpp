// What one device holds, and the execution of requests on it.
#pragma once

#include <array>
#include <chrono>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "store/tensor_store.hpp"

namespace roost {

class Disk;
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
  /// From `dump`, and from `prepare` on a durable table.
  std::optional<RowChange> change;
};

/// Whether one scan can answer both.
bool can_share_scan(const ShardCall& first, const ShardCall& second);

/// Device memory that is neither evicted nor dropped while this lives. Its last copy must go inside
/// a `Store::Scope`, and before the object that it is of.
using Held = std::shared_ptr<const std::byte>;

/// Names what is computed from stored data alone, such as a packed matrix.
struct DerivedKey {
  std::array<std::uint64_t, 2> hash;
  /// Of the objects that it is computed from. It is dropped when any of them goes, on any device.
  std::vector<std::uint64_t> versions;
};

/// Dense copies of some arrays of a shard's rows, all from one moment.
struct ShardArrays {
  std::int64_t rows = 0;
  std::vector<Held> arrays;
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
  /// Each of `names` is "vector" ([rows, dim], of the table's type), "id" or a column of numbers.
  /// Copies are kept, as derived data is, until the shard is next written.
  ShardArrays read_arrays(const Record& table, std::uint32_t shard, const Strings& names);
  /// The hits of float32 [count, dim] in this device's memory, which are finite and, for cosine,
  /// not zero. They do not pass through the host.
  Hits search(const Record& table, std::uint32_t shard, const float* queries, std::int64_t count,
              std::int64_t k);

  /// Puts a stored tensor, tuple or shard back.
  void load(Disk& disk, const Record& record, std::uint32_t shard);

  /// Within a factor of ten, which is enough to decide what thread may run it.
  [[nodiscard]] std::chrono::nanoseconds estimate(const ShardCall& call) const;

  // Safe on any thread, at any time.
  [[nodiscard]] const std::string& name() const { return device_->traits().name; }
  /// `device` data may count on what can be evicted.
  [[nodiscard]] std::size_t free_bytes(Place place) const;
  [[nodiscard]] DeviceStats stats() const;

 private:
  Answer answer(const ShardCall& call);
  std::vector<Answer> search(std::span<const ShardCall> batch);
  ObjectInfo info(const ShardCall& call);
  template <class Write>
  Answer write(const Write& request, const ShardCall& call);
  TableShard& add_shard(const Record& record, std::uint32_t shard);
  TableShard& table(const ShardCall& call);

  std::unique_ptr<Device> device_;
  TensorStore tensors_;
  /// By version and shard.
  std::map<std::pair<std::uint64_t, std::uint32_t>, std::unique_ptr<TableShard>> shards_;
  Found found_;
};

}  // namespace roost
