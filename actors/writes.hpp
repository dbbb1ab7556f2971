// Writes of several steps: check and reserve on the devices, log, and only then take effect.
#pragma once

#include "actors/flow.hpp"

namespace roost {

using Finish = std::function<void(Reply)>;

/// What a name stood for and what it will. Either may be null, and they may be the same.
struct Rebinding {
  SharedRecord before;
  SharedRecord after;
  /// The fields of `after`, for the disk.
  std::vector<AnyTensor> data;
  bool is_written_ahead = false;
};

/// Checks that `after` may replace what its name holds, and gives it its version, place and device.
Rebinding plan_put(Steps& steps, Record after, const PutOptions& options);

/// More data than this goes to disk ahead of its record.
inline constexpr std::size_t ahead_bytes = std::size_t{1} << 20;

/// Takes the data of a durable `after` to disk ahead of its record. `commit` must follow.
Later<Failure> write_ahead(Steps& steps, Rebinding& change);

/// Logs changes whose new objects are on their devices, lets all take effect together, and frees
/// the old objects. After a `failure`, or if that fails, it frees the new ones instead.
Later<Failure> commit(Steps& steps, std::vector<Rebinding> changes, Failure failure);

/// Frees their data, and all that was derived or compiled from it.
Later<Failure> free_objects(Steps& steps, const std::vector<SharedRecord>& records);

/// A `Put`, `CreateTable`, `CreateRing` or `Delete`. No other write to the name may be under way.
Flow rebind_name(Steps& steps, SharedTicket ticket, Finish finish);

/// It may begin while others to its table are under way, as `WritesUnderWay` allows, and share
/// their syncs. Every step is a queue, so they are logged and applied in the order in which they
/// began.
Flow write_rows(Steps& steps, SharedRecord table, SharedTicket ticket, Finish finish);

}  // namespace roost
