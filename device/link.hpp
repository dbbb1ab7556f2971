// How bytes travel from one device to another.
#pragma once

#include <memory>

#include "device/device.hpp"

namespace roost {

/// One direction between two devices. Each half of a transfer runs in a scope of its own device, so
/// neither device is ever used by the other's thread.
class Link {
 public:
  /// What `send` hands to `receive`.
  using Parcel = std::shared_ptr<void>;

  virtual ~Link() = default;

  /// `data` must stay as it is until the parcel has been received or dropped.
  virtual Parcel send(const void* data, std::size_t bytes) = 0;
  /// The sender's data is free again when this returns.
  virtual void receive(const Parcel& parcel, void* data, std::size_t bytes) = 0;
};

/// One copy where `to` can read the memory of `from`; else by way of the host. It counts in the
/// devices' `sent` and `received`, and not in their traffic with the host.
std::unique_ptr<Link> open_link(Device& from, Device& to);

}  // namespace roost
