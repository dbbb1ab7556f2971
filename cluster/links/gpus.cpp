// The real GPUs of a member.
#include "cluster/links/gpus.hpp"

#include "device/gpu_memory.hpp"

namespace roost::cluster {
namespace {

class CudaGpus final : public Gpus {
 public:
  Tensor to_host(const GpuTensor& tensor) override { return roost::to_host(tensor); }
  GpuTensor to_gpu(const Tensor& tensor, int gpu) override { return roost::to_gpu(tensor, gpu); }
  GpuTensor clone(const GpuTensor& tensor, int gpu) override { return roost::clone(tensor, gpu); }
};

}  // namespace

std::shared_ptr<Gpus> cuda_gpus() {
  return std::make_shared<CudaGpus>();
}

}  // namespace roost::cluster
