// What one device holds, and the execution of requests on it.
#include "store/store.hpp"

#include <algorithm>
#include <bit>

#include "core/overloaded.hpp"
#include "core/requests.hpp"
#include "core/text.hpp"
#include "store/table_shard.hpp"

namespace roost {
namespace {

/// Idle slabs are kept up to this, or an eighth of what is in use, so that requests find them warm.
constexpr std::size_t idle_bytes = std::size_t{512} << 20;

Error about(const Request& request, const Error& error) {
  return {error.kind(), fmt::format("{}: {}", quote(name_in(request)), error.what())};
}

}  // namespace

bool can_share_scan(const ShardCall& first, const ShardCall& second) {
  const auto* one = std::get_if<Search>(first.request.get());
  const auto* other = std::get_if<Search>(second.request.get());
  if (one == nullptr || other == nullptr) return false;
  // Every query of a scan pays for the largest k in it.
  const auto k_class = [](const Search* search) {
    return std::bit_width<std::uint64_t>(std::max<std::int64_t>(search->options.k, 64));
  };
  return first.shard == second.shard && one->name == other->name && !one->options.ids &&
         !other->options.ids && one->options.where == other->options.where &&
         k_class(one) == k_class(other);
}

Store::Store(std::unique_ptr<Device> device) : device_(std::move(device)) {}

Store::~Store() = default;

std::vector<Reply> Store::execute(std::span<const ShardCall> batch) {
  std::vector<Reply> replies;
  try {
    const Device::Scope scope(*device_);
    if (std::holds_alternative<Search>(*batch[0].request)) {
      replies = search(batch);
    } else {
      replies.push_back(answer(batch[0]));
    }
    BufferPool& pool = device_->pool();
    pool.trim(std::max(idle_bytes, pool.used_bytes() / 8));
  } catch (...) {
    if (batch.size() == 1) return {about(*batch[0].request, current_error())};
  }
  // A batch that has failed as a whole is run singly, so that nobody fails for another's sake.
  while (replies.size() < batch.size()) {
    replies.push_back(std::move(execute(batch.subspan(replies.size(), 1))[0]));
  }
  return replies;
}

std::chrono::nanoseconds Store::estimate(const ShardCall& call) const {
  const std::string& name = name_in(*call.request);
  const auto tensor = tensors_.find(name);
  const auto shards = tables_.find(name);
  const TableShard* shard = shards != tables_.end() && shards->second.contains(call.shard)
                                ? shards->second.at(call.shard).get()
                                : nullptr;
  const auto copy = [](std::size_t bytes) { return static_cast<double>(bytes) / 5; };
  const auto touch = [](const Tensor& ids) { return 200.0 * static_cast<double>(ids.size()); };
  const double held =
      tensor != tensors_.end() ? copy(byte_size(tensor->second.dtype, tensor->second.shape)) : 0;
  // A pass over the rows is never brief, since others may want to share it.
  const double pass = shard == nullptr ? 0
                                       : 50'000 + static_cast<double>(shard->bytes()) /
                                                      device_->traits().bytes_per_ns;
  const auto passes = [&](const Tensor& queries) {
    return 1 + (queries.shape().size() == 2 ? static_cast<double>(queries.shape()[0]) / 8 : 0);
  };
  const double ns = std::visit(
      Overloaded{
          [&](const Put& put) { return copy(put.tensor.bytes()); },
          [&](const Get&) { return held; }, [&](const Delete&) { return held + pass; },
          [&](const Upsert& upsert) {
            const bool repacks = shard != nullptr && shard->may_repack(upsert.ids.size());
            return touch(upsert.ids) + 3 * copy(upsert.vectors.bytes()) + (repacks ? 4 * pass : 0);
          },
          [&](const Update& update) { return touch(update.ids); },
          [&](const GetRows& get) { return 5 * touch(get.ids); },
          [&](const DeleteRows& remove) {
            return remove.rows.ids && !remove.rows.where ? 5 * touch(*remove.rows.ids) : pass;
          },
          [&](const Search& search) { return pass * passes(search.queries) / 2 + 25'000; },
          [&](const Distances& distances) { return pass * passes(distances.queries); },
          [](const auto&) { return 0.0; }},
      *call.request);
  return std::chrono::nanoseconds(static_cast<std::int64_t>(std::min(ns, 1e15)));
}

DeviceStats Store::stats() const {
  const BufferPool& pool = device_->pool();
  return {device_->traits().name, device_->traits().description, pool.budget_bytes(),
          pool.used_bytes(),      pool.reserved_bytes(),         pool.driver_allocations(),
          device_->traffic().in,  device_->traffic().out};
}

Reply Store::answer(const ShardCall& call) {
  return std::visit<Reply>(
      Overloaded{
          [&](const Put& request) {
            put(request);
            return Done{};
          },
          [&](const Get& request) { return get(request); },
          [&](const Info& request) { return info(request.name, call.shard); },
          [&](const Delete& request) {
            tensors_.erase(request.name);
            tables_.erase(request.name);
            return Done{};
          },
          [&](const CreateTable& request) {
            auto shard = std::make_unique<TableShard>(*device_, request.spec, call.shard);
            tables_[request.name][call.shard] = std::move(shard);
            return Done{};
          },
          [&](const Upsert& request) { return write(request, call); },
          [&](const Update& request) { return write(request, call); },
          [&](const DeleteRows& request) { return write(request, call); },
          [&](const GetRows& request) { return table(request.name, call.shard).get(request); },
          [&](const Distances& request) {
            return table(request.name, call.shard).distances(request);
          },
          [](const auto&) { return Error(ErrorKind::internal, "not a request for a device"); }},
      *call.request);
}

std::vector<Reply> Store::search(std::span<const ShardCall> batch) {
  std::vector<const Search*> requests;
  for (const ShardCall& call : batch) requests.push_back(&std::get<Search>(*call.request));
  std::vector<Reply> replies;
  for (auto& result : table(requests[0]->name, batch[0].shard).search(requests, found_)) {
    if (const auto* error = std::get_if<Error>(&result)) {
      replies.emplace_back(about(*batch[0].request, *error));
    } else {
      replies.emplace_back(std::get<Hits>(std::move(result)));
    }
  }
  return replies;
}

void Store::put(const Put& request) {
  const Tensor& tensor = request.tensor;
  StoredTensor stored{tensor.dtype(), tensor.shape(), request.options.place};
  if (stored.place == Place::host) {
    stored.on_host = tensor.clone();
  } else {
    stored.buffer = device_->pool().allocate(tensor.bytes());
    device_->upload(stored.buffer.data(), tensor.data(), tensor.bytes());
  }
  tensors_.insert_or_assign(request.name, std::move(stored));
}

Tensor Store::get(const Get& request) {
  const StoredTensor& stored = tensors_.at(request.name);
  if (stored.place == Place::host) return stored.on_host.clone();
  Tensor tensor(stored.dtype, stored.shape);
  device_->download(tensor.data(), stored.buffer.data(), tensor.bytes());
  device_->wait();
  return tensor;
}

ObjectInfo Store::info(const std::string& name, std::uint32_t shard) {
  const TableShard& part = table(name, shard);
  return {name,
          part.spec().dtype,
          {part.rows(), part.spec().dim},
          part.bytes(),
          Place::device,
          {device_->traits().name},
          0,
          part.spec()};
}

template <class Write>
Reply Store::write(const Write& request, const ShardCall& call) {
  TableShard& shard = table(request.name, call.shard);
  if (call.step == Step::abort) shard.abort();
  if (call.step == Step::whole || call.step == Step::prepare) shard.prepare(request);
  if (call.step == Step::whole || call.step == Step::commit) return shard.commit();
  return Done{};
}

TableShard& Store::table(const std::string& name, std::uint32_t shard) {
  TableShard& found = *tables_.at(name).at(shard);
  if (found.is_broken()) fail(ErrorKind::unavailable, "an earlier write failed halfway");
  return found;
}

}  // namespace roost
