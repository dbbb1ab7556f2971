// An endpoint whose blocking calls end when a test says so, even while the node is silent.
#pragma once

#include <functional>
#include <utility>

#include "roost/client.hpp"

namespace roost {

class Interruptible final : public Endpoint {
 public:
  /// `inner` outlives it.
  Interruptible(Endpoint& inner, std::function<bool()> interrupted)
      : inner_(inner), interrupted_(std::move(interrupted)) {}

  void submit(Request request, const CallOptions& options, Callback done) override {
    inner_.submit(std::move(request), options, std::move(done));
  }

  Reply call(Request request, const CallOptions& options) override {
    // A quick call is over before it asks.
    if (interrupted_()) return Error(ErrorKind::timeout, "the call was interrupted");
    return inner_.call(std::move(request), {options.deadline, options.source, interrupted_});
  }

  void close() override { inner_.close(); }

 private:
  Endpoint& inner_;
  std::function<bool()> interrupted_;
};

}  // namespace roost
