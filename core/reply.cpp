// Views into replies.
#include "roost/reply.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace roost {
namespace {

template <class T>
std::span<const T> of_query(const Hits& hits, const Tensor& all, std::size_t query) {
  if (query >= hits.size()) invalid("there is no query {} among {}", query, hits.size());
  const auto offsets = hits.offsets.values<std::int64_t>();
  return all.values<T>().subspan(offsets[query], offsets[query + 1] - offsets[query]);
}

}  // namespace

const Column& find_column(const std::vector<Column>& columns, std::string_view name) {
  const auto found = std::ranges::find(columns, name, &Column::name);
  if (found == columns.end()) fail(ErrorKind::not_found, "the reply has no column {}", quote(name));
  return *found;
}

const Tensor& Outputs::operator[](std::string_view name) const {
  const auto found = std::ranges::find(values, name, &NamedValue::name);
  if (found == values.end()) fail(ErrorKind::not_found, "the reply has no output {}", quote(name));
  if (const auto* tensor = std::get_if<Tensor>(&found->value)) return *tensor;
  fail(ErrorKind::conflict, "output {} is not a dense tensor; find it in `values`", quote(name));
}

std::span<const std::int64_t> Hits::ids(std::size_t query) const {
  return of_query<std::int64_t>(*this, all_ids, query);
}

std::span<const float> Hits::distances(std::size_t query) const {
  return of_query<float>(*this, all_distances, query);
}

}  // namespace roost
