// The files beside a model that hold its weights.
#pragma once

#include <filesystem>
#include <map>

#include "roost/tensor.hpp"

namespace roost::onnx {

class Folder {
 public:
  explicit Folder(const std::filesystem::path& model);

  /// Throws `invalid` if `location` leaves the folder or the file is too short.
  Tensor read(const std::string& location, std::uint64_t offset, DType dtype, const Shape& shape);

 private:
  [[nodiscard]] std::filesystem::path resolve(const std::string& location) const;

  std::filesystem::path folder_;
  /// Where the model really is, if it is a link.
  std::filesystem::path real_folder_;
  std::map<std::filesystem::path, std::uint64_t> bytes_read_;
};

}  // namespace roost::onnx
