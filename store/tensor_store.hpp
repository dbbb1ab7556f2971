// One device's tensors and tuples, and their moves between the device and the host.
#pragma once

#include <functional>
#include <unordered_map>

#include "store/host_budget.hpp"
#include "store/record.hpp"
#include "store/residency.hpp"

namespace roost {

/// Throws `invalid` unless the GPU that it asks for, if any, has a number that an `int` holds.
void check_gpu_number(const GetOptions& options);

/// When the device's pool runs short, `cached` fields move to the host, least recently used first.
/// That cannot fail for want of budget, since their host space is reserved when they are written.
class TensorStore {
 public:
  TensorStore(Device& device, HostBudget& host, Residency& residency)
      : device_(device), host_(host), residency_(residency) {}

  /// Copies all of the fields that `field_at` gives, or none.
  void add(const Record& record, const std::function<AnyTensor(std::size_t)>& field_at);
  /// Makes a buffer of the device's pool the data of a tensor.
  void adopt(const Record& record, Buffer buffer);
  void remove(const Record& record) { objects_.erase(record.version); }

  Value get(const Record& record, const GetOptions& options);
  Held hold(const Record& record, std::size_t index);
  /// All fields, without counting as a use.
  Tuple dump(const Record& record);
  /// Fills in where the object lies.
  void locate(const Record& record, ObjectInfo& info) const;

  [[nodiscard]] std::uint64_t promotions() const { return promotions_; }

 private:
  struct Object {
    HostBudget::Reservation reservation;
    std::vector<Resident> fields;
  };

  Object reserve(const Record& record);
  /// Whether it is now on the device. A `device` field must be, or `exhausted` is thrown.
  bool try_move_in(Resident& field, Place place, const AnyTensor& values);
  void move_in(Resident& field, Place place, const AnyTensor& values);
  AnyTensor read(const Record& record, std::size_t index, const GetOptions& options);
  Tensor read_strided(const Resident& field, DType dtype, const Shape& shape, std::int64_t first,
                      std::int64_t step);
  void copy_out(const Resident& field, std::size_t offset, std::byte* to, std::size_t bytes);

  Device& device_;
  HostBudget& host_;
  Residency& residency_;
  std::unordered_map<std::uint64_t, Object> objects_;
  std::atomic<std::uint64_t> promotions_ = 0;
};

}  // namespace roost
