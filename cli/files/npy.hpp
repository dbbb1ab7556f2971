// NumPy's .npy format, versions 1 to 3.
#pragma once

#include "cli/files/array.hpp"

namespace roost::cli {

/// Throws `invalid`, naming the cause, unless those bytes are exactly the array that they describe.
Array open_npy(std::shared_ptr<const InputFile> file, std::size_t offset, std::size_t bytes,
               std::string name);

/// With a note on stderr, float32 for bfloat16, which NumPy lacks; else the tensor itself.
Tensor for_numpy(const Tensor& tensor);

void write_npy(const std::string& path, const Tensor& tensor);

}  // namespace roost::cli
