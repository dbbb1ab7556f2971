// GPU memory outside any pool, which a caller can keep and another process can map.
#pragma once

#include <string>

#include "roost/value.hpp"

namespace roost {

/// Uninitialised, in an allocation of its own. Throws `unsupported` if there is no such GPU.
GpuTensor new_gpu_tensor(DType dtype, Shape shape, int gpu);

/// Such a tensor with the values of another. Waits for the copy.
GpuTensor clone(const GpuTensor& tensor, int gpu);

/// Waits for the work on that GPU's legacy default stream.
void wait_for_gpu(int gpu);

/// Throws `invalid` unless all of the tensor's bytes are memory of its GPU.
void check_gpu_tensor(const GpuTensor& tensor);

/// Processes may number the same GPU differently, but agree on this.
std::string gpu_identity(int gpu);

/// Throws `unsupported` if this process does not see that GPU.
int gpu_with_identity(const std::string& identity);

/// A copy in memory that holds nothing else, so that a handle shows nothing else.
GpuTensor clone_for_export(const GpuTensor& tensor);

/// The same for a tensor from `new_gpu_tensor` or `clone`, which the tensors in an embedded node's
/// replies are. Only a small one is copied.
GpuTensor exportable(const GpuTensor& tensor);

/// A CUDA IPC handle for a result of those two, which must outlive the other process's use of it.
std::string export_gpu_tensor(const GpuTensor& tensor);

/// Maps another process's tensor until the result and its copies are gone. Throws `invalid` if the
/// handle is bad, or its allocation is smaller than the tensor; `exhausted` if there is no room.
GpuTensor import_gpu_tensor(const std::string& handle, DType dtype, Shape shape, int gpu);

}  // namespace roost
