// What the program prints: results on stdout, as text or JSON, and everything else on stderr.
#pragma once

#include <chrono>
#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "cli/commands.hpp"

namespace roost::cli {

using Json = nlohmann::ordered_json;

/// Prints one of the two forms of a result, and a newline.
void print_result(const Common& common, const Json& json, std::string_view text);

void print_note(std::string_view text);

int exit_status(ErrorKind kind);

/// Returns the exit status for the error's kind.
int print_error(const Common& common, const Error& error);

/// `text` itself or, where a terminal or a reader could mistake it, escaped and in quotes.
std::string printable(std::string_view text);

/// Such as "1.5 GB".
std::string format_bytes(std::uint64_t bytes);

/// Lines with their cells aligned.
std::string tabulate(const std::vector<Strings>& lines);

/// Shows how far some work has come, once it has taken long enough to wonder.
class Progress {
 public:
  explicit Progress(std::string_view label) : label_(label) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void show_rows(std::int64_t done, std::int64_t rows);
  void show_bytes(std::uint64_t done, std::uint64_t bytes);
  /// For work of unknown length.
  void show_bytes(std::uint64_t done);
  void show_seconds();

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] double per_second(double done) const;
  void show_share(double done, double all, std::string_view amount);
  void show(std::string_view state);

  std::string label_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_ = start_ + std::chrono::milliseconds(500);
  bool line_open_ = false;
};

}  // namespace roost::cli
