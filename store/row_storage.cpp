// The device memory of a table shard: pages that are added and dropped without moving any row.
#include "store/row_storage.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "device/bounds.hpp"
#include "device/scratch.hpp"

namespace roost {
namespace {

/// Small enough that a shrinking table gives memory back, and large enough to stream well.
constexpr std::size_t extent_bytes = std::size_t{64} << 20;

/// A table holds at most about this fraction more pages than it fills.
constexpr std::size_t margin_divisor = 40;

}  // namespace

RowStorage::RowStorage(Device& device, const TableSpec& spec) : device_(device) {
  view_.dim = spec.dim;
  view_.half = spec.dtype == DType::float16;
  view_.vector_bytes = round_up(view_.dim, 4) * view_.element_bytes();
  view_.code_bytes = round_up(view_.dim, 16);
  view_.columns = spec.columns.size() + 1;
  view_.metric = spec.metric;

  const std::uint32_t width = view_.code_bytes;
  std::vector<float> transform(std::size_t{2} * width);
  for (std::uint32_t start = 0, size = 0; start < width; start += size) {
    size = rotation_block(width - start);
    for (std::uint32_t i = start; i < start + size; ++i) {
      transform[width + i] =
          ((mix(i + 1) & 1) != 0 ? 1.0F : -1.0F) / std::sqrt(static_cast<float>(size));
    }
  }
  transform_ = device_.pool().allocate<float>(transform.size());
  device_.upload(transform_.data(), transform.data(), transform.size() * sizeof(float));
  view_.centre = transform_.data<float>();
  view_.signs = view_.centre + width;
}

std::size_t RowStorage::bytes() const {
  return std::accumulate(
      extents_.begin(), extents_.end(), transform_.bytes() + page_table_.bytes(),
      [](std::size_t sum, const Extent& extent) { return sum + extent.buffer.bytes(); });
}

void RowStorage::reserve(std::size_t rows) {
  const std::size_t needed = ceil_div(rows, page_rows);
  if (needed <= pages_.size()) return;
  const BufferPool& pool = device_.pool();
  pool.check_storable((needed - pages_.size()) * page_bytes());
  const std::size_t margin =
      std::min(pages_.size() / margin_divisor, pool.storable_bytes() / 4 / page_bytes());
  grow(pool.is_restoring() ? needed : std::max(needed, pages_.size() + margin));
}

void RowStorage::shrink(std::size_t rows) {
  const std::size_t needed = ceil_div(rows, page_rows);
  while (!extents_.empty() && pages_.size() - extents_.back().pages >= needed) drop_extent();
}

void RowStorage::set_centre(std::span<const float> centre, float norm) {
  device_.upload(transform_.data(), centre.data(), centre.size_bytes());
  view_.centre_norm = norm;
}

void RowStorage::grow(std::size_t pages) {
  std::size_t uploaded = pages_.size();
  try {
    while (pages_.size() < pages) {
      // Gaps in the pool are filled first, or a table that grows in steps would leave many.
      const std::size_t gap = device_.pool().largest_gap();
      const std::size_t bytes = gap >= page_bytes() ? std::min(gap, extent_bytes) : extent_bytes;
      add_extent(std::clamp<std::size_t>(bytes / page_bytes(), 1, pages - pages_.size()));
    }
    if (pages * sizeof(Page) > page_table_.bytes()) {
      page_table_ = device_.pool().allocate<Page>(pages * 2);
      view_.pages = page_table_.data<Page>();
      uploaded = 0;
    }
  } catch (...) {
    while (pages_.size() > uploaded) drop_extent();
    throw;
  }
  device_.upload(page_table_.data<Page>() + uploaded, pages_.data() + uploaded,
                 (pages - uploaded) * sizeof(Page));
}

void RowStorage::add_extent(std::size_t pages) {
  const std::size_t rows = pages * page_rows;
  Page first{};
  Buffer buffer = carve(device_.pool(), [&](Carver& carver) {
    // The arrays that kernels read past come before others.
    first = {carver.take<std::uint8_t>(rows * view_.code_bytes),
             carver.take<std::byte>(rows * view_.vector_bytes), carver.take<RowMeta>(rows),
             carver.take<float>(rows), carver.take<Cell>(rows * view_.columns)};
  });
  if (pages_.size() + pages > pages_.capacity()) pages_.reserve(2 * (pages_.size() + pages));
  extents_.push_back({std::move(buffer), pages});
  for (std::size_t row = 0; row < rows; row += page_rows) {
    pages_.push_back({first.codes + row * view_.code_bytes,
                      first.vectors + row * view_.vector_bytes, first.meta + row,
                      first.factors + row, first.cells + row * view_.columns});
  }
}

void RowStorage::drop_extent() {
  pages_.resize(pages_.size() - extents_.back().pages);
  extents_.pop_back();
}

std::size_t RowStorage::page_bytes() const {
  return page_rows * (view_.code_bytes + view_.vector_bytes + sizeof(RowMeta) + sizeof(float) +
                      view_.columns * sizeof(Cell));
}

}  // namespace roost
