// This member's part of a cluster's backup.
#pragma once

#include "cluster/claims.hpp"

namespace roost::cluster {

class Reign;

/// The node drops no piece while the claim lasts.
struct Stay {
  static constexpr const char* tag = "stay";
  using Result = Done;
  std::uint64_t claim = 0;
};

/// Takes a snapshot, which the claim keeps. The node must be the primary of those that have one.
struct BeginExport {
  static constexpr const char* tag = "begin export";
  using Result = Done;
  struct Wanted {
    std::string piece;
    /// That its data is to have in the backup, and its shard if there are several.
    std::uint64_t version = 0;
    std::optional<std::uint32_t> shard;
  };
  std::uint64_t claim = 0;
  std::vector<Wanted> pieces;
};

struct Exported {
  /// As in a frame of a backup. Records still have their local names.
  Tensor keys;
  bool is_last = false;
};

struct ReadExport {
  static constexpr const char* tag = "read export";
  using Result = Exported;
  std::uint64_t claim = 0;
};

class Exports {
 public:
  explicit Exports(Parts& parts);

 private:
  struct Export;

  Later<Done> begin(BeginExport asked, Caller caller);
  Later<Exported> read(std::shared_ptr<Export> open, Deadline deadline);
  Later<BackupPiece> next_piece(Export& open, Deadline deadline);
  void check_reigns(const std::map<std::string, std::shared_ptr<Reign>>& reigns) const;

  Parts& parts_;
  std::map<std::pair<Revision, std::uint64_t>, std::shared_ptr<Export>> exports_;
};

}  // namespace roost::cluster
