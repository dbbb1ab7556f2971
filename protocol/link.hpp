// The client's side of one connection: sends requests in order, and gathers their replies.
#pragma once

#include <kj/async-io.h>

#include <memory>
#include <string>

#include "roost/client.hpp"

namespace roost::protocol {

/// Used only by the thread that drives its loop.
class Link {
 public:
  /// `peer` names the node in errors.
  Link(kj::Own<kj::AsyncIoStream> stream, std::string peer);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  /// Answers what is pending with `unavailable`. Nothing is ever sent twice.
  ~Link();

  void submit(Request request, Deadline deadline, Callback done);

  /// The connection is lost. What is pending stays so until the link is destroyed, since until then
  /// its messages may refer to the requests' tensors.
  [[nodiscard]] bool broken() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace roost::protocol
