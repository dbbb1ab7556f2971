// Runs commands, and starts daemons that a later process can find and stop.
#include "cluster/launch/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <iterator>
#include <sstream>
#include <thread>

#include "cluster/launch/disk.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace roost::cluster::launch {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_output_bytes = std::size_t{16} << 20;
constexpr std::uintmax_t rotated_log_bytes = std::uintmax_t{64} << 20;

std::vector<char*> pointers_to(const Strings& texts) {
  std::vector<char*> pointers;
  for (const std::string& text : texts) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// It gets no terminal, no other descriptor and no handling of signals from this process.
pid_t spawn(const Program& program, std::array<int, 3> streams) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int to = 0; to < 3; ++to) posix_spawn_file_actions_adddup2(&actions, streams.at(to), to);
  posix_spawn_file_actions_addclosefrom_np(&actions, 3);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  pid_t pid = 0;
  const int code =
      posix_spawnp(&pid, program.arguments.at(0).c_str(), &actions, &attributes,
                   pointers_to(program.arguments).data(), pointers_to(program.environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (code == 0) return pid;
  if (code == ENOENT) {
    const std::string& name = program.arguments[0];
    fail(ErrorKind::not_found, "the program {} is not installed, or not on the PATH{}", quote(name),
         name == "etcd" ? "; Debian's package is etcd-server" : "");
  }
  errno = code;
  cannot("run " + quote(program.arguments[0]));
}

std::optional<std::string> line_after(std::string_view mark, const std::string& output) {
  const std::size_t start = mark.empty() ? std::string::npos : output.find(mark);
  if (start == std::string::npos) return std::nullopt;
  const std::size_t end = output.find('\n', start + mark.size());
  if (end == std::string::npos) return std::nullopt;
  return output.substr(start + mark.size(), end - start - mark.size());
}

std::string read_output(int pipe, std::string_view mark, Deadline deadline) {
  std::string output;
  std::array<char, 1 << 16> piece{};
  while (Deadline::clock::now() < deadline && output.size() < most_output_bytes &&
         !line_after(mark, output)) {
    pollfd readable{pipe, POLLIN, 0};
    if (poll(&readable, 1, 100) <= 0) continue;
    const ssize_t count = read(pipe, piece.data(), piece.size());
    if (count <= 0) break;
    output.append(piece.data(), count);
  }
  return output;
}

// Its status, or nothing if it had to be killed.
std::optional<int> reap(pid_t child, Deadline deadline) {
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (Deadline::clock::now() >= deadline) {
      kill(-child, SIGKILL);  // With a proxy that `ssh` may have started.
      waitpid(child, &status, 0);
      return std::nullopt;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return status;
}

struct Life {
  std::string birth;
  bool is_over = true;
  bool is_paused = false;
};

Life life_of(pid_t pid) {
  const std::string stat = read_file(fmt::format("/proc/{}/stat", pid)).value_or("");
  // The fields from the third on. The second is a name, which may hold anything.
  std::istringstream rest(stat.substr(stat.rfind(')') + 1));
  const Strings fields(std::istream_iterator<std::string>(rest), {});
  if (fields.size() < 20) return {};
  const std::string& state = fields[0];
  const std::string& threads = fields[17];
  const std::string boot = read_file("/proc/sys/kernel/random/boot_id").value_or("");
  // A process keeps its ports and locks until the last of its threads has gone.
  return {fields[19] + '@' + boot.substr(0, boot.find('\n')),
          (state == "Z" || state == "X") && (threads == "1" || threads == "0"), state == "T"};
}

}  // namespace

Strings inherited_environment(const Strings& dropped) {
  Strings kept;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const auto begins = [&](const std::string& prefix) { return text.starts_with(prefix); };
    if (std::ranges::none_of(dropped, begins)) kept.emplace_back(text);
  }
  return kept;
}

std::string run_command(const Program& command, Seconds patience, std::string_view input,
                        std::string_view mark, bool stays) {
  // Unlike pipes, these two never block whoever writes them.
  const Descriptor in(memfd_create("input", MFD_CLOEXEC), "make a file in memory");
  const Descriptor errors(memfd_create("errors", MFD_CLOEXEC), "make a file in memory");
  if (pwrite(in.get(), input.data(), input.size(), 0) != std::ssize(input)) cannot("write input");
  std::array ends{-1, -1};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) cannot("make a pipe");
  const Descriptor out(ends[0], "make a pipe");
  const pid_t child =
      spawn(command, {in.get(), Descriptor(ends[1], "make a pipe").get(), errors.get()});

  const Deadline deadline = deadline_after(patience);
  std::string output = read_output(out.get(), mark, deadline);
  const std::optional<std::string> line = line_after(mark, output);
  if (line && stays) return *line;
  const std::optional<int> status = reap(child, deadline);
  if (line) return *line;
  if (status == 0 && mark.empty()) return output;
  const std::string outcome = !status ? fmt::format("did not answer within {} s", patience.count())
                              : WIFSIGNALED(*status)
                                  ? fmt::format("was ended by signal {}", WTERMSIG(*status))
                                  : fmt::format("exited with status {}", WEXITSTATUS(*status));
  fail(ErrorKind::unavailable, "{} {}{}", quote(command.arguments[0]), outcome,
       last_lines(errors.path()));
}

fs::path log_path(const fs::path& host_folder, const std::string& name) {
  return host_folder / "logs" / (name + ".log");
}

Daemon::Daemon(const fs::path& host_folder, const std::string& name)
    : record_(host_folder / "run" / (name + ".pid")), log_(log_path(host_folder, name)) {
  std::istringstream(read_file(record_).value_or("")) >> pid_ >> birth_ >> log_offset_;
}

void Daemon::start(const Program& program) {
  if (fs::exists(log_) && fs::file_size(log_) > rotated_log_bytes) {
    fs::rename(log_, log_.string() + ".old");
  }
  const Descriptor nothing(::open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null");
  const Descriptor log(::open(log_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600),
                       "write " + quote(log_.string()));
  log_offset_ = fs::file_size(log_);
  pid_ = spawn(program, {nothing.get(), log.get(), log.get()});
  birth_ = life_of(pid_).birth;
  try {
    write_file(record_, fmt::format("{} {} {}\n", pid_, birth_, log_offset_));
  } catch (...) {
    signal(SIGKILL);  // Nobody could find it again.
    throw;
  }
}

pid_t Daemon::pid() const {
  if (pid_ <= 0) return 0;
  const Life life = life_of(pid_);
  return !life.is_over && life.birth == birth_ ? pid_ : 0;
}

bool Daemon::is_paused() const {
  return pid() != 0 && life_of(pid_).is_paused;
}

void Daemon::signal(int number) const {
  if (pid() != 0) kill(pid_, number);
}

std::string Daemon::log_end() const {
  return last_lines(log_, log_offset_);
}

}  // namespace roost::cluster::launch
