// The launcher's small files, its lock, and the ends of logs.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace roost::cluster::launch {

/// Closes with its scope.
class Descriptor {
 public:
  /// Takes what a system call returned, and throws if that is a failure to do `what`.
  Descriptor(int fd, std::string_view what);
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  [[nodiscard]] int get() const { return fd_; }
  /// By which this process can open it again.
  [[nodiscard]] std::filesystem::path path() const;

 private:
  int fd_;
};

/// Throws for the system call that has just failed.
[[noreturn]] void cannot(std::string_view what);

/// Nothing if there is no such file.
std::optional<std::string> read_file(const std::filesystem::path& path);

/// All at once, with mode 0600. Nothing is written if the file has that text.
void write_file(const std::filesystem::path& path, std::string_view text);

/// The last few lines from `offset` on, indented, and safe to show in a terminal.
std::string last_lines(const std::filesystem::path& path, std::uint64_t offset = 0);

/// Keeps every other `up` and `down` out of a folder. Throws `conflict` if one is at work.
class FolderLock {
 public:
  static constexpr std::string_view file_name = "launch.lock";

  explicit FolderLock(const std::filesystem::path& folder);

 private:
  Descriptor file_;
};

std::string this_program();

/// Hexadecimal digits, fit for a secret.
std::string random_text(std::size_t bytes);

}  // namespace roost::cluster::launch
