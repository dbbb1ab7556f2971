// Files that survive a power cut, and that only their owner can read.
#include "core/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace roost {
namespace {

[[noreturn]] void cannot(std::string_view what, const std::filesystem::path& path, int code) {
  const ErrorKind kind = code == ENOSPC || code == EDQUOT || code == EFBIG  ? ErrorKind::exhausted
                         : code == EACCES || code == EPERM || code == EROFS ? ErrorKind::denied
                         : code == EIO                                      ? ErrorKind::unavailable
                                                                            : ErrorKind::invalid;
  fail(kind, "cannot {} {}: {}", what, quote(path.string()), std::generic_category().message(code));
}

}  // namespace

void make_private_folder(const std::filesystem::path& folder) {
  std::error_code error;
  const auto whole = std::filesystem::absolute(folder, error);
  auto existing = whole;
  while (existing.has_relative_path() && !std::filesystem::exists(existing, error))
    existing = existing.parent_path();
  std::filesystem::create_directories(folder, error);
  if (error) cannot("make the folder", folder, error.value());
  if (chmod(folder.c_str(), S_IRWXU) != 0) cannot("restrict access to", folder, errno);
  for (auto made = whole; made != existing; made = made.parent_path())
    sync_folder(made.parent_path());
}

void claim_private_folder(const std::filesystem::path& folder) {
  struct stat status {};
  if ((mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) ||
      lstat(folder.c_str(), &status) != 0) {
    cannot("make the folder", folder, errno);
  }
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 0077) != 0) {
    fail(ErrorKind::denied, "{} must be a folder of this user's, with mode 0700",
         quote(folder.string()));
  }
}

void sync_folder(const std::filesystem::path& folder) {
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) cannot("open", folder, errno);
  const int code = fsync(descriptor) == 0 ? 0 : errno;
  close(descriptor);
  if (code != 0) cannot("sync", folder, code);
}

NewFile::NewFile(std::filesystem::path path)
    : path_(std::move(path)),
      partial_(path_.string() + ".partial"),
      descriptor_(::open(partial_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) {
  if (descriptor_ < 0) cannot("create", partial_, errno);
}

NewFile::~NewFile() {
  close(descriptor_);
  unlink(partial_.c_str());
}

void NewFile::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) cannot("write", partial_, errno);
    if (written > 0) bytes = bytes.subspan(written);
  }
}

void NewFile::publish() {
  if (fsync(descriptor_) != 0) cannot("sync", partial_, errno);
  if (rename(partial_.c_str(), path_.c_str()) != 0) cannot("create", path_, errno);
  sync_folder(path_.parent_path());
}

}  // namespace roost
