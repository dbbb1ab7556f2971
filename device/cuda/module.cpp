// The entry point of the module: finding GPUs, and memory that belongs to callers.
#include "device/cuda/module.hpp"

#include <array>
#include <cstring>
#include <map>
#include <mutex>

#include "core/fail.hpp"
#include "device/cuda/cuda_device.hpp"
#include "device/cuda/nccl.hpp"

namespace roost::cuda {
namespace {

CUdeviceptr address(const void* data) {
  return reinterpret_cast<CUdeviceptr>(data);
}

class Module final : public CudaModule {
 public:
  int count() override {
    const CUresult status = cuInit(0);
    if (status == CUDA_ERROR_NO_DEVICE) return 0;
    check(status);
    int gpus = 0;
    check(cudaGetDeviceCount(&gpus));
    return gpus;
  }

  std::unique_ptr<Device> open(const DeviceOptions& options) override {
    return open_gpu(options, primary(options.index));
  }

  std::string identity(int gpu) override {
    CUuuid uuid{};
    check(cuDeviceGetUuid_v2(&uuid, device(gpu)));
    std::string text;
    for (const unsigned char byte : uuid.bytes) text += fmt::format("{:02x}", byte);
    return text;
  }

  void wait(int gpu) override {
    const ContextScope scope(primary(gpu));
    check(cuStreamSynchronize(CU_STREAM_LEGACY));
  }

  std::shared_ptr<void> allocate(std::size_t bytes, int gpu) override {
    CUcontext context = primary(gpu);
    const ContextScope scope(context);
    CUdeviceptr data = 0;
    const CUresult status = cuMemAlloc(&data, std::max<std::size_t>(bytes, 1));
    if (status == CUDA_ERROR_OUT_OF_MEMORY) {
      fail(ErrorKind::exhausted, "cuda:{} has no room for a copy of {} bytes", gpu, bytes);
    }
    check(status);
    return owned(data, context, cuMemFree);
  }

  void copy(void* to, const void* from, std::size_t bytes, int gpu) override {
    if (bytes == 0) return;
    const ContextScope scope(primary(gpu));
    check(cuMemcpyAsync(address(to), address(from), bytes, CU_STREAM_PER_THREAD));
    check(cuStreamSynchronize(CU_STREAM_PER_THREAD));
  }

  bool holds(const void* data, std::size_t bytes, int gpu) override {
    const ContextScope scope(primary(gpu));
    unsigned type = 0;
    int ordinal = -1;
    CUdeviceptr start = 0;
    std::size_t size = 0;
    std::array asked{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                     CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    std::array<void*, asked.size()> answers{&type, &ordinal, &start, &size};
    check(cuPointerGetAttributes(asked.size(), asked.data(), answers.data(), address(data)));
    return type == CU_MEMORYTYPE_DEVICE && ordinal == gpu && bytes <= start + size - address(data);
  }

  std::string export_memory(void* data, int gpu) override {
    const ContextScope scope(primary(gpu));
    CUipcMemHandle handle{};
    check(cuIpcGetMemHandle(&handle, address(data)));
    return {handle.reserved, sizeof handle.reserved};
  }

  std::shared_ptr<void> import_memory(const std::string& bytes, int gpu) override {
    CUipcMemHandle handle{};
    if (bytes.size() != sizeof handle) invalid("a CUDA IPC handle has {} bytes", sizeof handle);
    std::memcpy(&handle, bytes.data(), sizeof handle);
    CUcontext context = primary(gpu);
    const ContextScope scope(context);
    CUdeviceptr data = 0;
    const CUresult status = cuIpcOpenMemHandle(&data, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    if (status == CUDA_ERROR_OUT_OF_MEMORY) {
      fail(ErrorKind::exhausted, "cuda:{} has no room to map another process's memory", gpu);
    }
    if (status != CUDA_SUCCESS) {
      invalid("the CUDA IPC handle cannot be opened (error {})", static_cast<int>(status));
    }
    return owned(data, context, cuIpcCloseMemHandle);
  }

  Nccl& nccl() override {
    const std::lock_guard lock(nccl_mutex_);
    if (!nccl_) nccl_ = open_nccl([this](int gpu) { return primary(gpu); });
    return *nccl_;
  }

 private:
  static std::shared_ptr<void> owned(CUdeviceptr data, CUcontext context,
                                     CUresult (*release)(CUdeviceptr)) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's pointers are integers
    return {reinterpret_cast<void*>(data), [=](void*) {
              const ContextScope scope(context);
              release(data);
            }};
  }

  CUdevice device(int gpu) {
    const int gpus = count();
    if (gpu < 0 || gpu >= gpus) {
      fail(ErrorKind::unavailable, "there is no cuda:{}; this process sees {} GPUs", gpu, gpus);
    }
    CUdevice found = 0;
    check(cuDeviceGet(&found, gpu));
    return found;
  }

  /// The primary context is shared with the host application, and so are pointers into it.
  CUcontext primary(int gpu) {
    const std::lock_guard lock(mutex_);
    if (const auto found = contexts_.find(gpu); found != contexts_.end()) return found->second;
    CUcontext context = nullptr;
    check(cuDevicePrimaryCtxRetain(&context, device(gpu)));
    return contexts_[gpu] = context;
  }

  std::mutex mutex_;
  std::map<int, CUcontext> contexts_;
  std::mutex nccl_mutex_;
  std::unique_ptr<Nccl> nccl_;
};

}  // namespace
}  // namespace roost::cuda

roost::CudaModule* roost_cuda_module() {
  // Threads may still use it while the process exits.
  static auto* const module = new roost::cuda::Module;
  return module;
}
