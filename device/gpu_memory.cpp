// GPU memory outside any pool, which a caller can keep and another process can map.
#include "device/gpu_memory.hpp"

#include "core/fail.hpp"
#include "device/load_cuda.hpp"

namespace roost {

GpuTensor new_gpu_tensor(DType dtype, Shape shape, int gpu) {
  const std::size_t bytes = byte_size(dtype, shape);
  return {dtype, std::move(shape), gpu, cuda_module().allocate(bytes, gpu)};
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
  check_gpu_tensor(tensor);
  GpuTensor copy = new_gpu_tensor(tensor.dtype, tensor.shape, gpu);
  cuda_module().copy(copy.data.get(), tensor.data.get(), copy.bytes(), gpu);
  return copy;
}

void check_gpu_tensor(const GpuTensor& tensor) {
  const std::size_t bytes = tensor.bytes();
  if (bytes > 0 && !cuda_module().holds(tensor.data.get(), bytes, tensor.gpu)) {
    invalid("the {} bytes of a tensor of shape {} are not memory of cuda:{}", bytes,
            to_string(tensor.shape), tensor.gpu);
  }
}

void wait_for_gpu(int gpu) {
  cuda_module().wait(gpu);
}

std::string gpu_identity(int gpu) {
  return cuda_module().identity(gpu);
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
