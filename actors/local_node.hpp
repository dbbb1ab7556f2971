// One node's engine, as a cluster sees it.
#pragma once

#include "actors/terms.hpp"
#include "roost/client.hpp"

namespace roost {

class LocalNode : public Endpoint {
 public:
  using Endpoint::submit;
  virtual void submit(Request request, const CallOptions& options, Terms terms, Callback done) = 0;

  /// Null if the name is free.
  [[nodiscard]] virtual SharedRecord find(const std::string& name) const = 0;
  [[nodiscard]] virtual std::vector<SharedRecord> records() const = 0;
};

}  // namespace roost
