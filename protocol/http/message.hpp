// What Roost reads from the head of an HTTP request, and what it puts in a response.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "roost/error.hpp"
#include "roost/limits.hpp"
#include "roost/tensor.hpp"

namespace roost::protocol::http {

enum class Coding : std::uint8_t { identity, gzip, deflate };

struct Head {
  enum class Verb : std::uint8_t { get, head, post, other };

  Verb verb = Verb::other;
  std::string path;  ///< Not yet decoded, and without a query.
  std::optional<std::string> token;
  /// Of the body as it is sent; nothing if it comes in chunks.
  std::optional<std::uint64_t> body_bytes = 0;
  /// Of the JSON that binary data follows, before compression.
  std::optional<std::uint64_t> json_bytes;
  /// Of the body; nothing for one that Roost does not know.
  std::optional<Coding> coding = Coding::identity;
  Coding wanted_coding = Coding::identity;
  bool awaits_continue = false;
  bool is_last = false;  ///< On its connection.

  /// Throws `exhausted` if the body may not have so many bytes, with or without compression.
  void check_size(std::uint64_t bytes) const;
};

struct Response {
  int status = 200;
  std::string_view type = "application/json";
  std::vector<Tensor> parts;  ///< Of the body, as uint8.
  std::optional<std::size_t> json_bytes;
  Coding coding = Coding::identity;
  std::string_view allowed_verbs;
  std::optional<Error> error;

  [[nodiscard]] std::size_t body_bytes() const;
};

Response response_of(std::string_view json, int status = 200);

/// With the status that stands for the error's kind, unless another is given.
Response response_of(const Error& error, int status = 0);

/// `text` as a JSON string. Bytes that are not UTF-8 are replaced.
std::string json_string(std::string_view text);

}  // namespace roost::protocol::http
