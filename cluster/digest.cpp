// Finds the rows in which two copies of a table's shard differ, without moving the rows.
#include "cluster/digest.hpp"

#include <xxhash.h>

#include "cluster/keeper.hpp"

namespace roost::cluster {
namespace {

constexpr std::size_t chunk_bytes = std::size_t{2} << 20;
/// Bounds a chunk of rows whose strings are long.
constexpr std::size_t most_rows = 4096;

void hash_rows(const Rows& rows, std::vector<std::uint64_t>& hashes) {
  const std::size_t count = rows.ids.size();
  for (std::size_t row = 0; row < count; ++row) {
    std::uint64_t hash = 0;
    const auto add = [&](const Tensor& values) {
      const std::size_t bytes = values.bytes() / count;
      hash = XXH3_64bits_withSeed(values.data() + row * bytes, bytes, hash);
    };
    add(rows.vectors);
    for (const Column& column : rows.columns) {
      if (const auto* texts = std::get_if<Strings>(&column.values)) {
        hash = XXH3_64bits_withSeed((*texts)[row].data(), (*texts)[row].size(), hash);
      } else {
        add(std::get<Tensor>(column.values));
      }
    }
    hashes.push_back(hash);
  }
}

}  // namespace

std::size_t rows_per_chunk(const TableSpec& spec) {
  return std::min(most_rows, chunk_bytes / (spec.dim * size_of(spec.dtype)));
}

Later<Tensor> ids_of(Parts& parts, const std::string& local, const TableSpec& spec) {
  const auto listed = parts.keeper.run(Distances{local, Tensor(DType::float32, {0, spec.dim})});
  Reply reply = co_await listed;
  co_return expect<DistanceMatrix>(std::move(reply)).ids;
}

Later<Rows> rows_with(Parts& parts, const std::string& local, std::span<const std::int64_t> ids) {
  const auto read = parts.keeper.run(GetRows{local, Ids(ids.begin(), ids.end()), true});
  Reply reply = co_await read;
  co_return expect<Rows>(std::move(reply));
}

Later<Digest> digest_of(Parts& parts, const std::string& local, const TableSpec& spec) {
  const Tensor all = co_await ids_of(parts, local, spec);
  Ids ids;
  std::vector<std::uint64_t> hashes;
  for (auto rest = all.values<std::int64_t>(); !rest.empty();) {
    const auto chunk = rest.first(std::min(rest.size(), rows_per_chunk(spec)));
    rest = rest.subspan(chunk.size());
    const Rows rows = co_await rows_with(parts, local, chunk);
    const auto hashed = offload(parts.loop, rows.vectors.bytes(), [&] {
      std::ranges::copy(rows.ids.values<std::int64_t>(), std::back_inserter(ids));
      hash_rows(rows, hashes);
    });
    co_await hashed;
  }
  Digest digest{std::move(ids), std::move(hashes)};
  co_return digest;
}

Ids differences(const Digest& one, const Digest& other) {
  const auto left = one.ids.values<std::int64_t>();
  const auto right = other.ids.values<std::int64_t>();
  const auto left_hashes = one.hashes.values<std::uint64_t>();
  const auto right_hashes = other.hashes.values<std::uint64_t>();
  Ids differing;
  for (std::size_t l = 0, r = 0; l < left.size() || r < right.size();) {
    if (r == right.size() || (l < left.size() && left[l] < right[r])) {
      differing.push_back(left[l++]);
    } else if (l == left.size() || right[r] < left[l]) {
      differing.push_back(right[r++]);
    } else if (left_hashes[l++] != right_hashes[r++]) {
      differing.push_back(left[l - 1]);
    }
  }
  return differing;
}

}  // namespace roost::cluster
