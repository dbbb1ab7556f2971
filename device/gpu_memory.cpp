// GPU memory outside any pool, which a caller can keep and another process can map.
#include "device/gpu_memory.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "device/load_cuda.hpp"

namespace roost {
namespace {

// A handle shows another process every block that its allocation touches, and the driver packs
// small allocations into one. Larger ones lose little by always taking whole blocks.
constexpr std::size_t block_bytes = std::size_t{2} << 20;
constexpr std::size_t small_bytes = block_bytes / 2;

// To retry would not help, so a GPU that is not there is `unsupported`.
CudaModule& module_for(int gpu) {
  try {
    const int count = cuda_module().count();
    if (gpu >= 0 && gpu < count) return cuda_module();
    fail(ErrorKind::unsupported, "this process sees {} GPUs", count);
  } catch (const Error& error) {
    fail(ErrorKind::unsupported, "cannot use cuda:{}: {}", gpu, error.what());
  }
}

GpuTensor allocate(DType dtype, Shape shape, int gpu, std::size_t least_bytes) {
  std::size_t bytes = std::max(byte_size(dtype, shape), least_bytes);
  if (bytes > small_bytes) bytes = (bytes + block_bytes - 1) / block_bytes * block_bytes;
  return {dtype, std::move(shape), gpu, module_for(gpu).allocate(bytes, gpu)};
}

GpuTensor copy_of(const GpuTensor& tensor, int gpu, std::size_t least_bytes) {
  check_gpu_tensor(tensor);
  GpuTensor copy = allocate(tensor.dtype, tensor.shape, gpu, least_bytes);
  cuda_module().copy(copy.data.get(), tensor.data.get(), copy.bytes(), gpu);
  return copy;
}

}  // namespace

GpuTensor new_gpu_tensor(DType dtype, Shape shape, int gpu) {
  return allocate(dtype, std::move(shape), gpu, 0);
}

GpuTensor to_gpu(const Tensor& tensor, int gpu) {
  GpuTensor copy = new_gpu_tensor(tensor.dtype(), tensor.shape(), gpu);
  cuda_module().copy(copy.data.get(), tensor.data(), tensor.bytes(), gpu);
  return copy;
}

Tensor to_host(const GpuTensor& tensor) {
  check_gpu_tensor(tensor);
  Tensor copy(tensor.dtype, tensor.shape);
  cuda_module().copy(copy.data(), tensor.data.get(), copy.bytes(), tensor.gpu);
  return copy;
}

GpuTensor clone(const GpuTensor& tensor, int gpu) {
  return copy_of(tensor, gpu, 0);
}

GpuTensor clone_for_export(const GpuTensor& tensor) {
  return copy_of(tensor, tensor.gpu, block_bytes);
}

GpuTensor exportable(const GpuTensor& tensor) {
  return tensor.bytes() > small_bytes ? tensor : clone_for_export(tensor);
}

void check_gpu_tensor(const GpuTensor& tensor) {
  const std::size_t bytes = tensor.bytes();
  if (bytes > 0 && !module_for(tensor.gpu).holds(tensor.data.get(), bytes, tensor.gpu)) {
    invalid("the {} bytes of a tensor of shape {} are not memory of cuda:{}", bytes,
            to_string(tensor.shape), tensor.gpu);
  }
}

void wait_for_gpu(int gpu) {
  module_for(gpu).wait(gpu);
}

std::string gpu_identity(int gpu) {
  return module_for(gpu).identity(gpu);
}

int gpu_with_identity(const std::string& identity) {
  const int count = has_gpu_driver() ? cuda_module().count() : 0;
  for (int gpu = 0; gpu < count; ++gpu) {
    if (gpu_identity(gpu) == identity) return gpu;
  }
  fail(ErrorKind::unsupported, "the other process's GPU is not among the {} that this one sees",
       count);
}

std::string export_gpu_tensor(const GpuTensor& tensor) {
  return cuda_module().export_memory(tensor.data.get(), tensor.gpu);
}

GpuTensor import_gpu_tensor(const std::string& handle, DType dtype, Shape shape, int gpu) {
  GpuTensor tensor{dtype, std::move(shape), gpu, cuda_module().import_memory(handle, gpu)};
  check_gpu_tensor(tensor);
  return tensor;
}

}  // namespace roost
