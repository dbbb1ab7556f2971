// Sends and receives on non-blocking NCCL communicators, which another thread can abort.
#include "device/cuda/nccl.hpp"

#include <dlfcn.h>
#include <nccl.h>

#include <array>
#include <cstring>
#include <map>

#include "core/fail.hpp"
#include "core/spin.hpp"

namespace roost::cuda {
namespace {

constexpr int oldest_version = NCCL_VERSION(2, 28, 0);
constexpr std::chrono::microseconds poll_time{50};

template <class Pointer>
Pointer need(Pointer found) {
  if (found == nullptr) fail(ErrorKind::unavailable, "cannot load NCCL: {}", dlerror());
  return found;
}

/// A host that has loaded NCCL shares its copy. It is never closed, as it has threads of its own.
struct Library {
  void* handle = need(dlopen("libnccl.so.2", RTLD_NOW));
// NOLINTBEGIN(bugprone-macro-parentheses): it declares a member
#define ROOST_FUNCTION(member, name) \
  decltype(&(name)) member = reinterpret_cast<decltype(&(name))>(need(dlsym(handle, #name)))
  ROOST_FUNCTION(get_version, ncclGetVersion);
  ROOST_FUNCTION(get_unique_id, ncclGetUniqueId);
  ROOST_FUNCTION(init_rank, ncclCommInitRankConfig);
  ROOST_FUNCTION(get_state, ncclCommGetAsyncError);
  ROOST_FUNCTION(send, ncclSend);
  ROOST_FUNCTION(receive, ncclRecv);
  ROOST_FUNCTION(abort, ncclCommAbort);
  ROOST_FUNCTION(describe, ncclGetErrorString);
#undef ROOST_FUNCTION
  // NOLINTEND(bugprone-macro-parentheses)

  void check(ncclResult_t result) const {
    if (result == ncclSuccess || result == ncclInProgress) return;
    fail(ErrorKind::unavailable, "NCCL: {}", describe(result));
  }
};

/// Two ranks in one process read and write each other's buffers directly. So those of a transfer
/// that failed stay here, until both ranks have gone.
using Leftovers = std::array<std::shared_ptr<void>, 2>;

class Rank final : public Communicator {
 public:
  Rank(const Library& nccl, const ncclUniqueId& id, int rank, bool may_use_fabric,
       CUcontext context, std::shared_ptr<Leftovers> leftovers)
      : nccl_(nccl),
        id_(id),
        rank_(rank),
        may_use_fabric_(may_use_fabric),
        context_(context),
        leftovers_(std::move(leftovers)) {}
  Rank(const Rank&) = delete;
  Rank& operator=(const Rank&) = delete;

  ~Rank() override {
    Rank::abort();
    const ContextScope scope(context_);
    if (stream_ != nullptr) cudaStreamDestroy(stream_);
  }

  void transfer(Direction direction, std::shared_ptr<void> data, std::size_t bytes) override {
    const ContextScope scope(context_);
    if (stream_ == nullptr) connect();
    leftovers_->at(rank_) = data;
    call([&] {
      return direction == Direction::send
                 ? nccl_.send(data.get(), bytes, ncclUint8, 1 - rank_, comm_, stream_)
                 : nccl_.receive(data.get(), bytes, ncclUint8, 1 - rank_, comm_, stream_);
    });
    // The stream looks idle until a thread of NCCL's has launched the kernel.
    poll([this] { return is_ready(); });
    poll([this] {
      const cudaError_t status = cudaStreamQuery(stream_);
      if (status != cudaErrorNotReady) check(status);
      // In this order, since an abort ends the kernel too.
      return is_ready() && status == cudaSuccess;
    });
    leftovers_->at(rank_) = nullptr;
  }

  void abort() noexcept override {
    {
      const std::lock_guard lock(mutex_);
      if (std::exchange(is_aborted_, true) || comm_ == nullptr) return;
    }
    const ContextScope scope(context_);
    // It tells the kernel to stop before any CUDA call, which a waiting cudaFree could hold up.
    nccl_.abort(comm_);
    // Of two ranks in one process, the first to abort has not waited for its kernel.
    cudaStreamSynchronize(stream_);
  }

 private:
  /// No call of NCCL's may overlap an abort, and none of these waits for the other rank.
  template <class Call>
  void call(const Call& work) {
    const std::lock_guard lock(mutex_);
    if (is_aborted_) fail(ErrorKind::unavailable, "NCCL: the communicator was aborted");
    nccl_.check(work());
  }

  template <class IsDone>
  static void poll(const IsDone& is_done) {
    if (spin_until(is_done)) return;
    while (!is_done()) std::this_thread::sleep_for(poll_time);
  }

  bool is_ready() {
    ncclResult_t state = ncclSuccess;
    call([&] { return nccl_.get_state(comm_, &state); });
    nccl_.check(state);
    return state == ncclSuccess;
  }

  void connect() {
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    if (!may_use_fabric_) config.netName = "Socket";
    call([&] { return nccl_.init_rank(&comm_, 2, id_, rank_, &config); });
    poll([this] { return is_ready(); });
  }

  const Library& nccl_;
  ncclUniqueId id_;
  int rank_;
  bool may_use_fabric_;
  CUcontext context_;
  std::shared_ptr<Leftovers> leftovers_;
  /// Its own, so that no device's work queues behind a wait for the other rank.
  cudaStream_t stream_ = nullptr;
  std::mutex mutex_;
  ncclComm_t comm_ = nullptr;
  bool is_aborted_ = false;
};

class LoadedNccl final : public Nccl {
 public:
  explicit LoadedNccl(std::function<CUcontext(int)> context_of)
      : context_of_(std::move(context_of)) {
    nccl_.check(nccl_.get_version(&version_));
    if (version_ < oldest_version) {
      fail(ErrorKind::unavailable, "NCCL has version {}, not at least {}", version_,
           oldest_version);
    }
  }

  [[nodiscard]] int version() const override { return version_; }

  std::string make_id() override {
    ncclUniqueId id{};
    nccl_.check(nccl_.get_unique_id(&id));
    return {id.internal, sizeof id.internal};
  }

  std::unique_ptr<Communicator> join(const std::string& id, int rank, int gpu,
                                     bool may_use_fabric) override {
    ncclUniqueId unique{};
    if (id.size() != sizeof unique) invalid("an NCCL id has {} bytes", sizeof unique);
    std::memcpy(&unique, id.data(), sizeof unique);
    return std::make_unique<Rank>(nccl_, unique, rank, may_use_fabric, context_of_(gpu),
                                  leftovers_of(id));
  }

 private:
  std::shared_ptr<Leftovers> leftovers_of(const std::string& id) {
    const std::lock_guard lock(mutex_);
    std::erase_if(leftovers_, [](const auto& entry) { return entry.second.expired(); });
    std::shared_ptr<Leftovers> shared = leftovers_[id].lock();
    if (!shared) leftovers_[id] = shared = std::make_shared<Leftovers>();
    return shared;
  }

  const Library nccl_{};
  std::function<CUcontext(int)> context_of_;
  int version_ = 0;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<Leftovers>> leftovers_;
};

}  // namespace

std::unique_ptr<Nccl> open_nccl(std::function<CUcontext(int)> context_of) {
  return std::make_unique<LoadedNccl>(std::move(context_of));
}

}  // namespace roost::cuda
