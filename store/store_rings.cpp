// The requests for a store's rings.
#include "core/fail.hpp"
#include "device/portable.hpp"
#include "store/disk.hpp"
#include "store/ring_buffer.hpp"
#include "store/store.hpp"

namespace roost {
namespace {

Value read_rows(RingBuffer& ring, const GetOptions& options) {
  if (options.field) invalid("a ring has no fields");
  check_gpu_number(options);
  Tensor rows = ring.read(options.rows.value_or(Slice()));
  if (options.gpu) return to_gpu(rows, static_cast<int>(*options.gpu));
  return rows;
}

}  // namespace

RingRows Store::read_ring(const Record& record) {
  RingBuffer& ring = *rings_.at(record.version);
  const DerivedKey key{{mix(record.version), 0}, {record.version}};
  if (Held kept = derived_.find(key)) return {ring.shape(), std::move(kept)};
  return {ring.shape(), derived_.keep(key, ring.copy())};
}

RingBuffer& Store::add_ring(const Record& record) {
  auto made = std::make_unique<RingBuffer>(*device_, record);
  return *rings_.emplace(record.version, std::move(made)).first->second;
}

void Store::load_ring(Disk& disk, const Record& record) {
  const Device::Scope scope(*device_);
  RingBuffer& ring = add_ring(record);
  disk.read_pages(record,
                  [&](std::uint64_t page, std::string_view bytes) { ring.restore(page, bytes); });
  ring.check_restored();
}

Answer Store::answer_ring(const ShardCall& call) {
  const Record& record = *call.record;
  RingBuffer& ring = *rings_.at(record.version);
  if (call.step == Step::dump) return {Done{}, ring.dump()};
  if (const auto* get = std::get_if<Get>(call.request.get())) {
    return {Fetched{read_rows(ring, get->options), record.version}};
  }
  if (call.step == Step::abort) {
    ring.abort();
    return {};
  }
  if (call.step != Step::commit) ring.prepare(std::get<Append>(*call.request).rows);
  if (call.step == Step::prepare)
    return record.durable ? Answer{Done{}, ring.log_prepared()} : Answer{};
  const Count appended = ring.commit();
  if (appended.count > 0) derived_.drop_all(record.version);
  return {appended};
}

}  // namespace roost
