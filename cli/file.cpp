// Reading a file at offsets, and replacing one all at once.
#include "cli/file.hpp"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <random>
#include <set>
#include <system_error>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace roost::cli {
namespace {

namespace fs = std::filesystem;
using Parts = std::initializer_list<std::span<const std::byte>>;
using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

[[noreturn]] void fail_named(std::string_view action, std::string_view name, int code = errno) {
  ErrorKind kind = ErrorKind::invalid;
  if (code == EACCES || code == EPERM || code == EROFS) kind = ErrorKind::denied;
  if (code == ENOSPC || code == EDQUOT || code == EFBIG) kind = ErrorKind::exhausted;
  fail(kind, "cannot {} {}: {}", action, name, std::generic_category().message(code));
}

[[noreturn]] void fail_file(std::string_view action, const std::string& path, int code = errno) {
  fail_named(action, quote(path), code);
}

bool write_all(const File& file, Parts parts) {
  for (const auto part : parts) {
    if (std::fwrite(part.data(), 1, part.size(), file.get()) != part.size()) return false;
  }
  return std::fflush(file.get()) == 0;
}

}  // namespace

InputFile::InputFile(std::string path) : path_(std::move(path)), file_(nullptr, std::fclose) {
  struct stat status {};
  if (stat(path_.c_str(), &status) != 0) fail_file("read", path_);
  if (!S_ISREG(status.st_mode)) {
    invalid("{} is {}, not a file", quote(path_),
            S_ISDIR(status.st_mode) ? "a folder" : "a pipe or device");
  }
  size_ = status.st_size;
  file_.reset(std::fopen(path_.c_str(), "rb"));
  if (!file_) fail_file("read", path_);
}

void InputFile::read(std::size_t offset, void* out, std::size_t bytes) const {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t count = pread(fileno(file_.get()), static_cast<char*>(out) + done, bytes - done,
                                static_cast<off_t>(offset + done));
    if (count < 0) fail_file("read", path_);
    if (count == 0)
      invalid("{} is truncated: it ends before byte {}", quote(path_), offset + bytes);
    done += count;
  }
}

std::string InputFile::read_text(std::size_t offset, std::size_t bytes) const {
  std::string text(bytes, '\0');
  read(offset, text.data(), bytes);
  return text;
}

std::shared_ptr<void> InputFile::map(std::size_t offset, std::size_t bytes) const {
  const std::size_t lead = offset % getpagesize();
  const std::size_t length = lead + bytes;
  void* start = mmap(nullptr, length, PROT_READ, MAP_SHARED, fileno(file_.get()),
                     static_cast<off_t>(offset - lead));
  if (start == MAP_FAILED) fail_file("read", path_);
  madvise(start, length, MADV_SEQUENTIAL);
  return {static_cast<char*>(start) + lead, [start, length](void*) { munmap(start, length); }};
}

ScratchFile::ScratchFile() {
  // /tmp is often memory.
  const char* folder = std::getenv("TMPDIR");
  path_ = folder != nullptr && *folder != '\0' ? folder : "/var/tmp";
  std::string name = path_ + "/roost-XXXXXX";
  const int descriptor = mkstemp(name.data());
  if (descriptor >= 0) {
    unlink(name.c_str());
    file_.reset(fdopen(descriptor, "w+b"));
  }
  if (!file_) fail_file("make a scratch file (see TMPDIR) in", path_);
}

void ScratchFile::append(const void* data, std::size_t bytes) {
  if (bytes > 0 && !write_all(file_, {{static_cast<const std::byte*>(data), bytes}})) {
    fail_file("write a scratch file (see TMPDIR) in", path_);
  }
  size_ += bytes;
}

std::string read_small_file(const std::string& path, std::string_view name,
                            std::size_t most_bytes) {
  const File file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file) fail_named("read", name);
  std::string text(most_bytes + 1, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  if (std::ferror(file.get()) != 0) fail_named("read", name);
  if (text.size() > most_bytes) invalid("{} has more than {} bytes", name, most_bytes);
  return text;
}

void replace_file(const std::string& path, Parts parts) {
  struct stat old {};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    const File file(std::fopen(path.c_str(), "wb"), std::fclose);
    if (!file || !write_all(file, parts)) fail_file("write", path);
    return;
  }

  // A link stays a link, and a private file stays private.
  const fs::path target = exists ? fs::canonical(path) : fs::path(path);
  const fs::path draft = target.parent_path() / fmt::format(".roost-{:x}", std::random_device()());
  const File file(std::fopen(draft.c_str(), "wbx"), std::fclose);
  if (!file) fail_file("write", path);
  if ((exists && fchmod(fileno(file.get()), old.st_mode & ACCESSPERMS) != 0) ||
      !write_all(file, parts) || fsync(fileno(file.get())) != 0 ||
      std::rename(draft.c_str(), target.c_str()) != 0) {
    const int code = errno;
    unlink(draft.c_str());
    fail_file("write", path, code);
  }
}

std::optional<std::string> find_repeated_file(const std::vector<std::string>& paths) {
  std::set<fs::path> seen;
  for (const std::string& path : paths) {
    std::error_code ignored;  // Writing reports a bad path.
    if (fs::is_other(path, ignored)) continue;
    const fs::path file = fs::weakly_canonical(fs::absolute(path, ignored), ignored);
    if (!file.empty() && !seen.insert(file).second) return path;
  }
  return std::nullopt;
}

void make_folder(const std::string& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) fail_file("make the folder", path, error.value());
}

}  // namespace roost::cli
