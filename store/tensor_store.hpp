// One device's tensors and tuples, and their moves between the device and the host.
#pragma once

#include <functional>
#include <span>
#include <unordered_map>

#include "store/host_budget.hpp"
#include "store/record.hpp"
#include "store/residency.hpp"

namespace roost {

/// Throws `invalid` unless the GPU that it asks for, if any, has a number that an `int` holds.
void check_gpu_number(const GetOptions& options);

/// The values of a field that is being stored.
struct Upload {
  AnyTensor values;
  /// If so, they are discarded as they are copied. See core/expendable.hpp.
  bool is_expendable = false;
};

/// Gives back, on the host, the bytes that a packed form was made from.
using Unpack = std::function<void(const std::byte* packed, std::byte* original)>;

/// When the device's pool runs short, `cached` fields move to the host, least recently used first.
/// That cannot fail for want of budget, since their host space is reserved when they are written.
///
/// A `shard` is 0 but for a split tensor, of which a call then sees only the field of that number.
class TensorStore {
 public:
  TensorStore(Device& device, HostBudget& host, Residency& residency)
      : device_(device), host_(host), residency_(residency) {}

  /// Copies all of the fields that `field_at` gives, or none.
  void add(const Record& record, std::uint32_t shard,
           const std::function<Upload(std::size_t)>& field_at);
  /// Makes a buffer of the device's pool the data of a tensor.
  void adopt(const Record& record, Buffer buffer);
  void remove(const Record& record, std::uint32_t shard) {
    objects_.erase({record.version, shard});
  }

  Value get(const Record& record, std::uint32_t shard, const GetOptions& options);
  Held hold(const Record& record, std::size_t index);
  /// All fields, without counting as a use.
  Tuple dump(const Record& record, std::uint32_t shard);
  /// Lets `packed`, which nobody holds, stand for a `cached` field, unless something does already.
  /// If it does, `detach` must be called before it goes.
  bool attach(const Record& record, std::size_t index, Resident& packed, Unpack unpack);
  /// Frees a field's own buffer, if a packed form stands for it and nobody holds it.
  void shed(const Record& record, std::size_t index);
  /// Moves the field to the host if the packed form was its last copy. The object may have gone.
  void detach(std::uint64_t version, std::size_t index);
  /// Fills in where the object lies.
  void locate(const Record& record, std::uint32_t shard, ObjectInfo& info) const;

  [[nodiscard]] std::uint64_t promotions() const { return promotions_; }
  [[nodiscard]] std::uint64_t evictions() const { return evictions_; }

 private:
  /// It has a buffer, a copy on the host or a packed form, or several of these.
  struct Stored : Resident {
    const Resident* packed = nullptr;
    Unpack unpack;
  };

  struct Object {
    HostBudget::Reservation reservation;
    std::vector<Stored> fields;
  };

  /// A version and a shard.
  using ObjectKey = std::pair<std::uint64_t, std::uint32_t>;
  struct HashKey {
    std::size_t operator()(const ObjectKey& key) const { return 257 * key.first + key.second; }
  };

  Stored& field_of(const Record& record, std::size_t index);
  Object reserve(Place place, std::span<const FieldSpec> specs);
  /// Whether it is now on the device. A `device` field must be, or `exhausted` is thrown.
  bool try_move_in(Resident& field, Place place, const Upload& upload);
  void move_in(Resident& field, Place place, const Upload& upload);
  /// Of a field without a buffer.
  Tensor host_copy(const Stored& field);
  AnyTensor read(const Record& record, std::size_t index, const GetOptions& options);
  Tensor read_strided(const Stored& field, DType dtype, const Shape& shape, std::int64_t first,
                      std::int64_t step);
  void copy_out(const Stored& field, std::size_t offset, std::byte* to, std::size_t bytes);

  Device& device_;
  HostBudget& host_;
  Residency& residency_;
  std::unordered_map<ObjectKey, Object, HashKey> objects_;
  std::atomic<std::uint64_t> promotions_ = 0;
  std::atomic<std::uint64_t> evictions_ = 0;
};

}  // namespace roost
