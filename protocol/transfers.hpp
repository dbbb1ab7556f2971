// The large values that one connection is sending to the server, or has yet to fetch from it.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <unordered_map>

#include "protocol/transfer_budget.hpp"
#include "roost/value.hpp"

namespace roost::protocol {

class Transfers {
 public:
  explicit Transfers(TransferBudget& budget) : budget_(budget) {}

  /// The next chunk of an upload of `size` bytes. A bad one ends the upload.
  void append(std::uint64_t id, std::uint64_t size, std::uint64_t offset,
              std::span<const std::byte> chunk);
  void discard(std::uint64_t id) { uploads_.erase(id); }

  /// A finished upload, which stays charged to the budget for as long as it lives.
  Tensor take(std::uint64_t id);

  /// Begins a download, and returns its id.
  std::uint64_t offer(Tensor bytes);
  void withdraw(std::uint64_t id) { downloads_.erase(id); }

  /// Up to `size` bytes of a download, sharing its memory.
  Tensor read(std::uint64_t id, std::uint64_t offset, std::uint64_t size);

  /// Keeps a tensor that the client will map, and returns the lease's id.
  std::uint64_t lease(GpuTensor tensor);

  /// Returns whether the lease lasted until now.
  bool end_lease(std::uint64_t id) { return leases_.erase(id) > 0; }

  /// Whether every download has been read, and every lease ended.
  [[nodiscard]] bool delivered() const;

  /// Ends them all, if none has moved since the call before.
  void sweep();
  void clear();

 private:
  struct Transfer {
    Tensor bytes;
    std::size_t moved_bytes = 0;
  };

  TransferBudget& budget_;
  std::unordered_map<std::uint64_t, Transfer> uploads_;
  std::unordered_map<std::uint64_t, Transfer> downloads_;
  std::unordered_map<std::uint64_t, std::pair<GpuTensor, std::shared_ptr<void>>> leases_;
  std::uint64_t next_id_ = 0;
  bool moved_ = false;
  bool uploads_lapsed_ = false;
};

}  // namespace roost::protocol
