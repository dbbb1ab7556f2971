// What one device holds, and the execution of requests on it.
#pragma once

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

/// For one thread at a time. Its caller has checked that a request suits its object's kind.
class Store {
 public:
  Store(std::unique_ptr<Device> device, HostBudget& host);
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  ~Store();

  /// One call, or searches that can share a scan. A failure is a reply.
  std::vector<Answer> execute(std::span<const ShardCall> batch);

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
