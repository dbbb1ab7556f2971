// A list of strings that is kept in a scratch file.
#pragma once

#include <cstdint>
#include <functional>

#include "cli/file.hpp"

namespace roost::cli {

class TextList {
 public:
  /// Lists may share a file. Each keeps about `block_bytes` in memory.
  TextList(std::shared_ptr<ScratchFile> file, std::size_t block_bytes)
      : file_(std::move(file)), block_bytes_(block_bytes) {}

  void add(std::string_view text);

  [[nodiscard]] std::int64_t size() const { return size_; }
  /// For sizing batches: the mean, raised so that a run of the longest is not far larger.
  [[nodiscard]] std::size_t typical_bytes() const;

  void visit(std::int64_t first, std::int64_t count,
             const std::function<void(std::int64_t row, std::string_view text)>& visitor) const;
  [[nodiscard]] std::vector<std::string> read(std::int64_t first, std::int64_t count) const;

 private:
  struct Block {
    std::int64_t end_row;
    std::size_t offset;
    std::size_t bytes;
  };

  std::shared_ptr<ScratchFile> file_;
  std::size_t block_bytes_;
  std::vector<Block> blocks_;
  std::string last_;  ///< As in a block, each string follows its length.
  std::int64_t size_ = 0;
  std::size_t bytes_ = 0;
  std::size_t longest_ = 0;
};

}  // namespace roost::cli
