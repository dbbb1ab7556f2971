// What one device holds, and the execution of requests on it.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "device/device.hpp"
#include "roost/request.hpp"

namespace roost {

class TableShard;

/// A write to several shards is prepared on all of them before it is committed on any.
enum class Step : std::uint8_t { whole, prepare, commit, abort };

/// A request, as put to one part of the object that it names.
struct ShardCall {
  std::shared_ptr<const Request> request;
  std::uint32_t shard = 0;
  Step step = Step::whole;
};

/// Whether one scan can answer both.
bool can_share_scan(const ShardCall& first, const ShardCall& second);

/// For one thread at a time. Its caller has checked that a name holds the right kind of object.
class Store {
 public:
  explicit Store(std::unique_ptr<Device> device);
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  ~Store();

  /// One call, or searches that can share a scan. A failure is a reply.
  std::vector<Reply> execute(std::span<const ShardCall> batch);

  /// Within a factor of ten, which is enough to decide what thread may run it.
  [[nodiscard]] std::chrono::nanoseconds estimate(const ShardCall& call) const;

  /// Safe on any thread, at any time.
  [[nodiscard]] DeviceStats stats() const;

 private:
  struct StoredTensor {
    DType dtype;
    Shape shape;
    Place place;
    Buffer buffer;
    Tensor on_host;
  };

  Reply answer(const ShardCall& call);
  std::vector<Reply> search(std::span<const ShardCall> batch);
  void put(const Put& request);
  Tensor get(const Get& request);
  ObjectInfo info(const std::string& name, std::uint32_t shard);
  template <class Write>
  Reply write(const Write& request, const ShardCall& call);
  TableShard& table(const std::string& name, std::uint32_t shard);

  std::unique_ptr<Device> device_;
  std::map<std::string, StoredTensor> tensors_;
  std::map<std::string, std::map<std::uint32_t, std::unique_ptr<TableShard>>> tables_;
  Found found_;
};

}  // namespace roost
