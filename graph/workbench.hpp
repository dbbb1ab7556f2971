// The device memory of one run, and the work that is done on it.
#pragma once

#include <set>

#include "graph/caches.hpp"

namespace roost::graph {

/// Of a device that is called "cuda:N".
std::optional<int> gpu_number(const std::string& device);

/// Keeps the request's tensors readable, for any number of tasks at once.
class Loan {
 public:
  explicit Loan(Watch watch) : watch_(std::move(watch)) {}

  /// Throws `timeout`.
  class Scope {
   public:
    explicit Scope(Loan& loan);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Loan& loan_;
  };

  /// Throws `timeout` if nobody waits for the run any more.
  void check_wanted() const;

 private:
  Watch watch_;
  std::mutex mutex_;
  int borrowers_ = 0;
};

/// A call that names a device needs a scope of its store. Calls for different devices may overlap;
/// the others may not overlap any.
class Workbench {
 public:
  Workbench(Runtime::Caches& caches, Loan& loan)
      : caches_(caches), loan_(loan), held_(caches.stores.size()) {}

  Situation situation;
  const Program* program = nullptr;
  /// Feeds that will be downloaded whole, and that no `buffer` will be asked of.
  std::set<std::size_t> replies;

  /// After feeds have been added to the situation.
  void make_room();
  /// Keeps only these of the feeds that are not weights, in this order. The others must be free.
  void renumber(const std::vector<std::size_t>& kept);

  void put(std::size_t device, std::size_t feed, Held memory);
  [[nodiscard]] const Held& held(std::size_t device, std::size_t feed) const {
    return held_[device][feed].memory;
  }
  [[nodiscard]] bool holds_any(std::size_t device) const;
  /// Frees the feeds that `is_needed` does not want; by default all.
  void release(std::size_t device, const std::function<bool(std::size_t)>& is_needed = {});

  /// If feeds that it reads lie on other devices, it does nothing but list them in `missing`.
  /// With `seconds`, it times each kernel.
  void run(const Stage& stage, std::vector<std::size_t>& missing, std::vector<double>* seconds);
  Hits search(const Record& table, std::uint32_t shard, const Stage& stage,
              std::vector<std::size_t>& missing);

  /// Before `send`, which belongs to the device that has the feed.
  void expect(std::size_t feed, std::size_t to) { parcels_[{feed, to}]; }
  void send(std::size_t feed, std::size_t to);

  /// Host memory for a feed, or for its leading `rows`.
  Tensor room_for(std::size_t feed, std::optional<std::int64_t> rows = {});
  /// `to` is filled once the feed's device has been waited for.
  void download(std::size_t feed, Tensor& to);
  /// A copy of a feed, or of its leading `rows`, if that lies on a GPU.
  std::optional<GpuTensor> copy_on_gpu(std::size_t feed, std::optional<std::int64_t> rows);
  /// Of a feed that a stage made, or that is on the host.
  Buffer* buffer(std::size_t device, std::size_t feed);

 private:
  [[nodiscard]] Store& store(std::size_t device) const { return *caches_.stores[device]; }
  Held acquire(std::size_t device, std::size_t feed, std::vector<std::size_t>& missing);
  Held receive(std::size_t device, std::size_t feed);
  Held prepared(std::size_t device, const Recipe& recipe, std::vector<std::size_t>& missing);
  Held literals(std::size_t device, const Routine& routine, bool may_keep);
  [[nodiscard]] std::vector<Held> slice_of(const Stage& stage, std::vector<Held> operands,
                                           std::int64_t slice) const;
  /// `operands` are the routine's inputs, then its outputs.
  void launch(std::size_t device, const Routine& routine, const Held& literals,
              const std::vector<Held>& operands, std::vector<double>* seconds);

  Runtime::Caches& caches_;
  Loan& loan_;
  struct Slot {
    Held memory;
    /// Set if the run alone has it.
    Buffer* buffer = nullptr;
    /// Set if the memory is that of a reply.
    std::optional<Tensor> reply;
  };
  /// By device, then feed.
  std::vector<std::vector<Slot>> held_;
  std::map<std::pair<std::size_t, std::size_t>, std::optional<Link::Parcel>> parcels_;
};

}  // namespace roost::graph
