// The requests that change what a name stands for.
#include "cluster/naming.hpp"

#include "actors/preconditions.hpp"
#include "cluster/catalog.hpp"
#include "cluster/placement.hpp"
#include "cluster/replicas.hpp"
#include "cluster/session.hpp"
#include "core/requests.hpp"
#include "core/text.hpp"
#include "store/ring_buffer.hpp"
#include "store/row_shards.hpp"
#include "store/schema.hpp"

namespace roost::cluster {
namespace {

/// Another writer took the name first.
struct Taken {};

std::vector<Keep> cut_into_pieces(const Put& put, Entry& entry) {
  const std::vector<std::int64_t> rows = split_rows(put);
  entry.pieces.resize(rows.size());
  std::vector<Keep> keeps(rows.size());
  std::int64_t first = 0;
  for (std::size_t shard = 0; shard < rows.size(); ++shard) {
    Put part{entry.local_name(shard), put.value, {.place = entry.place, .durable = entry.durable}};
    if (rows.size() > 1) {
      part.value = rows_of(std::get<Tensor>(put.value), first, rows[shard]);
      first += entry.pieces[shard].rows = rows[shard];
    }
    keeps[shard].request = std::move(part);
  }
  return keeps;
}

Entry draft_creation(const Parts& parts, Claim& claim, const Request& request) {
  if (const auto* ring = std::get_if<CreateRing>(&request)) {
    Entry entry = draft_entry(
        parts, claim, ring->name, ObjectKind::ring,
        {Place::device, ring->options.device, ring->spec.durable, ring->options.replicas}, nullptr);
    entry.ring = ring->spec;
    return entry;
  }
  const auto& table = std::get<CreateTable>(request);
  Entry entry = draft_entry(parts, claim, table.name, ObjectKind::table,
                            {Place::device, {}, table.spec.durable, table.replicas}, nullptr);
  entry.table = table.spec;
  return entry;
}

void confirm_existing(const Entry& entry, const Request& request) {
  check_kind(&entry, request);
  const auto* ring = std::get_if<CreateRing>(&request);
  const auto* table = std::get_if<CreateTable>(&request);
  ring != nullptr ? confirm(entry.ring, *ring) : confirm(entry.table, *table);
  const std::int64_t wanted =
      (ring != nullptr ? ring->options.replicas : table->replicas).value_or(entry.replicas);
  if (wanted != entry.replicas) {
    fail(ErrorKind::conflict, "{} {} exists with replicas={}, not {}", to_string(entry.kind),
         quote(entry.name), entry.replicas, wanted);
  }
}

}  // namespace

Later<Reply> put(Parts& parts, const Request& request, Deadline deadline) {
  const auto& put = std::get<Put>(request);
  const PutOptions& options = put.options;
  const Record record = record_for(put);
  std::vector namings(1, naming_for(request, options.if_version));
  co_await parts.catalog.precheck(namings[0], deadline);

  const SharedEntry before = parts.view.find(put.name);
  Claim claim(parts);
  Entry& entry = namings[0].after.emplace(draft_entry(
      parts, claim, put.name, record.kind,
      {options.place, options.device, options.durable, options.replicas}, before.get()));
  if (options.shards != 1) entry.node = entry.device = "";
  if (options.ttl_seconds) {
    entry.expires = parts.loop.wall_time() +
                    std::chrono::ceil<std::chrono::microseconds>(Seconds(*options.ttl_seconds));
  }
  if (record.kind == ObjectKind::tensor) {
    entry.dtype = std::get<Tensor>(put.value).dtype();
    entry.shape = std::get<Tensor>(put.value).shape();
  }
  // Graphs that read it are likely to be where it was.
  const Strings preferred = before ? before->pieces[0].copies : Strings();
  std::vector<Keep> keeps = cut_into_pieces(put, entry);
  co_await place(parts, claim, entry, std::move(keeps), preferred, deadline);
  const std::uint64_t version = co_await parts.catalog.publish(claim, std::move(namings), deadline);
  co_return Version{version};
}

Later<Reply> create(Parts& parts, const Request& request, Deadline deadline) {
  const auto* ring = std::get_if<CreateRing>(&request);
  ring != nullptr ? check_spec(ring->spec) : check_spec(std::get<CreateTable>(request).spec);
  const Strings anywhere;
  while (true) {
    const SharedEntry existing = co_await parts.catalog.find(name_in(request), deadline);
    if (existing) {
      confirm_existing(*existing, request);
      co_return Done{};
    }
    Claim claim(parts);
    std::vector<Naming> namings(1);
    namings[0].name = name_in(request);
    namings[0].check = [](const Entry* entry) {
      if (entry != nullptr) throw Taken();
    };
    Entry& entry = namings[0].after.emplace(draft_creation(parts, claim, request));
    std::vector<Keep> keeps(entry.table.shards);
    for (std::size_t shard = 0; shard < keeps.size(); ++shard)
      keeps[shard].request = creation_of(entry, shard);
    co_await place(parts, claim, entry, std::move(keeps), anywhere, deadline);
    try {
      co_await parts.catalog.publish(claim, std::move(namings), deadline);
      co_return Done{};
    } catch (const Taken&) {
      parts.check(deadline);
    }
  }
}

Later<Reply> remove(Parts& parts, const Request& request, Deadline deadline) {
  std::vector namings(1, naming_for(request, std::get<Delete>(request).if_version));
  co_await parts.session.await_service(deadline);
  Claim claim(parts);
  co_await parts.catalog.publish(claim, std::move(namings), deadline);
  co_return Done{};
}

}  // namespace roost::cluster
