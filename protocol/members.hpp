// The nodes that a client may use: those that it was given, and those that their cluster lists.
#pragma once

#include <memory>
#include <vector>

#include "protocol/rpc.hpp"

namespace roost::protocol {

/// Belongs to whoever drives the loop, and outlives its promises.
class Members {
 public:
  /// At least one.
  explicit Members(const std::vector<Route>& given);

  /// Tries the node last used and then the others, and prefers one that serves. Once it has reached
  /// a cluster it accepts no other; once it has reached a lone node it tries no other.
  kj::Promise<kj::Own<Rpc>> open(Loop& loop);

  /// Keeps the list fresh, and resolves once the node behind `rpc` has stopped serving and another
  /// member agrees that it is down. `open` then begins with that member. It never resolves for a
  /// lone node, and asks that nothing.
  kj::Promise<void> watch(Loop& loop, Rpc& rpc);

  /// Of the node last used, for errors.
  [[nodiscard]] std::string name() const { return current_->name(); }

 private:
  using Routes = std::vector<std::shared_ptr<const Route>>;

  /// Without `current_`.
  [[nodiscard]] Routes others() const;
  void learn(const Nodes& view);
  kj::Promise<void> find_successor(Loop& loop);

  Routes given_;
  Routes learned_;
  std::shared_ptr<const Route> current_;
  /// The other member that last answered, if any.
  std::shared_ptr<const Route> witness_;
  /// Empty for a lone node, and unset until one is reached.
  std::optional<std::string> cluster_;
  /// The member at `current_`.
  std::string self_;
};

}  // namespace roost::protocol
