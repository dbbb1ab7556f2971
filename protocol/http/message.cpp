// Bounds bodies, and makes the plain responses.
#include "protocol/http/message.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace roost::protocol::http {
namespace {

int status_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::invalid: return 400;
    case ErrorKind::denied: return 401;
    case ErrorKind::not_found: return 404;
    case ErrorKind::conflict: return 409;
    case ErrorKind::exhausted: return 413;
    case ErrorKind::overloaded: return 429;
    case ErrorKind::unsupported: return 501;
    case ErrorKind::unavailable: return 503;
    case ErrorKind::timeout: return 504;
    case ErrorKind::internal: break;
  }
  return 500;
}

}  // namespace

void Head::check_size(std::uint64_t bytes) const {
  if (bytes > Limits::http_body_bytes) {
    fail(ErrorKind::exhausted, "the body has more than {} bytes, which is the limit",
         Limits::http_body_bytes);
  }
  if (json_bytes.value_or(bytes) > Limits::http_json_bytes) {
    fail(ErrorKind::exhausted,
         "the JSON has more than {} bytes, which is the limit; send tensors as binary data",
         Limits::http_json_bytes);
  }
}

std::size_t Response::body_bytes() const {
  std::size_t bytes = 0;
  for (const Tensor& part : parts) bytes += part.bytes();
  return bytes;
}

Response response_of(std::string_view json, int status) {
  Response response{.status = status};
  response.parts.emplace_back(std::vector<std::uint8_t>(json.begin(), json.end()));
  return response;
}

Response response_of(const Error& error, int status) {
  Response response = response_of(fmt::format(R"({{"error":{}}})", json_string(error.what())),
                                  status != 0 ? status : status_of(error.kind()));
  response.error = error;
  return response;
}

}  // namespace roost::protocol::http
