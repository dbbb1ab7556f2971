// A device that runs whole graphs as the CUDA source that a GPU would get. It holds no tables.
#include "tests/device/cuda/emulated_gpu.hpp"

#include <cstring>

#include "core/fail.hpp"
#include "device/cpu/host_memory.hpp"
#include "tests/device/cuda/emulator.hpp"

namespace roost::test {
namespace {

/// Kernels that are built together, when the first is launched.
struct Batch {
  std::vector<cuda::Recipe> recipes;
  std::optional<Emulator> emulator;
};

struct Emulated final : kernel::Compiled {
  std::shared_ptr<Batch> batch;
  std::size_t place = 0;
};

class EmulatedGpu final : public Device, private kernel::Compiler {
 public:
  explicit EmulatedGpu(std::vector<kernel::Kernel>& compiled) : compiled_(compiled) {}

  [[nodiscard]] const DeviceTraits& traits() const override { return traits_; }
  BufferPool& pool() override { return pool_; }
  void wait() override {}
  kernel::Compiler& compiler() override { return *this; }
  std::optional<kernel::Fault> take_fault() override { return std::exchange(fault_, {}); }

  void launch(std::span<const kernel::Launch> launches, std::unique_ptr<kernel::Replay>*) override {
    for (const kernel::Launch& launch : launches) {
      const auto& kernel = static_cast<const Emulated&>(**launch.kernel);
      auto& [recipes, emulator] = *kernel.batch;
      if (!emulator) emulator.emplace(recipes);
      const auto fault = emulator->run(recipes[kernel.place], launch.arguments);
      if (!fault_) fault_ = fault;
    }
  }

  void repack(const TableView&, std::uint32_t) override { refuse(); }
  void copy_array(const TableView&, std::uint32_t, RowArray, std::byte*) override { refuse(); }
  std::uint32_t filter(const TableView&, RowSet, const Filter&, Slot*) override { refuse(); }

 private:
  [[nodiscard]] const kernel::Abilities& abilities() const override { return abilities_; }

  std::vector<kernel::SharedCompiled> compile(std::span<const kernel::Kernel> kernels) override {
    const auto batch = std::make_shared<Batch>();
    std::vector<kernel::SharedCompiled> all;
    for (const kernel::Kernel& kernel : kernels) {
      auto one = std::make_shared<Emulated>();
      one->batch = batch;
      one->place = all.size();
      one->description =
          batch->recipes.emplace_back(cuda::recipe_for(kernel, small_gpu)).description;
      one->rings = batch->recipes.back().rings;
      all.push_back(one);
      compiled_.push_back(kernel);
    }
    return all;
  }

  void do_upload(void* to, const void* from, std::size_t bytes) override {
    std::memcpy(to, from, bytes);
  }
  void copy(void* to, const void* from, std::size_t bytes) override { do_upload(to, from, bytes); }
  void do_download(void* to, const void* from, std::size_t bytes) override {
    std::memcpy(to, from, bytes);
  }

  [[noreturn]] static void refuse() { fail(ErrorKind::unsupported, "tables are not emulated"); }
  void do_write_rows(const TableView&, const RowWrite&) override { refuse(); }
  void do_move_rows(const TableView&, std::span<const RowMove>) override { refuse(); }
  void do_read_rows(const TableView&, const RowRead&) override { refuse(); }
  void do_fill_set(const CellSet&, std::span<const std::int64_t>) override { refuse(); }
  void do_search(const TableView&, RowSet, Queries, SearchGoal, Found&) override { refuse(); }
  Tensor do_distances(const TableView&, RowSet, Queries) override { refuse(); }

  std::vector<kernel::Kernel>& compiled_;
  DeviceTraits traits_{"emulated:0", "emulated GPU"};
  kernel::Abilities abilities_ = cuda::abilities_of(small_gpu);
  cpu::HostMemory memory_;
  BufferPool pool_{memory_, traits_.name, std::size_t{1} << 30};
  std::optional<kernel::Fault> fault_;
};

}  // namespace

std::unique_ptr<Device> open_emulated_gpu(std::vector<kernel::Kernel>& compiled) {
  return std::make_unique<EmulatedGpu>(compiled);
}

}  // namespace roost::test
