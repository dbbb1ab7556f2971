// What the program prints: results on stdout, as text or JSON, and everything else on stderr.
#include "cli/output.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <system_error>

#include "core/fail.hpp"

namespace roost::cli {
namespace {

bool write_text(std::FILE* stream, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() &&
         std::fflush(stream) == 0;
}

// Paths need not be UTF-8.
std::string line_of(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace) + '\n';
}

}  // namespace

void print_result(const Common& common, const Json& json, std::string_view text) {
  if (!write_text(stdout, common.json ? line_of(json) : fmt::format("{}\n", text))) {
    fail(ErrorKind::exhausted, "cannot print the result: {}",
         std::generic_category().message(errno));
  }
}

void print_note(std::string_view text) {
  write_text(stderr, fmt::format("roost: {}\n", text));
}

int exit_status(ErrorKind kind) {
  return kind == ErrorKind::internal ? 1 : 2 + static_cast<int>(kind);
}

int print_error(const Common& common, const Error& error) {
  const std::string_view kind = to_string(error.kind());
  print_note(fmt::format("{}: {}", kind, error.what()));
  if (common.json) {
    write_text(stdout, line_of({{"error", {{"kind", kind}, {"message", error.what()}}}}));
  }
  return exit_status(error.kind());
}

std::string printable(std::string_view text) {
  std::string quoted = fmt::format("{:?}", text);
  return quoted.size() == text.size() + 2 && !text.empty() ? std::string(text) : quoted;
}

std::string format_bytes(std::uint64_t bytes) {
  constexpr std::array units{"B", "kB", "MB", "GB", "TB", "PB", "EB"};
  auto value = static_cast<double>(bytes);
  std::size_t unit = 0;
  while (value >= 999.5) {
    value /= 1000;
    ++unit;
  }
  return fmt::format("{:.3g} {}", value, units.at(unit));
}

std::string tabulate(const std::vector<Strings>& lines) {
  std::vector<std::size_t> widths(lines.at(0).size());
  for (const Strings& line : lines) {
    for (std::size_t i = 0; i < line.size(); ++i) widths[i] = std::max(widths[i], line[i].size());
  }
  std::string text;
  for (const Strings& line : lines) {
    if (!text.empty()) text += '\n';
    for (std::size_t i = 0; i + 1 < line.size(); ++i) {
      text += fmt::format("{:<{}}  ", line[i], widths[i]);
    }
    text += line.back();
  }
  return text;
}

Progress::~Progress() {
  if (line_open_) write_text(stderr, "\r\033[K");
}

void Progress::show_rows(std::int64_t done, std::int64_t rows) {
  show_share(static_cast<double>(done), static_cast<double>(rows),
             fmt::format("{} of {} rows", done, rows));
}

void Progress::show_bytes(std::uint64_t done, std::uint64_t bytes) {
  show_share(static_cast<double>(done), static_cast<double>(bytes),
             fmt::format("{} of {}", format_bytes(done), format_bytes(bytes)));
}

void Progress::show_seconds() {
  show(fmt::format("for {:.0f} s", Seconds(Clock::now() - start_).count()));
}

void Progress::show_share(double done, double all, std::string_view amount) {
  if (done <= 0 || done > all) return;
  constexpr int width = 20;
  const std::string filled(static_cast<std::size_t>(width * done / all), '#');
  show(fmt::format("{}{} ({:.0f}%), {:.0f} s left",
                   isatty(STDERR_FILENO) != 0 ? fmt::format("[{:-<{}}] ", filled, width) : "",
                   amount, 100 * done / all, (all - done) / per_second(done)));
}

void Progress::show_bytes(std::uint64_t done) {
  const auto rate = static_cast<std::uint64_t>(per_second(static_cast<double>(done)));
  show(fmt::format("{} at {}/s", format_bytes(done), format_bytes(rate)));
}

double Progress::per_second(double done) const {
  return done / Seconds(Clock::now() - start_).count();
}

void Progress::show(std::string_view state) {
  const auto now = Clock::now();
  if (now < next_) return;
  line_open_ = isatty(STDERR_FILENO) != 0;
  next_ = now + std::chrono::milliseconds(line_open_ ? 200 : 2000);
  const std::string line = fmt::format("{} {}", label_, state);
  write_text(stderr, line_open_ ? '\r' + line + "\033[K" : line + '\n');
}

}  // namespace roost::cli
