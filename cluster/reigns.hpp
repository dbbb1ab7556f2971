// The pieces of which this member is the primary, and the writes that come for them.
#pragma once

#include "cluster/reign.hpp"

namespace roost::cluster {

/// For a piece's primary; at any other node it is `Undone`.
struct WritePiece {
  static constexpr const char* tag = "write";
  using Result = Reply;
  Alias piece;
  /// Of the local name.
  Request request;
  /// Unless it is 0, the write is only checked and held, and the reply is `Done`. It goes on with
  /// `Decide`, or is dropped when this claim ends.
  std::uint64_t claim = 0;
};

struct Decide {
  static constexpr const char* tag = "decide";
  using Result = Reply;
  Alias piece;
  std::uint64_t claim = 0;
};

class Reigns {
 public:
  explicit Reigns(Parts& parts);

  /// Null unless it lasts.
  [[nodiscard]] std::shared_ptr<Reign> find(const std::string& local) const;
  /// One that serves. It waits briefly if this node is about to take over, else throws `Undone`.
  Later<std::shared_ptr<Reign>> await(std::string local, Deadline deadline);
  /// Takes over under a new epoch, if every copy that is listed before this one is on a dead node.
  Later<Done> take_over(std::string local);

  void add_lag_to(NodeStats& stats) const;
  void end_all();

 private:
  Later<Reply> write(WritePiece write, Caller caller);
  Later<Reply> decide(Decide decision, Caller caller);
  void observe(const std::string& local);

  Parts& parts_;
  std::map<std::string, std::shared_ptr<Reign>> reigns_;
  Signal begun_;
};

}  // namespace roost::cluster
