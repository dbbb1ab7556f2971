// How the program reaches a node: its address, token, authorities and timeout.
#include "cli/access.hpp"

#include <cstdlib>

#include "cli/file.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace roost::cli {
namespace {

constexpr std::size_t token_file_bytes = 4096;

std::string without_line_ending(std::string text) {
  text.erase(text.find_last_not_of("\r\n") + 1);
  return text;
}

}  // namespace

std::optional<std::string> find_token(const Common& common) {
  if (common.token_file.empty()) {
    const char* value = std::getenv("ROOST_TOKEN");
    if (value == nullptr || *value == '\0') return std::nullopt;
    return without_line_ending(value);
  }
  std::string token = without_line_ending(read_small_file(common.token_file, token_file_bytes));
  if (token.empty() || token.find('\n') != std::string::npos) {
    invalid("{} must hold a token on one line, as `openssl rand -hex 32` prints",
            quote(common.token_file));
  }
  return token;
}

Seconds call_timeout(const Common& common) {
  const Seconds timeout(common.timeout_seconds.value_or(Limits::default_timeout.count()));
  if (!(timeout.count() > 0)) invalid("--timeout is {}, but must be above 0", timeout.count());
  return timeout;
}

Client connect(const Common& common) {
  const Seconds timeout = call_timeout(common);
  const ConnectOptions options{.token = find_token(common), .ca = common.ca, .timeout = timeout};
  return roost::connect(common.address, options).with_timeout(timeout);
}

}  // namespace roost::cli
