// The latest rows of a signal, in one buffer of a device that is written round and round.
#pragma once

#include "device/device.hpp"
#include "store/record.hpp"

namespace roost {

/// Throws `invalid` unless some device could hold such a ring.
void check_spec(const RingSpec& spec);
std::string describe_spec(const RingSpec& spec);
/// Of the whole ring.
std::size_t capacity_bytes(const RingSpec& spec);

/// Places count the bytes that it has ever taken in. Its calls need a scope of the device.
class RingBuffer {
 public:
  /// Throws `exhausted`.
  RingBuffer(Device& device, const Record& record);

  /// Of the rows that it holds.
  [[nodiscard]] Shape shape() const;
  [[nodiscard]] std::size_t bytes() const { return capacity_bytes_; }

  /// Checks the rows, and keeps them until `commit` or `abort`. Only one append may be prepared.
  void prepare(const Tensor& rows);
  /// Makes the prepared rows its own, and says what the disk must keep of them.
  RingChange log_prepared();
  Count commit();
  void abort() { prepared_ = {}; }

  /// On the host, oldest first.
  Tensor read(const Slice& rows);
  /// The same for all rows, in the device's memory.
  Buffer copy();
  /// What a disk would keep of a ring that had only ever taken the present rows.
  RingChange dump();

  /// Takes back each page that a disk has kept, in order, and then checks that none is missing.
  void restore(std::uint64_t page, std::string_view bytes);
  void check_restored() const;

 private:
  struct Prepared {
    std::int64_t count = 0;
    /// Only the last `capacity` rows, which `owner` keeps alive.
    std::span<const std::byte> bytes;
    Tensor owner;
  };

  [[nodiscard]] std::uint64_t oldest(std::uint64_t end) const {
    return end - std::min<std::uint64_t>(end, capacity_bytes_);
  }
  /// Calls `use(address, bytes before, bytes)` for the one or two parts of a range.
  template <class Use>
  void for_parts(std::uint64_t place, std::size_t bytes, Use use);
  void write(std::span<const std::byte> bytes);

  Device& device_;
  RingSpec spec_;
  std::uint64_t version_;
  std::size_t capacity_bytes_;
  std::size_t row_bytes_;
  Buffer buffer_;
  std::uint64_t end_ = 0;
  /// The bytes of the page that is partly filled, which the next append writes again.
  std::vector<std::byte> open_page_;
  Prepared prepared_;
  /// Where the pages that were restored began.
  std::optional<std::uint64_t> restored_from_;
};

}  // namespace roost
