// Moves bytes between two devices of one process.
#include "device/link.hpp"

namespace roost {

class LocalLink final : public Link {
 public:
  LocalLink(Device& from, Device& to)
      : from_(from),
        to_(to),
        is_between_gpus_(from.traits().memory == Memory::cuda &&
                         to.traits().memory == Memory::cuda) {}

  Parcel send(const void* data, std::size_t bytes) override {
    Parcel parcel(Parcel(), const_cast<void*>(data));
    if (bytes == 0) return parcel;
    if (!is_between_gpus_ && from_.traits().memory != Memory::host) {
      const auto copy = std::make_shared<Tensor>(
          from_.reply_tensor(DType::uint8, {static_cast<std::int64_t>(bytes)}));
      from_.do_download(copy->data(), data, bytes);
      parcel = {copy, copy->data()};
    }
    from_.wait();
    from_.traffic_.sent += bytes;
    return parcel;
  }

  void receive(const Parcel& parcel, void* data, std::size_t bytes) override {
    if (bytes == 0) return;
    is_between_gpus_ ? to_.copy_from_peer(data, parcel.get(), bytes)
                     : to_.do_upload(data, parcel.get(), bytes);
    to_.traffic_.received += bytes;
  }

 private:
  Device& from_;
  Device& to_;
  bool is_between_gpus_;
};

std::unique_ptr<Link> open_link(Device& from, Device& to) {
  return std::make_unique<LocalLink>(from, to);
}

}  // namespace roost
