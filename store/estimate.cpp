// How long a request takes, within a factor of ten, which is enough to choose a thread for it.
#include "store/estimate.hpp"

#include <algorithm>

#include "core/overloaded.hpp"
#include "store/ring_buffer.hpp"

namespace roost {
namespace {

constexpr double copy_ns_per_byte = 0.2;
constexpr double ns_per_row = 1000;
/// A pass over the rows is never so brief that it should stop others from queueing to share it.
constexpr double least_pass_ns = 50'000;
constexpr double queries_per_pass = 8;
/// A new allocation on a GPU, which a reply there needs.
constexpr double driver_ns = 200'000;
constexpr double longest_ns = 1e15;

double times(std::size_t count, double ns) {
  return static_cast<double>(count) * ns;
}

}  // namespace

std::chrono::nanoseconds estimate(const Request& request, const Record& record,
                                  const TableShard* shard, const DeviceTraits& device) {
  const bool is_ring = record.kind == ObjectKind::ring;
  const double copy =
      times(is_ring ? capacity_bytes(record.ring) : record.field_bytes(), copy_ns_per_byte);
  const double pass =
      shard == nullptr ? 0 : least_pass_ns + times(shard->bytes(), 1 / device.bytes_per_ns);
  const auto passes = [&](const Tensor& queries) {
    return pass + times(queries.size() / record.table.dim, pass / queries_per_pass);
  };
  const auto rows = [](const Tensor& ids) { return times(ids.size(), ns_per_row); };
  const double ns = std::visit(
      Overloaded{[&](const Put&) { return copy; },
                 [&](const Get& get) { return get.options.gpu ? driver_ns + copy / 100 : copy; },
                 [&](const Delete&) { return copy + pass; },
                 [&](const Upsert& upsert) {
                   const bool repacks = shard != nullptr && shard->may_repack(upsert.ids.size());
                   return rows(upsert.ids) + times(upsert.vectors.bytes(), 2 * copy_ns_per_byte) +
                          (repacks ? 4 * pass : 0);
                 },
                 [&](const Append& append) { return times(append.rows.bytes(), copy_ns_per_byte); },
                 [&](const Update& update) { return rows(update.ids); },
                 [&](const GetRows& get) { return rows(get.ids); },
                 [&](const DeleteRows& remove) {
                   return remove.rows.ids && !remove.rows.where ? rows(*remove.rows.ids) : pass;
                 },
                 // A search reads only the codes, a fifth of the bytes.
                 [&](const Search& search) { return least_pass_ns + passes(search.queries) / 5; },
                 [&](const Distances& distances) { return passes(distances.queries); },
                 [&](const ReadBackup&) { return longest_ns; }, [](const auto&) { return 0.0; }},
      request);
  return std::chrono::nanoseconds(static_cast<std::int64_t>(std::min(ns, longest_ns)));
}

}  // namespace roost
