// Compiled kernels that outlast a process. A file is a digest of its name and value, then the
// value.
#include "device/cuda/recipes/disk_cache.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <fstream>
#include <vector>

#include "core/files.hpp"
#include "roost/error.hpp"

namespace roost::cuda {
namespace {

namespace fs = std::filesystem;

std::string digest(std::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace

fs::path kernel_folder() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return fs::path(value != nullptr && *value == '/' ? value : "");
  };
  if (const auto cache = variable("XDG_CACHE_HOME"); !cache.empty()) return cache / "roost/kernels";
  const fs::path home = variable("HOME");
  return home.empty() ? home : home / ".cache/roost/kernels";
}

// Whoever can write there chooses the code that the GPU runs.
bool DiskCache::is_private() const {
  struct stat status {};
  return stat(folder_.c_str(), &status) == 0 && status.st_uid == geteuid() &&
         (status.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  if (!is_private()) return {};
  const std::string name = digest(key);
  const fs::path path = folder_ / name;
  std::error_code error;
  const std::uintmax_t bytes = fs::file_size(path, error);
  if (error || bytes < name.size() || bytes > bounds_.bytes) return {};
  std::string text(bytes, '\0');
  std::ifstream(path, std::ios::binary).read(text.data(), std::ssize(text));
  std::string value = text.substr(name.size());
  if (!text.starts_with(digest(name + value))) return {};
  fs::last_write_time(path, fs::file_time_type::clock::now(), error);
  return value;
}

void DiskCache::store(std::string_view key, std::string_view value) {
  if (folder_.empty()) return;
  try {
    if (!fs::exists(folder_)) make_private_folder(folder_);
    if (!is_private()) return;
    const std::string name = digest(key);
    const std::string text = digest(name + std::string(value)).append(value);
    NewFile file(folder_ / name);
    file.append(std::as_bytes(std::span(text)));
    file.publish();
    if (stores_++ % bounds_.stores == 0) trim();
  } catch (const std::runtime_error&) {
    // The disk is full or read-only, or another process is storing the same kernel.
  }
}

void DiskCache::trim() const {
  std::vector<std::tuple<fs::file_time_type, std::uintmax_t, fs::path>> files;
  std::error_code gone;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    const std::uintmax_t bytes = entry.file_size(gone);
    if (!gone) files.emplace_back(entry.last_write_time(gone), bytes, entry.path());
  }
  std::ranges::sort(files, std::greater());
  std::uintmax_t total = 0;
  std::size_t count = 0;
  for (const auto& [time, bytes, path] : files) {
    total += bytes;
    if (++count > bounds_.files || total > bounds_.bytes) fs::remove(path, gone);
  }
}

}  // namespace roost::cuda
