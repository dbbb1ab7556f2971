// Compiles generated source, with no need of a driver.
#pragma once

#include <string>
#include <vector>

namespace roost::cuda {

/// Threads may compile at once.
class Nvrtc {
 public:
  explicit Nvrtc(int architecture);

  /// All but the source that a binary depends on.
  [[nodiscard]] const std::string& identity() const { return identity_; }
  /// A cubin or, for a GPU that is newer than this NVRTC, PTX for its driver to finish.
  [[nodiscard]] std::string compile(const std::string& source) const;

 private:
  bool knows_gpu_ = false;
  std::vector<std::string> options_;
  std::string identity_;
};

}  // namespace roost::cuda
