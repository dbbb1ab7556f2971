// The interface of every back end: memory, copies, and the kernels of tables and graphs.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "device/buffer_pool.hpp"
#include "device/compiler.hpp"
#include "device/filter.hpp"
#include "device/row_array.hpp"
#include "device/scoring.hpp"
#include "roost/value.hpp"

namespace roost {

struct DeviceOptions {
  std::string name;
  int index = 0;
  /// Devices of this kind in the node. CPU devices divide the cores and the memory among them.
  int peers = 1;
  std::optional<std::uint64_t> budget_bytes;
};

/// Who else can read a device's memory: nobody, the host, or other CUDA devices.
enum class Memory : std::uint8_t { hidden, host, cuda };

struct DeviceTraits {
  std::string name;
  std::string description;
  /// Rows that the device filters in the time that the host takes to look up one id.
  std::uint32_t rows_per_lookup = 1;
  /// Bytes of its own memory that it reads in a nanosecond, roughly.
  double bytes_per_ns = 1;
  Memory memory = Memory::hidden;
};

/// Some fields of some rows, and where they are in host memory.
template <class Byte, class Value>
struct RowFields {
  std::span<const Slot> slots;
  Byte* vectors = nullptr;  ///< [slots, dim] of the table's type, or null to leave them alone.
  std::span<const std::uint32_t> columns;
  Value* cells = nullptr;  ///< [slots, columns]

  [[nodiscard]] std::size_t vector_bytes(const TableView& table) const {
    return vectors == nullptr ? 0 : std::size_t{table.dim} * table.element_bytes();
  }
  [[nodiscard]] std::size_t row_bytes(const TableView& table) const {
    return vector_bytes(table) + columns.size() * sizeof(Cell);
  }
};
using RowWrite = RowFields<const std::byte, const Cell>;
using RowRead = RowFields<std::byte, Cell>;

/// [count, dim] in host memory or, for a search, perhaps in the device's.
struct Queries {
  const float* values;
  std::uint32_t count;
  bool on_device = false;
};

struct SearchGoal {
  std::uint32_t k;  ///< From 1 to the number of rows.
  float worst_key;  ///< Hits beyond it may be left out.
};

/// The hits of the leading queries of a search.
struct Found {
  std::vector<Hit> hits;              ///< `k` places for each query, best first.
  std::vector<std::uint32_t> counts;  ///< The places that each query fills.
  std::uint64_t scored = 0;           ///< Pairs that the bounds did not rule out.
};

/// Bytes that have crossed between the host and a device. Any thread may read them.
struct Traffic {
  std::atomic<std::uint64_t> in = 0;
  std::atomic<std::uint64_t> out = 0;
  /// Those that have gone over links instead.
  std::atomic<std::uint64_t> sent = 0;
  std::atomic<std::uint64_t> received = 0;
};

/// A device runs its work in order, but perhaps only after the call that queued it has returned.
/// Host memory that a call reads is free again at once. Calls that return a result wait for it.
/// One thread at a time may use a device, and only inside a `Device::Scope`.
class Device {
 public:
  /// Makes the device current on this thread, and puts back whatever was.
  class Scope {
   public:
    explicit Scope(Device& device) : device_(device) { device_.enter(); }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { device_.leave(); }

   private:
    Device& device_;
  };

  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  [[nodiscard]] virtual const DeviceTraits& traits() const = 0;
  virtual BufferPool& pool() = 0;

  [[nodiscard]] const Traffic& traffic() const { return traffic_; }

  void upload(void* to, const void* from, std::size_t bytes);
  /// `to` is filled by the time that `wait` returns.
  void download(void* to, const void* from, std::size_t bytes);
  /// Between two places in its own memory, which do not overlap.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  /// Throws `unavailable` if any work so far has failed.
  virtual void wait() = 0;

  /// Uninitialised host memory that this device downloads to quickly.
  virtual Tensor reply_tensor(DType dtype, Shape shape) { return {dtype, std::move(shape)}; }
  /// Both wait for the copy. Only a GPU makes it without passing through the host.
  virtual void copy_from_gpu(void* to, const GpuTensor& from);
  virtual GpuTensor copy_to_gpu(const void* from, DType dtype, const Shape& shape, int gpu);

  /// Packs the vectors that it writes. Slots are distinct. Takes nothing from the pool.
  void write_rows(const TableView& table, const RowWrite& rows);
  /// No move reads a slot that another writes. Takes nothing from the pool.
  void move_rows(const TableView& table, std::span<const RowMove> moves);
  /// Packs the first `rows` again, about a new centre. Takes nothing from the pool.
  virtual void repack(const TableView& table, std::uint32_t rows) = 0;
  /// Waits for the result.
  void read_rows(const TableView& table, const RowRead& rows);
  /// Lays an array of the first `rows`, at least one, out densely in the device's own memory.
  virtual void copy_array(const TableView& table, std::uint32_t rows, RowArray array,
                          std::byte* to) = 0;

  /// Makes `set` hold just the cells of `ids`.
  void fill_set(const CellSet& set, std::span<const std::int64_t> ids);
  /// Lists at `passed`, in order, those of `rows` that pass, and counts them.
  virtual std::uint32_t filter(const TableView& table, RowSet rows, const Filter& filter,
                               Slot* passed) = 0;

  /// Answers as many leading queries as share one scan, and at least one.
  void search(const TableView& table, RowSet rows, Queries queries, SearchGoal goal, Found& found);
  /// float32 [queries, rows], neither of them empty, with the bits that `search` gives.
  Tensor distances(const TableView& table, RowSet rows, Queries queries);

  virtual kernel::Compiler& compiler() = 0;
  /// Queues kernels of this device's compiler. `replay`, unless null, belongs to this sequence and
  /// starts out empty. Takes nothing from the pool.
  virtual void launch(std::span<const kernel::Launch> launches,
                      std::unique_ptr<kernel::Replay>* replay) = 0;
  /// Waits, and gives one of the faults since the last call, if there were any.
  virtual std::optional<kernel::Fault> take_fault() = 0;

 private:
  friend class LocalLink;

  virtual void enter() {}
  virtual void leave() noexcept {}
  /// From another device with the same kind of `Memory`, which is free again when this returns.
  virtual void copy_from_peer(void* to, const void* from, std::size_t bytes) {
    do_upload(to, from, bytes);
  }

  // The calls above count the traffic, and pass on whatever is not empty.
  virtual void do_upload(void* to, const void* from, std::size_t bytes) = 0;
  virtual void do_download(void* to, const void* from, std::size_t bytes) = 0;
  virtual void do_write_rows(const TableView& table, const RowWrite& rows) = 0;
  virtual void do_move_rows(const TableView& table, std::span<const RowMove> moves) = 0;
  virtual void do_read_rows(const TableView& table, const RowRead& rows) = 0;
  virtual void do_fill_set(const CellSet& set, std::span<const std::int64_t> ids) = 0;
  virtual void do_search(const TableView& table, RowSet rows, Queries queries, SearchGoal goal,
                         Found& found) = 0;
  virtual Tensor do_distances(const TableView& table, RowSet rows, Queries queries) = 0;

  Traffic traffic_;
};

}  // namespace roost
