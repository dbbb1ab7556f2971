// Keeps a body's bytes in a list of blocks.
#include "protocol/http/blocks.hpp"

#include <algorithm>
#include <cstring>

namespace roost::protocol::http {
namespace {

constexpr std::size_t free_bytes = std::size_t{64} << 10;
constexpr std::size_t smallest_block_bytes = 2048;
constexpr std::size_t largest_block_bytes = std::size_t{4} << 20;

Tensor part_of(const Tensor& storage, std::size_t offset, DType dtype, Shape shape) {
  return {dtype,
          std::move(shape),
          {storage.owner(), static_cast<std::byte*>(storage.owner().get()) + offset}};
}

}  // namespace

Tensor Blocks::charged(Tensor tensor) {
  held_bytes_ += tensor.bytes();
  return held_bytes_ <= free_bytes ? std::move(tensor) : budget_.hold(std::move(tensor));
}

// Its pages are untouched until they are filled, so allocating comes before charging.
Tensor Blocks::allocate(std::size_t bytes) {
  return charged(Tensor(DType::uint8, {static_cast<std::int64_t>(bytes + padding_bytes)}));
}

void Blocks::reserve(std::size_t bytes) {
  blocks_.push_back({allocate(bytes), bytes});
}

std::span<char> Blocks::room(std::size_t least_bytes) {
  if (blocks_.empty() || blocks_.back().capacity - blocks_.back().used < least_bytes) {
    reserve(std::max(least_bytes, std::clamp(size_, smallest_block_bytes, largest_block_bytes)));
  }
  Block& last = blocks_.back();
  return {reinterpret_cast<char*>(last.storage.data()) + last.used, last.capacity - last.used};
}

void Blocks::commit(std::size_t bytes) {
  blocks_.back().used += bytes;
  size_ += bytes;
}

void Blocks::append(std::string_view text) {
  std::ranges::copy(text, room(text.size()).begin());
  commit(text.size());
}

void Blocks::adopt(const Tensor& tensor) {
  blocks_.push_back({charged(tensor), tensor.bytes(), tensor.bytes()});
  size_ += tensor.bytes();
}

Tensor Blocks::slice(std::size_t offset, DType dtype, Shape shape) {
  const std::size_t bytes = byte_size(dtype, shape);
  auto block = blocks_.begin();
  for (; block != blocks_.end() && offset >= block->used; ++block) offset -= block->used;
  if (bytes > 0 && bytes <= block->used - offset && offset % size_of(dtype) == 0) {
    return part_of(block->storage, offset, dtype, std::move(shape));
  }
  Tensor copy = allocate(bytes);
  for (std::size_t done = 0; done < bytes; ++block, offset = 0) {
    const std::size_t count = std::min(bytes - done, block->used - offset);
    std::memcpy(copy.data() + done, block->storage.data() + offset, count);
    done += count;
  }
  return part_of(copy, 0, dtype, std::move(shape));
}

std::vector<Tensor> Blocks::parts() const {
  std::vector<Tensor> parts;
  for (const Block& block : blocks_) {
    if (block.used == 0) continue;
    parts.push_back(
        part_of(block.storage, 0, DType::uint8, {static_cast<std::int64_t>(block.used)}));
  }
  return parts;
}

}  // namespace roost::protocol::http
