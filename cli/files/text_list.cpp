// A list of strings that is kept in a scratch file.
#include "cli/files/text_list.hpp"

#include <algorithm>
#include <cstring>

namespace roost::cli {

void TextList::add(std::string_view text) {
  const auto length = static_cast<std::uint32_t>(text.size());
  last_.append(reinterpret_cast<const char*>(&length), sizeof(length)).append(text);
  ++size_;
  bytes_ += length;
  longest_ = std::max(longest_, text.size());
  if (last_.size() < block_bytes_) return;
  blocks_.push_back({size_, file_->size(), last_.size()});
  file_->append(last_.data(), last_.size());
  std::string().swap(last_);
}

std::size_t TextList::typical_bytes() const {
  return sizeof(std::string) + std::max(bytes_ / std::max<std::size_t>(size_, 1), longest_ / 16);
}

void TextList::visit(std::int64_t first, std::int64_t count,
                     const std::function<void(std::int64_t, std::string_view)>& visitor) const {
  const std::int64_t end = std::min(first + count, size_);
  auto block = std::ranges::upper_bound(blocks_, first, {}, &Block::end_row);
  std::int64_t row = block == blocks_.begin() ? 0 : block[-1].end_row;
  while (row < end) {
    const std::string bytes =
        block == blocks_.end() ? last_ : file_->read_text(block->offset, block->bytes);
    if (block != blocks_.end()) ++block;
    for (std::string_view rest = bytes; !rest.empty() && row < end; ++row) {
      std::uint32_t length = 0;
      std::memcpy(&length, rest.data(), sizeof(length));
      if (row >= first) visitor(row, rest.substr(sizeof(length), length));
      rest.remove_prefix(sizeof(length) + length);
    }
  }
}

std::vector<std::string> TextList::read(std::int64_t first, std::int64_t count) const {
  std::vector<std::string> all;
  visit(first, count, [&](std::int64_t, std::string_view text) { all.emplace_back(text); });
  return all;
}

}  // namespace roost::cli
