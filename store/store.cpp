// What one device holds, and the execution of requests on it.
#include "store/store.hpp"

#include <algorithm>
#include <bit>
#include <future>

#include "core/overloaded.hpp"
#include "core/requests.hpp"
#include "core/sparse.hpp"
#include "core/text.hpp"
#include "store/disk.hpp"
#include "store/estimate.hpp"
#include "store/ring_buffer.hpp"
#include "store/row_shards.hpp"
#include "store/table_shard.hpp"

namespace roost {
namespace {

/// Idle slabs are kept up to this, or an eighth of what is in use, so that requests find them warm.
constexpr std::size_t idle_bytes = std::size_t{512} << 20;

GraphInfo describe(const StoredGraph& graph) {
  GraphInfo info{graph.spec.inputs, {}, graph.spec.nodes.size(), graph.uses, graph.settings};
  for (const GraphOutput& output : graph.spec.outputs) info.outputs.push_back(output.port);
  return info;
}

}  // namespace

Error about(const Record& record, const Error& error) {
  return {error.kind(), fmt::format("{}: {}", quote(record.name), error.what())};
}

bool can_share_scan(const ShardCall& first, const ShardCall& second) {
  const auto* one = std::get_if<Search>(first.request.get());
  const auto* other = std::get_if<Search>(second.request.get());
  if (one == nullptr || other == nullptr) return false;
  // Every query of a scan pays for the largest k in it.
  const auto k_class = [](const Search* search) {
    return std::bit_width<std::uint64_t>(std::max<std::int64_t>(search->options.k, 64));
  };
  return first.shard == second.shard && first.record == second.record && !one->options.ids &&
         !other->options.ids && one->options.where == other->options.where &&
         k_class(one) == k_class(other);
}

Store::Store(std::unique_ptr<Device> device, HostBudget& host)
    : device_(std::move(device)),
      residency_(*device_),
      tensors_(*device_, host, residency_),
      derived_(residency_) {}

Store::~Store() = default;

Store::Scope::Scope(Store& store) : store_(store), device_(*store.device_) {}

Store::Scope::~Scope() {
  BufferPool& pool = store_.device_->pool();
  pool.trim(std::max(idle_bytes, pool.used_bytes() / 8));
}

std::vector<Answer> Store::execute(std::span<const ShardCall> batch) {
  try {
    const Scope scope(*this);
    std::vector<Answer> answers;
    if (std::holds_alternative<Search>(*batch[0].request)) {
      answers = search(batch);
    } else {
      answers.push_back(answer(batch[0]));
    }
    return answers;
  } catch (...) {
    const Error error = current_error();
    note(error);
    if (batch.size() == 1) return {{about(*batch[0].record, error)}};
  }
  // A batch that has failed as a whole is run singly, so that nobody fails for another's sake.
  std::vector<Answer> answers;
  for (const ShardCall& call : batch) answers.push_back(std::move(execute({&call, 1})[0]));
  return answers;
}

// Only a failure that lasts, as a faulty kernel's does on a GPU, comes again from an idle device.
void Store::note(const Error& error) {
  if (error.kind() != ErrorKind::unavailable || !failure().empty()) return;
  try {
    const Device::Scope scope(*device_);
    device_->wait();
  } catch (...) {
    const std::lock_guard lock(failure_mutex_);
    failure_ = current_error().what();
  }
}

std::string Store::failure() const {
  const std::lock_guard lock(failure_mutex_);
  return failure_;
}

void Store::load(Disk& disk, const Record& record, std::uint32_t shard) {
  device_->pool().set_restoring(true);
  const std::shared_ptr<BufferPool> restored(&device_->pool(),
                                             [](auto* pool) { pool->set_restoring(false); });
  try {
    if (record.kind == ObjectKind::ring) return load_ring(disk, record);
    if (record.kind != ObjectKind::table) {
      const Device::Scope scope(*device_);
      tensors_.add(record, shard,
                   [&](std::size_t field) { return Upload{disk.read_field(record, field)}; });
      return;
    }
    TableShard* part = nullptr;
    // One batch is written to the device while the next is read.
    std::future<void> written;
    disk.read_rows(record, shard, [&](Upsert rows) {
      if (written.valid()) written.get();
      written = std::async(std::launch::async, [&, rows = std::move(rows)] {
        const Device::Scope scope(*device_);
        if (part == nullptr) part = &add_shard(record, shard);
        part->prepare(rows);
        part->commit();
      });
    });
    written.get();
  } catch (...) {
    throw about(record, current_error());
  }
}

std::chrono::nanoseconds Store::estimate(const ShardCall& call) const {
  const auto found = shards_.find({call.record->version, call.shard});
  return roost::estimate(*call.request, *call.record,
                         found != shards_.end() ? found->second.get() : nullptr, device_->traits());
}

std::size_t Store::free_bytes(Place place) const {
  const BufferPool& pool = device_->pool();
  if (place == Place::device) return pool.available_bytes();
  return pool.budget_bytes() - pool.used_bytes() + derived_.spare_bytes();
}

DeviceStats Store::stats() const {
  const BufferPool& pool = device_->pool();
  return {name(),
          device_->traits().description,
          pool.budget_bytes(),
          pool.used_bytes(),
          pool.reserved_bytes(),
          pool.driver_allocations(),
          device_->traffic().in,
          device_->traffic().out,
          residency_.evictions() + tensors_.evictions(),
          tensors_.promotions(),
          device_->traffic().sent,
          device_->traffic().received,
          derived_.bytes(),
          derived_.made(),
          failure()};
}

Answer Store::answer(const ShardCall& call) {
  const Record& record = *call.record;
  if (record.kind == ObjectKind::ring && !is_any_of<Info, Delete, CreateRing>(*call.request)) {
    return answer_ring(call);
  }
  if (call.step == Step::dump) {
    if (record.kind == ObjectKind::table) return {Done{}, table(call).dump()};
    return {Fetched{tensors_.dump(record, call.shard)}};
  }
  return std::visit(
      Overloaded{
          [&](const Put& put) {
            if (const auto* sparse = std::get_if<Sparse>(&put.value)) check_sparse(*sparse);
            const std::vector<AnyTensor> fields = data_for(record, put.value);
            tensors_.add(record, call.shard,
                         [&](std::size_t field) { return Upload{fields[field]}; });
            return Answer{};
          },
          [&](const Get& get) {
            return Answer{Fetched{tensors_.get(record, call.shard, get.options), record.version}};
          },
          [&](const Info&) { return Answer{info(call)}; },
          [&](const Delete&) {
            tensors_.remove(record,
                            call.shard);  // First, so that no weight is unpacked for nothing.
            derived_.drop_all(record.version);
            table_uses_.erase(record.version);
            rings_.erase(record.version);
            shards_.erase({record.version, call.shard});
            return Answer{};
          },
          [&](const CreateTable&) {
            add_shard(record, call.shard);
            return Answer{};
          },
          [&](const CreateRing&) {
            add_ring(record);
            return Answer{};
          },
          [&](const Upsert& request) { return write(request, call); },
          [&](const Update& request) { return write(request, call); },
          [&](const DeleteRows& request) { return write(request, call); },
          [&](const GetRows& request) { return Answer{table(call).get(request)}; },
          [&](const Distances& request) { return Answer{table(call).distances(request)}; },
          [](const auto&) { return Answer{Error(ErrorKind::internal, "not for a device")}; }},
      *call.request);
}

std::vector<Answer> Store::search(std::span<const ShardCall> batch) {
  std::vector<const Search*> requests;
  for (const ShardCall& call : batch) requests.push_back(&std::get<Search>(*call.request));
  std::vector<Answer> answers;
  for (auto& result : table(batch[0]).search(requests, found_)) {
    if (const auto* error = std::get_if<Error>(&result)) {
      answers.push_back({about(*batch[0].record, *error)});
    } else {
      answers.push_back({std::get<Hits>(std::move(result))});
    }
  }
  return answers;
}

ObjectInfo Store::info(const ShardCall& call) {
  const Record& record = *call.record;
  ObjectInfo info{.name = record.name,
                  .kind = record.kind,
                  .bytes = record.field_bytes(),
                  .place = record.place,
                  .location = "device",
                  .devices = record.devices,
                  .version = record.version,
                  .durable = record.durable};
  if (record.expires) {
    const std::chrono::duration<double> left = *record.expires - Record::Clock::now();
    info.ttl_seconds = std::max(0.0, left.count());
  }
  if (record.kind == ObjectKind::table) {
    info.dtype = record.table.dtype;
    info.shape = {table(call).rows(), record.table.dim};
    info.bytes = table(call).bytes();
    info.table = record.table;
    return info;
  }
  if (record.kind == ObjectKind::ring) {
    info.dtype = record.ring.dtype;
    info.shape = rings_.at(record.version)->shape();
    info.bytes = rings_.at(record.version)->bytes();
    info.ring = record.ring;
    return info;
  }
  if (record.kind == ObjectKind::tensor) {
    info.dtype = record.fields[0].dtype;
    info.shape = record.fields[call.shard].shape;
    info.bytes = record.fields[call.shard].bytes();
  }
  if (record.kind == ObjectKind::sparse) {
    info.dtype = record.fields[1].dtype;
    info.shape = record.dense_shape;
  }
  if (record.graph) info.graph = describe(*record.graph);
  tensors_.locate(record, call.shard, info);
  return info;
}

template <class Write>
Answer Store::write(const Write& request, const ShardCall& call) {
  TableShard& shard = table(call);
  if (call.step == Step::abort) shard.abort();
  if (call.step == Step::whole || call.step == Step::prepare) shard.prepare(request);
  if (call.step == Step::whole || call.step == Step::commit) {
    const Count changed = shard.commit();
    if (changed.count > 0) {
      derived_.drop_all(call.record->version);
      ++table_uses_[call.record->version].writes;
    }
    return {changed};
  }
  const bool tells = call.record->durable || std::is_same_v<Write, DeleteRows>;
  if (call.step == Step::abort || !tells) return {};
  return {Done{}, shard.prepared_change()};
}

TableShard& Store::add_shard(const Record& record, std::uint32_t shard) {
  auto made = std::make_unique<TableShard>(*device_, record.table, record.version, shard);
  return *shards_.emplace(std::pair(record.version, shard), std::move(made)).first->second;
}

TableShard& Store::table(const Record& record, std::uint32_t shard) {
  TableShard& found = *shards_.at({record.version, shard});
  if (found.is_broken()) fail(ErrorKind::unavailable, "an earlier write failed halfway");
  return found;
}

}  // namespace roost
