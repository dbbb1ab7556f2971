// This member's copies of tables and rings, as their primaries write to them.
#pragma once

#include <map>

#include "cluster/digest.hpp"
#include "cluster/entry.hpp"
#include "cluster/peers.hpp"

namespace roost::cluster {

/// Names one write among all that a piece's primaries have sent on.
struct Stamp {
  std::uint64_t epoch = 0;
  std::uint64_t count = 0;

  auto operator<=>(const Stamp&) const = default;
};

/// A write that the primary has checked. It is `Undone` if the epoch is over, or the copy has
/// missed one. Equal copies that apply the same writes in order stay equal.
struct Forward {
  static constexpr const char* tag = "forward";
  using Result = Reply;
  std::string piece;
  Stamp after;
  Stamp stamp;
  Request request;
};

/// From a new primary. Nothing, unless the copy is known to hold just the writes up to its stamp.
struct AskStamp {
  static constexpr const char* tag = "stamp";
  using Result = std::optional<Stamp>;
  std::string piece;
};

/// To a node that is listed as behind. It makes the piece if it has none.
struct BeginCatchUp {
  static constexpr const char* tag = "catch up";
  using Result = Digest;
  std::string piece;
  /// The primary's epoch, and a count of its attempts.
  Stamp attempt;
  std::string device;
};

struct Patch {
  static constexpr const char* tag = "patch";
  using Result = Done;
  std::string piece;
  Stamp attempt;
  std::vector<Request> writes;
  /// Set in the last, after which the copy equals the primary's.
  std::optional<Stamp> stamp;
};

class Replicas {
 public:
  struct Copy {
    /// Of the last write that it was given. A restart forgets it.
    std::optional<Stamp> stamp;
    /// None of those writes has failed here.
    bool is_exact = false;
    /// It has failed as a primary.
    bool is_unfit = false;
    Stamp attempt;
  };

  explicit Replicas(Parts& parts);

  Copy& of(const std::string& local) { return copies_[local]; }
  /// It is empty, as all other copies are.
  void note_new(const std::string& local) { copies_[local] = {Stamp{}, true}; }
  void forget(const std::string& local) { copies_.erase(local); }
  /// Waits for the writes that the engine has been given.
  Later<std::optional<Stamp>> settled_stamp(std::string local);

 private:
  Later<Reply> apply(Forward forward);
  Later<Digest> begin(BeginCatchUp begin);
  Later<Done> patch(Patch patch);
  void check_attempt(const std::string& local, Stamp attempt);

  Parts& parts_;
  std::map<std::string, Copy> copies_;
};

/// The request that makes an empty piece of a table or a ring.
Request creation_of(const Entry& entry, std::size_t shard);

}  // namespace roost::cluster
