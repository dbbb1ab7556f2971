// GPUs and NCCL in host memory.
#include "tests/cluster/fake_gpus.hpp"

#include <cstring>

#include "tests/cluster/support.hpp"

namespace roost::cluster::test {
namespace {

thread_local bool is_on_a_loop = false;

}  // namespace

class FakeFabric::Rank final : public Communicator {
 public:
  Rank(FakeFabric& fabric, std::string id, int rank, const std::string& gpu)
      : fabric_(fabric), id_(std::move(id)), rank_(rank) {
    const std::lock_guard lock(fabric_.mutex_);
    gpu_ = &fabric_.gpus_[gpu];
    ++fabric_.state_.ranks;
  }
  Rank(const Rank&) = delete;
  Rank& operator=(const Rank&) = delete;

  ~Rank() override {
    const std::lock_guard lock(fabric_.mutex_);
    if (!is_aborted_ || is_on_a_loop) misuse("a rank ended on the loop, or without an abort");
    --fabric_.state_.ranks;
    fabric_.changed_.notify_all();
  }

  void transfer(Direction direction, std::shared_ptr<void> data, std::size_t bytes) override {
    std::unique_lock lock(fabric_.mutex_);
    fabric_.changed_.wait(lock, [&] { return gpu_->frees == 0 || is_aborted_; });
    if (is_aborted_) fail(ErrorKind::unavailable, "aborted");
    if (++gpu_->kernels > 1) misuse("a GPU is in two transfers");
    direction_ = direction;
    data_ = data;
    bytes_ = bytes;
    phase_ = Phase::running;
    if (const auto other = fabric_.waiting_.extract(id_)) {
      meet(*other.mapped());
    } else {
      fabric_.waiting_[id_] = this;
    }
    fabric_.changed_.wait(lock, [&] { return phase_ != Phase::running; });
    if (phase_ != Phase::idle || is_aborted_) fail(ErrorKind::unavailable, "the transfer failed");
    data_ = nullptr;
  }

  void abort() noexcept override {
    const std::lock_guard lock(fabric_.mutex_);
    is_aborted_ = true;
    std::erase_if(fabric_.waiting_, [this](const auto& entry) { return entry.second == this; });
    if (phase_ != Phase::idle) end_kernel();
    fabric_.changed_.notify_all();
  }

 private:
  enum class Phase : std::uint8_t { idle, running, failed };

  void misuse(const char* what) { fabric_.state_.misuses.emplace_back(what); }

  void end_kernel() {
    phase_ = Phase::idle;
    --gpu_->kernels;
  }

  void meet(Rank& other) {
    if (other.rank_ == rank_ || other.direction_ == direction_ || other.bytes_ != bytes_) {
      return misuse("the ranks' orders differ");
    }
    Rank& sender = direction_ == Direction::send ? *this : other;
    Rank& receiver = direction_ == Direction::send ? other : *this;
    const Fault fault = std::exchange(fabric_.fault_, Fault::none);
    std::memcpy(receiver.data_.get(), sender.data_.get(),
                fault == Fault::none ? bytes_ : bytes_ / 2);
    if (fault == Fault::none) sender.end_kernel();
    if (fault == Fault::none || fault == Fault::cuts_short) receiver.end_kernel();
    if (fault == Fault::fails_sender || fault == Fault::cuts_short) sender.phase_ = Phase::failed;
    if (fault == Fault::fails_receiver) receiver.phase_ = Phase::failed;
    if (fault == Fault::hangs) ++fabric_.state_.hanging;
    fabric_.changed_.notify_all();
  }

  FakeFabric& fabric_;
  std::string id_;
  int rank_;
  Gpu* gpu_;
  Direction direction_ = Direction::send;
  std::shared_ptr<void> data_;
  std::size_t bytes_ = 0;
  Phase phase_ = Phase::idle;
  bool is_aborted_ = false;
};

class FakeFabric::Host final : public Gpus, private Nccl {
 public:
  Host(FakeFabric& fabric, Site site, bool has_nccl)
      : fabric_(fabric), site_(std::move(site)), has_nccl_(has_nccl) {}

  GpuTensor allocate(DType dtype, Shape shape, int gpu) override {
    if (gpu < 0 || gpu > 1) fail(ErrorKind::unsupported, "cannot use cuda:{}", gpu);
    return {dtype, shape, gpu, fabric_.allocate(byte_size(dtype, shape), locate(gpu).gpu)};
  }

  Tensor to_host(const GpuTensor& tensor) override {
    return Tensor::view(tensor.dtype, tensor.shape, tensor.data.get()).clone();
  }

  GpuTensor to_gpu(const Tensor& tensor, int gpu) override {
    GpuTensor copy = allocate(tensor.dtype(), tensor.shape(), gpu);
    std::copy_n(tensor.data(), tensor.bytes(), static_cast<std::byte*>(copy.data.get()));
    return copy;
  }

  GpuTensor clone(const GpuTensor& tensor, int gpu) override {
    return to_gpu(to_host(tensor), gpu);
  }

  Site locate(int gpu) override {
    Site site = site_;
    site.gpu += std::to_string(gpu);
    return site;
  }

  Nccl& nccl() override {
    if (!has_nccl_) fail(ErrorKind::unavailable, "cannot load NCCL");
    return *this;
  }

 private:
  [[nodiscard]] int version() const override { return 1; }

  std::string make_id() override {
    const std::lock_guard lock(fabric_.mutex_);
    return std::to_string(++fabric_.state_.communicators);
  }

  std::unique_ptr<Communicator> join(const std::string& id, int rank, int gpu, bool) override {
    return std::make_unique<Rank>(fabric_, id, rank, locate(gpu).gpu);
  }

  FakeFabric& fabric_;
  Site site_;
  bool has_nccl_;
};

std::shared_ptr<Gpus> FakeFabric::gpus_at(Site site, bool has_nccl) {
  return std::make_shared<Host>(*this, std::move(site), has_nccl);
}

std::shared_ptr<void> FakeFabric::allocate(std::size_t bytes, const std::string& gpu) {
  const std::lock_guard lock(mutex_);
  ++state_.buffers;
  return {new std::byte[bytes](), [this, &of = gpus_[gpu]](const std::byte* memory) {
            std::unique_lock freeing(mutex_);
            if (is_on_a_loop) ++state_.frees_on_loop;
            ++of.frees;
            changed_.wait(freeing, [&] { return of.kernels == 0; });
            --of.frees;
            --state_.buffers;
            delete[] memory;
            changed_.notify_all();
          }};
}

void FakeFabric::mark_loop() {
  is_on_a_loop = true;
}

void FakeFabric::inject(Fault fault) {
  const std::lock_guard lock(mutex_);
  fault_ = fault;
}

FakeFabric::State FakeFabric::state() const {
  const std::lock_guard lock(mutex_);
  return state_;
}

bool FakeFabric::wait_until(const std::function<bool(const State&)>& holds) const {
  std::unique_lock lock(mutex_);
  return changed_.wait_until(lock, in_time(), [&] { return holds(state_); });
}

}  // namespace roost::cluster::test
