// One device's tensors and tuples, and their moves between the device and the host.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <unordered_map>

#include "device/device.hpp"
#include "store/host_budget.hpp"
#include "store/record.hpp"

namespace roost {

/// When the device's pool runs short, `cached` fields move to the host, least recently used first.
/// That cannot fail for want of budget, since their host space is reserved when they are written.
class TensorStore final : private Reclaimer {
 public:
  TensorStore(Device& device, HostBudget& host);
  TensorStore(const TensorStore&) = delete;
  TensorStore& operator=(const TensorStore&) = delete;
  ~TensorStore() override;

  /// Copies all of the fields that `field_at` gives, or none.
  void add(const Record& record, const std::function<AnyTensor(std::size_t)>& field_at);
  void remove(const Record& record) { objects_.erase(record.version); }

  Value get(const Record& record, const GetOptions& options);
  /// All fields, without counting as a use.
  Tuple dump(const Record& record);
  /// Fills in where the object lies.
  void locate(const Record& record, ObjectInfo& info) const;

  [[nodiscard]] std::uint64_t evictions() const { return evictions_; }
  [[nodiscard]] std::uint64_t promotions() const { return promotions_; }

 private:
  struct Resident;
  using UseOrder = std::list<Resident*>;

  /// One field. Its values never change, so a copy on the host stays valid beside the buffer.
  struct Resident {
    Resident() = default;
    Resident(const Resident&) = delete;
    Resident& operator=(const Resident&) = delete;
    ~Resident() { unlist(); }

    void unlist();

    std::size_t bytes = 0;
    std::optional<Buffer> buffer;
    std::optional<Tensor> host;
    /// Set while it may be evicted.
    TensorStore* listed_in = nullptr;
    UseOrder::iterator use;
  };

  struct Object {
    HostBudget::Reservation reservation;
    std::vector<Resident> fields;
    std::unordered_map<std::string, std::size_t> by_name;
  };

  [[nodiscard]] std::size_t reclaimable_bytes() const override { return evictable_bytes_; }
  void reclaim() override;

  /// Whether it is now on the device. A `device` field must be, or `exhausted` is thrown.
  bool move_in(Resident& field, Place place, const AnyTensor& values);
  AnyTensor read(const Record& record, std::size_t index, const GetOptions& options);
  Tensor read_strided(const Resident& field, DType dtype, const Shape& shape, std::int64_t first,
                      std::int64_t step);
  void copy_out(const Resident& field, std::size_t offset, std::byte* to, std::size_t bytes);

  Device& device_;
  HostBudget& host_;
  UseOrder use_order_;
  std::atomic<std::size_t> evictable_bytes_ = 0;
  std::map<std::uint64_t, Object> objects_;
  std::atomic<std::uint64_t> evictions_ = 0;
  std::atomic<std::uint64_t> promotions_ = 0;
};

}  // namespace roost
