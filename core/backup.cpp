// Writes the pieces of a backup to the caller's own disk.
#include "core/fail.hpp"
#include "core/files.hpp"
#include "core/text.hpp"
#include "roost/client.hpp"

namespace roost {

std::uint64_t Client::backup(const std::filesystem::path& folder,
                             const std::function<void(std::uint64_t)>& progress) const {
  std::error_code missing;
  const bool existed = std::filesystem::exists(folder, missing);
  if (existed &&
      !(std::filesystem::is_directory(folder) && std::filesystem::is_empty(folder, missing))) {
    fail(ErrorKind::conflict, "{} exists; a backup needs a new or empty folder",
         quote(folder.string()));
  }
  make_private_folder(folder);
  BackupPiece piece;
  try {
    NewFile file(folder / backup_file_name);
    std::uint64_t written = 0;
    while (!piece.last) {
      piece = call(ReadBackup{piece.backup});
      file.append({piece.bytes.data(), piece.bytes.bytes()});
      written += piece.bytes.bytes();
      if (progress) progress(written);
    }
    file.publish();
    return written;
  } catch (...) {
    if (piece.backup != 0 && !piece.last)
      submit(ReadBackup{piece.backup, true}, [](const Reply&) {});
    if (!existed) std::filesystem::remove(folder, missing);
    throw;
  }
}

}  // namespace roost
