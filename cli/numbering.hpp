// The right to give out new ids in a table, which one load holds at a time.
#pragma once

#include <cstdint>
#include <string>

#include "roost/client.hpp"

namespace roost::cli {

/// The right is a lease on a marker tensor, which expires soon after its holder dies.
class Numbering {
 public:
  /// Throws `conflict` if another load holds it.
  Numbering(Client client, const std::string& table);
  Numbering(const Numbering&) = delete;
  Numbering& operator=(const Numbering&) = delete;
  ~Numbering();

  /// The first of `count` ids above all that the table holds.
  [[nodiscard]] std::int64_t first_id(std::int64_t count);

  /// Throws `conflict` without writing if the lease has run out, as when this process was paused.
  void write(Upsert batch);

 private:
  void renew();

  template <class R>
  typename R::Result call_renewing(R request);

  Client client_;
  std::string table_;
  std::string marker_;
  std::uint64_t version_ = 0;
};

}  // namespace roost::cli
