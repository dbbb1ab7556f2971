// The bytes of a body, which grow without being moved and count toward the transfer budget.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "protocol/transfer_budget.hpp"

namespace roost::protocol::http {

/// Growing throws what the budget does. The first 64 KiB are never refused.
class Blocks {
 public:
  /// So many bytes may be read past the end of a slice, as a vectorised parser does.
  static constexpr std::size_t padding_bytes = 64;

  explicit Blocks(TransferBudget budget) : budget_(std::move(budget)) {}

  /// Begins a block of just this size.
  void reserve(std::size_t bytes);

  /// At least that much space at the end. `commit` says how much of it was filled.
  std::span<char> room(std::size_t least_bytes = 1);
  void commit(std::size_t bytes);

  void append(std::string_view text);

  /// Adds a tensor's elements without copying them. They have no padding.
  void adopt(const Tensor& tensor);

  /// The elements that begin at `offset`, all of which must be there. They are copied only if they
  /// are not aligned, or not in one block.
  [[nodiscard]] Tensor slice(std::size_t offset, DType dtype, Shape shape);

  /// All the bytes in order, as uint8.
  [[nodiscard]] std::vector<Tensor> parts() const;

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] TransferBudget& budget() { return budget_; }

 private:
  struct Block {
    Tensor storage;
    std::size_t capacity = 0;
    std::size_t used = 0;
  };

  Tensor charged(Tensor tensor);
  Tensor allocate(std::size_t bytes);

  TransferBudget budget_;
  std::vector<Block> blocks_;
  std::size_t size_ = 0;
  std::size_t held_bytes_ = 0;
};

inline std::string_view text_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), tensor.bytes()};
}

}  // namespace roost::protocol::http
