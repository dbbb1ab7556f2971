// Reads the heads of requests and writes those of responses, with KJ-HTTP.
#pragma once

#include <kj/compat/http.h>

#include "protocol/http/message.hpp"

namespace roost::protocol::http {

class Heads {
 public:
  Heads() : Heads(kj::HttpHeaderTable::Builder()) {}

  /// `text` ends with the empty line, and is overwritten. Throws `invalid`, also for a body whose
  /// end two readers could find in different places, or `unsupported`.
  [[nodiscard]] Head parse(kj::ArrayPtr<char> text) const;

  [[nodiscard]] kj::String write(const Response& response, bool is_last) const;

 private:
  explicit Heads(kj::HttpHeaderTable::Builder builder);

  kj::HttpHeaderId authorization_;
  kj::HttpHeaderId content_encoding_;
  kj::HttpHeaderId accept_encoding_;
  kj::HttpHeaderId expect_;
  kj::HttpHeaderId json_length_;
  kj::Own<kj::HttpHeaderTable> table_;
};

}  // namespace roost::protocol::http
