// Reading a file at offsets, and replacing one all at once.
#pragma once

#include <cstddef>
#include <cstdio>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace roost::cli {

class InputFile {
 public:
  explicit InputFile(std::string path);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::size_t size() const { return size_; }

  /// Throws `invalid` if the file ends first.
  void read(std::size_t offset, void* out, std::size_t bytes) const;
  [[nodiscard]] std::string read_text(std::size_t offset, std::size_t bytes) const;
  /// Pages that the kernel reads and drops as it needs. They may outlive this object.
  [[nodiscard]] std::shared_ptr<void> map(std::size_t offset, std::size_t bytes) const;

 protected:
  InputFile() : file_(nullptr, std::fclose) {}

  std::string path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  std::size_t size_ = 0;
};

/// A nameless file in $TMPDIR, else /var/tmp, for what may not fit in memory.
class ScratchFile : public InputFile {
 public:
  ScratchFile();

  void append(const void* data, std::size_t bytes);
};

/// All of a file or pipe. Throws `invalid` if that is more than `most_bytes`.
/// Errors call it `name`.
std::string read_small_file(const std::string& path, std::string_view name, std::size_t most_bytes);

/// Readers see the old content or all of the new. A pipe or device is written directly.
void replace_file(const std::string& path, std::initializer_list<std::span<const std::byte>> parts);

/// A path that leads to the same file as an earlier one. A pipe takes one thing after another, and
/// does not count.
std::optional<std::string> find_repeated_file(const std::vector<std::string>& paths);

/// With its parents. It may be there already.
void make_folder(const std::string& path);

}  // namespace roost::cli
