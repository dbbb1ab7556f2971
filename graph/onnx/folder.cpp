// The files beside a model that hold its weights.
#include "graph/onnx/folder.hpp"

#include <algorithm>
#include <fstream>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace roost::onnx {

namespace fs = std::filesystem;

Folder::Folder(const fs::path& model)
    : folder_(fs::canonical(fs::absolute(model).parent_path())),
      real_folder_(fs::canonical(model).parent_path()) {}

fs::path Folder::resolve(const std::string& location) const {
  const fs::path relative = location;
  if (location.find('\0') != std::string::npos || relative.is_absolute() ||
      std::find(relative.begin(), relative.end(), "..") != relative.end()) {
    invalid("{} is outside the model's folder", quote(location));
  }
  std::error_code error;
  fs::path file = fs::canonical(folder_ / relative, error);
  if (error) invalid("cannot open {}: {}", quote(location), error.message());
  const bool is_inside = std::ranges::mismatch(folder_, file).in1 == folder_.end();
  // In Hugging Face's cache both files are links into one folder, which is then the model's own.
  const bool is_cached = real_folder_.filename() == "blobs" && file.parent_path() == real_folder_;
  if (!is_inside && !is_cached) invalid("{} links outside the model's folder", quote(location));
  if (!fs::is_regular_file(file)) invalid("{} is not a file", quote(location));
  return file;
}

Tensor Folder::read(const std::string& location, std::uint64_t offset, DType dtype,
                    const Shape& shape) {
  constexpr std::uint64_t most_rereads = 8;
  const fs::path path = resolve(location);
  const std::uint64_t size = fs::file_size(path);
  const std::uint64_t bytes = byte_size(dtype, shape);
  if (offset > size || bytes > size - offset) {
    invalid("{} is cut short: it has {} bytes, and {} are needed from {}", quote(location), size,
            bytes, offset);
  }
  // Tied weights may share bytes, but a small file must not fill the memory.
  if ((bytes_read_[path] += bytes) > most_rereads * size) {
    invalid("the tensors in {} overlap many times", quote(location));
  }
  Tensor tensor(dtype, shape);
  std::ifstream file(path, std::ios::binary);
  if (!file.seekg(offset).read(reinterpret_cast<char*>(tensor.data()), bytes)) {
    invalid("cannot read {}", quote(location));
  }
  return tensor;
}

}  // namespace roost::onnx
