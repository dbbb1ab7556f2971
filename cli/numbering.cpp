// The right to give out new ids in a table, which one load holds at a time.
#include "cli/numbering.hpp"

#include <limits>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace roost::cli {
namespace {

constexpr Seconds lease{10};

}  // namespace

Numbering::Numbering(Client client, const std::string& table)
    : client_(std::move(client)), table_(table), marker_(table + ":loading") {
  renew();
}

Numbering::~Numbering() {
  try {
    client_.with_timeout(lease / 5).call(Delete{marker_, version_});
  } catch (const Error&) {
    // It expires by itself, or belongs to another load by now.
  }
}

void Numbering::renew() {
  try {
    version_ = client_.put(marker_, Tensor(),
                           {.place = Place::host,
                            .if_version = version_,
                            .ttl_seconds = lease.count(),
                            .durable = false});
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::conflict) throw;
    if (version_ != 0) {
      fail(ErrorKind::conflict, "{} expired or was changed, so another load may have taken over",
           quote(marker_));
    }
    fail(ErrorKind::conflict,
         "another load is numbering the rows of {}; wait, or give --ids. If that load was killed, "
         "the table holds part of it, and {} expires within {} s",
         quote(table_), quote(marker_), lease.count());
  }
}

template <class R>
typename R::Result Numbering::call_renewing(R request) {
  renew();
  auto reply = client_.async(std::move(request));
  try {
    while (reply.wait_for(lease / 5) == std::future_status::timeout) renew();
  } catch (const Error&) {
    // The caller must learn what became of this request. The next one meets the error again.
  }
  return reply.get();
}

std::int64_t Numbering::first_id(std::int64_t count) {
  const Shape shape = client_.info(table_).shape;
  const Tensor query = std::vector<float>(shape[1], 1);
  const Tensor above =
      call_renewing(Distances{table_, query, {.where = ColumnRef("id") >= shape[0]}}).ids;
  if (above.size() == 0) return shape[0];
  const std::int64_t largest = above.values<std::int64_t>().back();
  if (largest >= std::numeric_limits<std::int64_t>::max() - count) {
    invalid("no {} ids are left above {} in {}; give --ids", count, largest, quote(table_));
  }
  return largest + 1;
}

void Numbering::write(Upsert batch) {
  call_renewing(std::move(batch));
}

}  // namespace roost::cli
