// The real GPUs of a member.
#include "cluster/links/gpus.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "device/gpu_memory.hpp"
#include "device/load_cuda.hpp"

namespace roost::cluster {
namespace {

/// A host's name would not do: containers may share it and yet have a loopback interface each.
std::string loopback_identity() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return boot + std::filesystem::read_symlink("/proc/self/ns/net").string();
}

class CudaGpus final : public Gpus {
 public:
  GpuTensor allocate(DType dtype, Shape shape, int gpu) override {
    return new_gpu_tensor(dtype, std::move(shape), gpu);
  }
  Tensor to_host(const GpuTensor& tensor) override { return roost::to_host(tensor); }
  GpuTensor to_gpu(const Tensor& tensor, int gpu) override { return roost::to_gpu(tensor, gpu); }
  GpuTensor clone(const GpuTensor& tensor, int gpu) override { return roost::clone(tensor, gpu); }

  Site locate(int gpu) override {
    const char* nccl_host = std::getenv("NCCL_HOSTID");
    return {loopback_identity(), gpu_identity(gpu), nccl_host != nullptr ? nccl_host : "",
            nccl_binding(std::getenv)};
  }
  Nccl& nccl() override { return cuda_module().nccl(); }
};

}  // namespace

std::shared_ptr<Gpus> cuda_gpus() {
  return std::make_shared<CudaGpus>();
}

}  // namespace roost::cluster
