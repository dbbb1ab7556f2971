// A device for tests, on which the mistakes that only a GPU would show fail without one.
#include "device/deferred/deferred_device.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>
#include <stdexcept>

#include "core/fail.hpp"
#include "device/cpu/cpu_device.hpp"
#include "device/cpu/host_memory.hpp"

namespace roost {
namespace {

/// NaN as a float, and out of range as a slot or a pointer.
constexpr int poison = 0xff;
constexpr std::string_view fatal_bytes = "fail this device";

template <class T>
std::vector<T> snapshot(const T* data, std::size_t count) {
  return data == nullptr ? std::vector<T>() : std::vector<T>(data, data + count);
}

class DeferredDevice final : public Device, private Driver {
 public:
  explicit DeferredDevice(const DeviceOptions& options)
      : cpu_(open_cpu(options)),
        // As on a GPU, long lists of ids are cheaper to match on the device.
        traits_{options.name, "deferring test device", 16, cpu_->traits().bytes_per_ns},
        pool_(*this, options.name, cpu_->pool().budget_bytes()) {}

  [[nodiscard]] const DeviceTraits& traits() const override { return traits_; }
  BufferPool& pool() override { return pool_; }

  void do_upload(void* to, const void* from, std::size_t bytes) override {
    has_failed_ =
        has_failed_ || fatal_bytes == std::string_view(static_cast<const char*>(from), bytes);
    check_health();
    defer([=, this, data = snapshot(static_cast<const char*>(from), bytes)] {
      cpu_->upload(to, data.data(), bytes);
    });
  }

  void do_download(void* to, const void* from, std::size_t bytes) override {
    std::memset(to, poison, bytes);
    defer([=, this] { cpu_->download(to, from, bytes); });
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    defer([=, this] { cpu_->copy(to, from, bytes); });
  }

  void wait() override {
    finish([] {});
  }

  void do_write_rows(const TableView& table, const RowWrite& rows) override {
    const std::size_t count = rows.slots.size();
    defer([this, table, slots = snapshot(rows.slots.data(), count),
           vectors = snapshot(rows.vectors, count * rows.vector_bytes(table)),
           columns = snapshot(rows.columns.data(), rows.columns.size()),
           cells = snapshot(rows.cells, count * rows.columns.size())] {
      cpu_->write_rows(table,
                       {slots, vectors.empty() ? nullptr : vectors.data(), columns, cells.data()});
    });
  }

  void do_move_rows(const TableView& table, std::span<const RowMove> moves) override {
    defer([this, table, kept = snapshot(moves.data(), moves.size())] {
      cpu_->move_rows(table, kept);
    });
  }

  void repack(const TableView& table, std::uint32_t rows) override {
    defer([=, this] { cpu_->repack(table, rows); });
  }

  void do_read_rows(const TableView& table, const RowRead& rows) override {
    finish([&] { cpu_->read_rows(table, rows); });
  }

  void copy_array(const TableView& table, std::uint32_t rows, RowArray array,
                  std::byte* to) override {
    defer([=, this] { cpu_->copy_array(table, rows, array, to); });
  }

  void do_fill_set(const CellSet& set, std::span<const std::int64_t> ids) override {
    defer([this, set, kept = snapshot(ids.data(), ids.size())] { cpu_->fill_set(set, kept); });
  }

  std::uint32_t filter(const TableView& table, RowSet rows, const Filter& filter,
                       Slot* passed) override {
    std::uint32_t count = 0;
    finish([&] { count = cpu_->filter(table, rows, filter, passed); });
    return count;
  }

  void do_search(const TableView& table, RowSet rows, Queries queries, SearchGoal goal,
                 Found& found) override {
    finish([&] { cpu_->search(table, rows, queries, goal, found); });
  }

  Tensor do_distances(const TableView& table, RowSet rows, Queries queries) override {
    Tensor matrix;
    finish([&] { matrix = cpu_->distances(table, rows, queries); });
    return matrix;
  }

  kernel::Compiler& compiler() override { return cpu_->compiler(); }

  void launch(std::span<const kernel::Launch> launches, std::unique_ptr<kernel::Replay>*) override {
    for (const kernel::Launch& launch : launches) {
      defer([this, compiled = *launch.kernel, workspace = launch.workspace,
             arguments = snapshot(launch.arguments.data(), launch.arguments.size())] {
        // A kernel may neither rely on its workspace nor leave anything there.
        const auto spoil = [&] {
          std::fill_n(static_cast<char*>(workspace), compiled->workspace_bytes, poison);
        };
        const kernel::Launch kept{&compiled, arguments, workspace};
        spoil();
        cpu_->launch({&kept, 1}, nullptr);
        spoil();
      });
    }
  }

  std::optional<kernel::Fault> take_fault() override {
    wait();
    return cpu_->take_fault();
  }

 private:
  void enter() override { ++scopes_; }
  void leave() noexcept override { --scopes_; }

  std::byte* allocate_slab(std::size_t bytes) override {
    std::byte* slab = memory_.allocate_slab(bytes);
    if (slab == nullptr) return nullptr;
    std::memset(slab, poison, bytes);
    mprotect(slab, bytes, PROT_NONE);
    slabs_.emplace(slab, bytes);
    return slab;
  }

  void free_slab(std::byte* slab, std::size_t bytes) noexcept override {
    run_queue();
    slabs_.erase(slab);
    memory_.free_slab(slab, bytes);
  }

  void buffer_returned(std::byte* data, std::size_t bytes) noexcept override {
    queue_.emplace_back([=] { std::memset(data, poison, bytes); });
  }

  void defer(std::function<void()> work) {
    if (scopes_ != 1) throw std::logic_error("a device was used outside its one scope");
    queue_.push_back(std::move(work));
  }

  void finish(std::function<void()> last) {
    defer(std::move(last));
    run_queue();
    check_health();
  }

  void check_health() const {
    if (has_failed_) fail(ErrorKind::unavailable, "the test device was told to fail");
  }

  void run_queue() {
    protect(PROT_READ | PROT_WRITE);
    for (const auto& work : std::exchange(queue_, {})) work();
    protect(PROT_NONE);
  }

  void protect(int access) {
    for (const auto& [slab, bytes] : slabs_) mprotect(slab, bytes, access);
  }

  std::unique_ptr<Device> cpu_;
  DeviceTraits traits_;
  cpu::HostMemory memory_;
  std::map<std::byte*, std::size_t> slabs_;
  std::vector<std::function<void()>> queue_;
  std::atomic<int> scopes_ = 0;
  bool has_failed_ = false;
  BufferPool pool_;
};

}  // namespace

std::unique_ptr<Device> open_deferred(const DeviceOptions& options) {
  return std::make_unique<DeferredDevice>(options);
}

}  // namespace roost
