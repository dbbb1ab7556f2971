// Keeps the requests of one source in order where they touch the same name, though each may take
// its own way through the cluster.
#pragma once

#include <map>

#include "cluster/waiting.hpp"
#include "roost/value.hpp"

namespace roost::cluster {

class Order {
 public:
  struct Touches {
    std::uint64_t source = 0;
    Strings reads;
    Strings writes;
    /// What it reads depends on a write that is still under way.
    bool reads_anything = false;
    /// If not, its caller waits for it, and so sends nothing that could overtake it.
    bool holds_up = true;
  };
  /// Those that came later wait while it lives.
  using Turn = std::vector<std::shared_ptr<void>>;

  explicit Order(Loop& loop) : loop_(loop) {}

  /// It takes its place at once, and returns when those ahead of it have ended.
  Later<Turn> enter(const Touches& touches);

 private:
  /// Requests that follow each other in one shared mode go together.
  enum class Mode : std::uint8_t { reading, writing, alone };
  struct Phase;
  /// A source and a name; without a name, the source's writes and what may read anything.
  using Lane = std::pair<std::uint64_t, std::string>;

  void join(const Lane& lane, Mode mode, bool holds_up, Turn& turn,
            std::vector<Later<Done>>& ahead);

  Loop& loop_;
  std::map<Lane, std::weak_ptr<Phase>> lanes_;
};

}  // namespace roost::cluster
