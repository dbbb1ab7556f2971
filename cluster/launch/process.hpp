// Runs commands, and starts daemons that a later process can find and stop.
#pragma once

#include <sys/types.h>

#include <filesystem>

#include "roost/client.hpp"

namespace roost::cluster::launch {

struct Program {
  Strings arguments;
  /// Each NAME=VALUE.
  Strings environment;
};

/// This process's, without the variables whose entries begin with one of `dropped`.
Strings inherited_environment(const Strings& dropped = {});

/// Gives a command `input` on stdin, and returns its output. With a `mark`, that is only the rest
/// of the line after it, and a command that `stays` is then left running. Throws `unavailable`,
/// with the end of its stderr, if it fails or takes longer than `patience`.
std::string run_command(const Program& command, Seconds patience, std::string_view input = {},
                        std::string_view mark = {}, bool stays = false);

/// One of a host's processes, known by a file. A pid alone could by now be another's, so the file
/// also has the time at which the process began and the id of that boot.
class Daemon {
 public:
  Daemon(const std::filesystem::path& host_folder, const std::string& name);

  /// In a session of its own, with its output appended to its log.
  void start(const Program& program);

  /// 0 if it does not run.
  [[nodiscard]] pid_t pid() const;
  [[nodiscard]] bool is_paused() const;
  /// Does nothing if it does not run.
  void signal(int number) const;

  /// The last lines since it was started.
  [[nodiscard]] std::string log_end() const;

 private:
  std::filesystem::path record_;
  std::filesystem::path log_;
  pid_t pid_ = 0;
  std::string birth_;
  std::uint64_t log_offset_ = 0;
};

std::filesystem::path log_path(const std::filesystem::path& host_folder, const std::string& name);

}  // namespace roost::cluster::launch
