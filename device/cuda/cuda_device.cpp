// A GPU as a device, and the entry point of the module.
#include "core/fail.hpp"
#include "device/cuda/module.hpp"
#include "device/cuda/operations.hpp"
#include "device/cuda/pinned.hpp"

namespace roost::cuda {
namespace {

int count_gpus() {
  const CUresult status = cuInit(0);
  if (status == CUDA_ERROR_NO_DEVICE) return 0;
  check(status);
  int count = 0;
  check(cudaGetDeviceCount(&count));
  return count;
}

/// The primary context is shared with the host application, and so are pointers into it.
CUcontext primary_context(int index) {
  const int count = count_gpus();
  if (index >= count) fail(ErrorKind::unavailable, "this process sees {} GPUs", count);
  CUdevice device = 0;
  CUcontext context = nullptr;
  check(cuDeviceGet(&device, index));
  check(cuDevicePrimaryCtxRetain(&context, device));
  return context;
}

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(const DeviceOptions& options)
      : primary_(primary_context(options.index)),
        replies_(std::make_shared<PinnedReplies>(primary_)) {
    const ContextScope scope(primary_);
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, options.index));
    if (properties.major * 10 + properties.minor < 75) {
      fail(ErrorKind::unsupported, "{} has compute capability {}.{}; Roost needs 7.5",
           properties.name, properties.major, properties.minor);
    }
    traits_ = {options.name, properties.name, 1000, 10.0 * properties.multiProcessorCount};
    context_ = std::make_unique<Context>(options, properties.multiProcessorCount);
  }

  ~CudaDevice() override {
    const ContextScope scope(primary_);
    context_.reset();
  }

  [[nodiscard]] const DeviceTraits& traits() const override { return traits_; }
  BufferPool& pool() override { return context_->pool(); }
  void wait() override { context_->wait(); }

  void repack(const TableView& table, std::uint32_t rows) override {
    if (rows > 0) cuda::repack(*context_, table, rows);
  }

  std::uint32_t filter(const TableView& table, RowSet rows, const Filter& filter,
                       Slot* passed) override {
    return cuda::filter(*context_, table, rows, filter, passed);
  }

 private:
  void enter() override { check(cuCtxPushCurrent(primary_)); }
  void leave() noexcept override { cuCtxPopCurrent(nullptr); }

  void do_upload(void* to, const void* from, std::size_t bytes) override {
    auto* next = static_cast<char*>(to);
    context_->staging().in_pieces(
        std::span(static_cast<const char*>(from), bytes), [&](const char* staged, unsigned count) {
          check(cudaMemcpyAsync(next, staged, count, cudaMemcpyHostToDevice, context_->stream()));
          next += count;
        });
  }

  void do_download(void* to, const void* from, std::size_t bytes) override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, context_->stream()));
  }

  void do_write_rows(const TableView& table, const RowWrite& rows) override {
    cuda::write_rows(*context_, table, rows);
  }

  void do_move_rows(const TableView& table, std::span<const RowMove> moves) override {
    cuda::move_rows(*context_, table, moves);
  }

  void do_read_rows(const TableView& table, const RowRead& rows) override {
    cuda::read_rows(*context_, table, rows);
  }

  void do_fill_set(const CellSet& set, std::span<const std::int64_t> ids) override {
    cuda::fill_set(*context_, set, ids);
  }

  void do_search(const TableView& table, RowSet rows, Queries queries, SearchGoal goal,
                 Found& found) override {
    cuda::search(*context_, table, rows, queries, goal, found);
  }

  Tensor do_distances(const TableView& table, RowSet rows, Queries queries) override {
    Tensor matrix = replies_->tensor(DType::float32, {queries.count, rows.count});
    cuda::distances(*context_, table, rows, queries, matrix.values<float>().data());
    return matrix;
  }

  CUcontext primary_;
  std::shared_ptr<PinnedReplies> replies_;
  DeviceTraits traits_;
  std::unique_ptr<Context> context_;
};

std::unique_ptr<Device> open_gpu(const DeviceOptions& options) {
  return std::make_unique<CudaDevice>(options);
}

}  // namespace
}  // namespace roost::cuda

const roost::CudaModule roost_cuda_module{roost::cuda::count_gpus, roost::cuda::open_gpu};
