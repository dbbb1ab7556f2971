// Compiled kernels that outlast a process.
#pragma once

#include <atomic>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace roost::cuda {

/// roost/kernels in the user's cache folder, or empty if there is none.
std::filesystem::path kernel_folder();

/// Threads and processes may share a folder. Whatever goes wrong with it is just a miss.
class DiskCache {
 public:
  struct Bounds {
    std::size_t files = 4096;
    std::uintmax_t bytes = std::uintmax_t{256} << 20;
    /// They are enforced at the first store, and then after every so many.
    unsigned stores = 32;
  };

  DiskCache(std::filesystem::path folder, Bounds bounds)
      : folder_(std::move(folder)), bounds_(bounds) {}

  [[nodiscard]] std::optional<std::string> find(std::string_view key) const;
  void store(std::string_view key, std::string_view value);

 private:
  [[nodiscard]] bool is_private() const;
  void trim() const;

  std::filesystem::path folder_;
  Bounds bounds_;
  std::atomic<unsigned> stores_ = 0;
};

}  // namespace roost::cuda
