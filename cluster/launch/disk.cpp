// The launcher's small files, its lock, and the ends of logs.
#include "cluster/launch/disk.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <fstream>
#include <sstream>
#include <vector>

#include "core/fail.hpp"
#include "core/files.hpp"
#include "core/text.hpp"

namespace roost::cluster::launch {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t shown_lines = 6;
constexpr std::streamoff shown_bytes = 4096;

}  // namespace

Descriptor::Descriptor(int fd, std::string_view what) : fd_(fd) {
  if (fd < 0) cannot(what);
}

Descriptor::~Descriptor() {
  close(fd_);
}

fs::path Descriptor::path() const {
  return fmt::format("/proc/self/fd/{}", fd_);
}

void cannot(std::string_view what) {
  const int code = errno;
  const bool is_denied = code == EACCES || code == EPERM || code == EROFS;
  const bool is_exhausted = code == ENOSPC || code == EMFILE || code == ENOMEM || code == EAGAIN;
  fail(is_denied      ? ErrorKind::denied
       : is_exhausted ? ErrorKind::exhausted
                      : ErrorKind::invalid,
       "cannot {}: {}", what, std::generic_category().message(code));
}

std::optional<std::string> read_file(const fs::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file && (errno == ENOENT || errno == ENOTDIR || errno == ESRCH)) return std::nullopt;
  if (!file) cannot("read " + quote(path.string()));
  std::ostringstream text;
  text << file.rdbuf();
  return std::move(text).str();
}

void write_file(const fs::path& path, std::string_view text) {
  if (read_file(path) == text) return;
  // What a killed launcher left. The lock keeps live ones out.
  fs::remove(path.string() + ".partial");
  NewFile file(path);
  file.append(std::as_bytes(std::span(text)));
  file.publish();
}

std::string last_lines(const fs::path& path, std::uint64_t offset) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  file.seekg(
      std::max<std::streamoff>(static_cast<std::streamoff>(offset), file.tellg() - shown_bytes));
  std::deque<std::string> lines;
  for (std::string line; std::getline(file, line);) {
    std::erase(line, '\r');
    const auto is_unsafe = [](unsigned char c) { return c < ' ' || c > '~'; };
    std::ranges::replace_if(line, is_unsafe, '?');
    if (!line.empty()) lines.push_back("\n  " + line);
    if (lines.size() > shown_lines) lines.pop_front();
  }
  return fmt::format("{}", fmt::join(lines, ""));
}

FolderLock::FolderLock(const fs::path& folder)
    : file_(::open((folder / file_name).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600),
            "write in " + quote(folder.string())) {
  if (flock(file_.get(), LOCK_EX | LOCK_NB) == 0) return;
  if (errno != EWOULDBLOCK) cannot("lock " + quote(folder.string()));
  fail(ErrorKind::conflict, "another `roost up` or `roost down` is at work in {}",
       quote(folder.string()));
}

std::string this_program() {
  return fs::read_symlink("/proc/self/exe");
}

std::string random_text(std::size_t bytes) {
  std::vector<std::uint8_t> random(bytes);
  if (getentropy(random.data(), random.size()) != 0) cannot("get random bytes");
  return fmt::format("{:02x}", fmt::join(random, ""));
}

}  // namespace roost::cluster::launch
