// What may leave a device when its pool runs short, in one order of use.
#include "store/residency.hpp"

namespace roost {
namespace {

/// The address of an empty buffer, so that a `Held` is never null.
alignas(BufferPool::alignment) constexpr std::byte nothing{};

std::ptrdiff_t size_of(const Resident& resident) {
  return static_cast<std::ptrdiff_t>(resident.buffer->bytes());
}

}  // namespace

Resident::~Resident() {
  if (listed_in_ != nullptr) listed_in_->unlist(*this);
}

Residency::Residency(Device& device) : device_(device) {
  device_.pool().set_reclaimer(this);
}

Residency::~Residency() {
  device_.pool().set_reclaimer(nullptr);
}

void Residency::list(Resident& resident) {
  if (size_of(resident) == 0) return;
  resident.use_ = use_order_.insert(use_order_.end(), &resident);
  resident.listed_in_ = this;
  count(size_of(resident));
}

void Residency::unlist(Resident& resident) {
  resident.listed_in_ = nullptr;
  (resident.holds_ > 0 ? held_ : use_order_).erase(resident.use_);
  if (resident.holds_ == 0) count(-size_of(resident));
}

void Residency::touch(Resident& resident) {
  if (resident.listed_in_ == nullptr || resident.holds_ > 0) return;
  use_order_.splice(use_order_.end(), use_order_, resident.use_);
}

void Residency::reclaim() {
  Resident& oldest = *use_order_.front();
  // A copy, since it destroys its owner; unless it throws, and then it is needed again.
  if (const auto drop = oldest.drop) return drop();
  if (!oldest.host) {
    Tensor copy(DType::uint8, {static_cast<std::int64_t>(oldest.bytes)});
    device_.download(copy.data(), oldest.buffer->data(), oldest.bytes);
    device_.wait();
    oldest.host = std::move(copy);
  }
  unlist(oldest);
  oldest.buffer.reset();
  ++evictions_;
}

const std::byte* Residency::take(Resident& resident) {
  if (resident.holds_++ == 0 && resident.listed_in_ != nullptr) {
    held_.splice(held_.end(), use_order_, resident.use_);
    count(-size_of(resident));
  }
  return size_of(resident) > 0 ? resident.buffer->data() : &nothing;
}

bool Residency::give_back(Resident& resident) {
  if (--resident.holds_ > 0) return false;
  if (resident.listed_in_ != nullptr) {
    use_order_.splice(use_order_.end(), held_, resident.use_);
    count(size_of(resident));
  }
  return true;
}

// Only one thread writes it, and an atomic addition would cost as much as the rest of a hold.
void Residency::count(std::ptrdiff_t bytes) {
  constexpr auto relaxed = std::memory_order_relaxed;
  reclaimable_bytes_.store(reclaimable_bytes_.load(relaxed) + bytes, relaxed);
}

}  // namespace roost
