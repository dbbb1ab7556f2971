// The latest rows of a signal, in one buffer of a device that is written round and round.
#include "store/ring_buffer.hpp"

#include <algorithm>

#include "core/convert.hpp"
#include "store/encoding.hpp"
#include "store/row_span.hpp"

namespace roost {
namespace {

Shape rows_of(const RingSpec& spec, std::int64_t count) {
  Shape shape = spec.row_shape;
  shape.insert(shape.begin(), count);
  return shape;
}

}  // namespace

std::size_t capacity_bytes(const RingSpec& spec) {
  return byte_size(spec.dtype, rows_of(spec, spec.capacity));
}

void check_spec(const RingSpec& spec) {
  if (spec.capacity < 1) invalid("the capacity is {}, but must be at least 1", spec.capacity);
  visit_dtype(spec.dtype, [](auto) {});  // Refuses strings.
  if (capacity_bytes(spec) == 0) {
    invalid("a row of shape {} has no elements", to_string(spec.row_shape));
  }
}

std::string describe_spec(const RingSpec& spec) {
  return fmt::format("capacity {}, rows of {} {}{}", spec.capacity, to_string(spec.dtype),
                     to_string(spec.row_shape), spec.durable ? "" : ", not durable");
}

RingBuffer::RingBuffer(Device& device, const Record& record)
    : device_(device),
      spec_(record.ring),
      version_(record.version),
      capacity_bytes_(capacity_bytes(spec_)),
      row_bytes_(capacity_bytes_ / spec_.capacity) {
  device.pool().check_storable(capacity_bytes_);
  buffer_ = device.pool().allocate(capacity_bytes_);
  open_page_.reserve(page_bytes);  // A commit must not run out of memory.
}

Shape RingBuffer::shape() const {
  return rows_of(spec_, static_cast<std::int64_t>((end_ - oldest(end_)) / row_bytes_));
}

void RingBuffer::prepare(const Tensor& rows) {
  const Shape& shape = rows.shape();
  // An empty list says nothing of the shape of its rows.
  const std::int64_t count = shape == spec_.row_shape || shape.empty() ? 1 : shape[0];
  if (shape != spec_.row_shape && shape != rows_of(spec_, count) && shape != Shape{0}) {
    invalid("shape {} is neither a row of shape {} nor a list of such rows", to_string(shape),
            to_string(spec_.row_shape));
  }
  const Tensor typed = convert(rows, spec_.dtype, [&](std::size_t index) {
    return fmt::format("row {}", index * size_of(spec_.dtype) / row_bytes_);
  });
  const std::span all(typed.data(), typed.bytes());
  prepared_ = {count, all.last(std::min(all.size(), capacity_bytes_)), typed};
}

RingChange RingBuffer::log_prepared() {
  const std::size_t added = prepared_.bytes.size();
  if (added == 0) return {version_};
  Tensor pages(DType::uint8, {static_cast<std::int64_t>(open_page_.size() + added)});
  std::byte* own = std::ranges::copy(open_page_, pages.data()).out;
  std::ranges::copy(prepared_.bytes, own);
  prepared_ = {prepared_.count, {own, added}, pages};
  return {version_,
          pages,
          end_ / page_bytes,
          {oldest(end_) / page_bytes, oldest(end_ + added) / page_bytes}};
}

Count RingBuffer::commit() {
  const Prepared rows = std::exchange(prepared_, {});
  write(rows.bytes);
  return {rows.count};
}

Tensor RingBuffer::read(const Slice& rows) {
  const auto [first, count, step] = resolve(rows, shape());
  const std::int64_t spanned = count == 0 ? 0 : (count - 1) * std::abs(step) + 1;
  const std::int64_t low = step > 0 ? first : first + 1 - spanned;
  Tensor all = device_.reply_tensor(spec_.dtype, rows_of(spec_, spanned));
  for_parts(oldest(end_) + low * row_bytes_, all.bytes(),
            [&](const std::byte* part, std::size_t before, std::size_t bytes) {
              device_.download(all.data() + before, part, bytes);
            });
  device_.wait();
  if (step == 1) return all;
  Tensor picked(spec_.dtype, rows_of(spec_, count));
  for (std::int64_t i = 0; i < count; ++i) {
    std::copy_n(all.data() + (first - low + i * step) * row_bytes_, row_bytes_,
                picked.data() + i * row_bytes_);
  }
  return picked;
}

Buffer RingBuffer::copy() {
  const std::size_t held = end_ - oldest(end_);
  Buffer all = device_.pool().allocate(held);
  for_parts(oldest(end_), held, [&](const std::byte* part, std::size_t before, std::size_t bytes) {
    device_.copy(all.data() + before, part, bytes);
  });
  return all;
}

RingChange RingBuffer::dump() {
  return {version_, read({})};
}

void RingBuffer::restore(std::uint64_t page, std::string_view bytes) {
  if (!restored_from_) restored_from_ = end_ = page * page_bytes;
  if (end_ != page * page_bytes || bytes.size() > page_bytes) damaged("a page is out of place");
  write(std::as_bytes(std::span(bytes)));
}

void RingBuffer::check_restored() const {
  if (end_ % row_bytes_ != 0 || restored_from_.value_or(0) > oldest(end_)) {
    damaged("some of its rows are missing");
  }
}

template <class Use>
void RingBuffer::for_parts(std::uint64_t place, std::size_t bytes, Use use) {
  const std::size_t offset = place % capacity_bytes_;
  const std::size_t first = std::min(bytes, capacity_bytes_ - offset);
  if (first > 0) use(buffer_.data() + offset, 0, first);
  if (bytes > first) use(buffer_.data(), first, bytes - first);
}

void RingBuffer::write(std::span<const std::byte> bytes) {
  end_ += bytes.size();
  // One page may be larger than the whole ring.
  const auto kept = bytes.last(std::min(bytes.size(), capacity_bytes_));
  for_parts(end_ - kept.size(), kept.size(),
            [&](std::byte* part, std::size_t before, std::size_t size) {
              device_.upload(part, kept.data() + before, size);
            });
  const std::size_t open = end_ % page_bytes;
  if (open <= bytes.size()) open_page_.clear();
  const auto tail = bytes.last(open - open_page_.size());
  open_page_.insert(open_page_.end(), tail.begin(), tail.end());
}

}  // namespace roost
