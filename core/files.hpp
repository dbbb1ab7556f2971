// Files that survive a power cut, and that only their owner can read.
#pragma once

#include <filesystem>
#include <span>
#include <string_view>

namespace roost {

/// The one file in a folder that `Client::backup` has made.
inline constexpr std::string_view backup_file_name = "backup.roost";

/// Makes the folder and its parents. The folder itself gets mode 0700, even if it was there.
void make_private_folder(const std::filesystem::path& folder);

/// For one under a shared temporary folder, where anyone may have made it first. Throws `denied`
/// unless it is new, or this user's with mode 0700.
void claim_private_folder(const std::filesystem::path& folder);

void sync_folder(const std::filesystem::path& folder);

/// Appears under its name, whole and synced, or not at all.
class NewFile {
 public:
  explicit NewFile(std::filesystem::path path);
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;
  ~NewFile();

  void append(std::span<const std::byte> bytes);
  void publish();

 private:
  std::filesystem::path path_;
  std::filesystem::path partial_;
  int descriptor_;
};

}  // namespace roost
