// Loads the ONNX models of a Triton model repository into a node.
#pragma once

#include <filesystem>

#include "core/log.hpp"
#include "roost/roost.hpp"

namespace roost::cli {

class Repository {
 public:
  /// Finds the models' folders. Throws if `folder` cannot be read.
  explicit Repository(const std::filesystem::path& folder);

  /// A model that cannot be loaded is logged and left out. The graphs are not durable, since the
  /// repository is what lasts, and they replace nothing that is.
  void load(const Client& node, const Log& log) const;

 private:
  std::vector<std::filesystem::path> models_;
};

}  // namespace roost::cli
