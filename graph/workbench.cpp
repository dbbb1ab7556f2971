// Brings a stage's inputs to its device, launches its kernels, and keeps what they make.
#include "graph/workbench.hpp"

#include <algorithm>

#include "core/convert.hpp"

namespace roost::graph {
namespace {

using Clock = std::chrono::steady_clock;

/// A longer routine is launched kernel by kernel, so that it can be given up halfway.
constexpr std::chrono::milliseconds longest_unbroken{50};
constexpr int profile_rounds = 3;

[[noreturn]] void give_up() {
  fail(ErrorKind::timeout, "the run has passed its deadline");
}

Held share(Buffer buffer, Buffer** owner = nullptr) {
  const auto shared = std::make_shared<Buffer>(std::move(buffer));
  if (owner != nullptr) *owner = shared.get();
  return {shared, shared->data()};
}

/// An empty buffer has no address, so this tells it from none.
bool is_set(const Held& held) {
  return held.use_count() > 0;
}

Held share(const Tensor& tensor) {
  return {std::make_shared<Tensor>(tensor), tensor.data()};
}

/// A device that computes in host memory reads a request, and writes a reply, where they are. What
/// is large for its budget still goes through the pool, to be counted or refused.
bool works_in_place(Device& device, std::size_t bytes) {
  return device.traits().memory == Memory::host && bytes >= 4096 &&
         bytes <= device.pool().available_bytes() / 4;
}

Buffer uploaded(Device& device, const Tensor& tensor) {
  Buffer buffer = device.pool().allocate(tensor.bytes());
  device.upload(buffer.data(), tensor.data(), tensor.bytes());
  return buffer;
}

void time_each(Device& device, std::span<const kernel::Launch> launches,
               std::vector<double>& seconds, const Loan& loan) {
  seconds.assign(launches.size(), HUGE_VAL);
  for (int round = 0; round < profile_rounds; ++round) {
    for (std::size_t i = 0; i < launches.size(); ++i) {
      loan.check_wanted();
      device.wait();
      const auto start = Clock::now();
      device.launch(launches.subspan(i, 1), nullptr);
      device.wait();
      seconds[i] =
          std::min(seconds[i], std::chrono::duration<double>(Clock::now() - start).count());
    }
  }
}

}  // namespace

Loan::Scope::Scope(Loan& loan) : loan_(loan) {
  const std::lock_guard lock(loan_.mutex_);
  if (loan_.borrowers_ == 0 && loan_.watch_.borrow && !loan_.watch_.borrow()) give_up();
  ++loan_.borrowers_;
}

Loan::Scope::~Scope() {
  const std::lock_guard lock(loan_.mutex_);
  if (--loan_.borrowers_ == 0 && loan_.watch_.give_back) loan_.watch_.give_back();
}

void Loan::check_wanted() const {
  if (watch_.is_abandoned && watch_.is_abandoned()) give_up();
}

void Workbench::make_room() {
  for (std::vector<Slot>& slots : held_) slots.resize(situation.feeds());
}

void Workbench::renumber(const std::vector<std::size_t>& kept) {
  const std::size_t weights = situation.weights->size();
  std::vector<Feed> others;
  others.reserve(kept.size());
  for (const std::size_t feed : kept) others.push_back(situation.feed(feed));
  situation.others = std::move(others);
  for (std::vector<Slot>& slots : held_) {
    std::vector<Slot> renumbered(slots.begin(),
                                 slots.begin() + static_cast<std::ptrdiff_t>(weights));
    for (const std::size_t feed : kept) renumbered.push_back(slots[feed]);
    slots = std::move(renumbered);
  }
  parcels_.clear();
}

void Workbench::put(std::size_t device, std::size_t feed, Held memory) {
  held_[device][feed] = {std::move(memory)};
}

bool Workbench::holds_any(std::size_t device) const {
  return std::ranges::any_of(held_[device], is_set, &Slot::memory);
}

void Workbench::release(std::size_t device, const std::function<bool(std::size_t)>& is_needed) {
  std::vector<Slot>& slots = held_[device];
  for (std::size_t feed = 0; feed < slots.size(); ++feed) {
    if (is_set(slots[feed].memory) && !(is_needed && is_needed(feed))) slots[feed] = {};
  }
}

Held Workbench::acquire(std::size_t device, std::size_t feed, std::vector<std::size_t>& missing) {
  Slot& slot = held_[device][feed];
  const Feed& data = situation.feed(feed);
  Device& target = store(device).device();
  if (is_set(slot.memory)) return slot.memory;
  if (data.record != nullptr && data.device == device)
    return store(device).hold(*data.record, data.field);
  if (data.device) {
    slot.memory = receive(device, feed);
    if (!is_set(slot.memory)) missing.push_back(feed);
    return slot.memory;
  }
  // A view may go at the deadline, and an index must not change between its check and its use.
  if (data.host && !data.host->is_view() && is_float(data.dtype) &&
      works_in_place(target, data.bytes())) {
    target.upload(const_cast<std::byte*>(data.host->data()), data.host->data(), data.bytes());
    return slot.memory = share(*data.host);
  }
  const Loan::Scope borrowed(loan_);
  Buffer buffer = data.host ? uploaded(target, *data.host) : target.pool().allocate(data.bytes());
  if (!data.host) target.copy_from_gpu(buffer.data(), *data.gpu);
  return slot.memory = share(std::move(buffer), &slot.buffer);
}

/// A copy of a stored tensor is kept for later runs.
Held Workbench::receive(std::size_t device, std::size_t feed) {
  const Feed& data = situation.feed(feed);
  DerivedKey key;
  if (data.record != nullptr) {
    key = {hash_of(data.record->version, data.field), {data.record->version}};
    if (Held copy = store(device).find_derived(key)) return copy;
  }
  const auto parcel = parcels_.find({feed, device});
  if (parcel == parcels_.end() || !parcel->second) return {};
  Buffer buffer = store(device).device().pool().allocate(data.bytes());
  caches_.links[*data.device][device]->receive(*parcel->second, buffer.data(), data.bytes());
  parcel->second.reset();
  return data.record != nullptr ? store(device).keep_derived(key, std::move(buffer))
                                : share(std::move(buffer));
}

void Workbench::send(std::size_t feed, std::size_t to) {
  const Feed& data = situation.feed(feed);
  std::vector<std::size_t> none;
  const Held& memory = held_[*data.device][feed].memory = acquire(*data.device, feed, none);
  parcels_.at({feed, to}) = caches_.links[*data.device][to]->send(memory.get(), data.bytes());
}

Held Workbench::prepared(std::size_t device, const Recipe& recipe,
                         std::vector<std::size_t>& missing) {
  DerivedKey key{recipe.hash};
  for (const std::size_t input : recipe.routine.inputs) {
    const Feed& data = situation.feed(input);
    key.hash = hash_of(key.hash, data.record->version, data.field);
    key.versions.push_back(data.record->version);
  }
  if (Held found = store(device).find_derived(key)) return found;
  std::vector<Held> inputs;
  for (const std::size_t input : recipe.routine.inputs)
    inputs.push_back(acquire(device, input, missing));
  if (!std::ranges::all_of(inputs, is_set)) return {};
  Buffer made = store(device).device().pool().allocate(recipe.routine.output_bytes[0]);
  inputs.emplace_back(Held(), made.data());
  launch(device, recipe.routine, literals(device, recipe.routine, false), inputs, nullptr);
  store(device).keep_derived(key, std::move(made));
  inputs.clear();
  if (recipe.routine.inputs.size() == 1) {
    const Feed& weight = situation.feed(recipe.routine.inputs[0]);
    if (weight.device == device) {
      store(device).note_packed(*weight.record, weight.field, key, recipe.unpack);
    }
  }
  return store(device).find_derived(key);
}

/// They are kept only where some stored graph's end would also be theirs.
Held Workbench::literals(std::size_t device, const Routine& routine, bool may_keep) {
  if (routine.literals.bytes() == 0) return {};
  Device& target = store(device).device();
  if (!may_keep || program->versions.empty()) return share(uploaded(target, routine.literals));
  const DerivedKey key{hash_of(routine.literals_hash, program->versions), program->versions};
  const Held found = store(device).find_derived(key);
  return found ? found : store(device).keep_derived(key, uploaded(target, routine.literals));
}

void Workbench::launch(std::size_t index, const Routine& routine, const Held& literals,
                       const std::vector<Held>& operands, std::vector<double>* seconds) {
  Device& device = store(index).device();
  const Buffer arena = device.pool().allocate(routine.scratch_bytes + routine.workspace_bytes);
  std::vector<const std::byte*> bases{arena.data(), literals.get()};
  for (const Held& operand : operands) bases.push_back(operand.get());
  std::vector<void*> addresses;
  addresses.reserve(routine.arguments.size());
  for (const auto& [base, offset_bytes, block, is_written] : routine.arguments) {
    addresses.push_back(base < 0 ? nullptr : const_cast<std::byte*>(bases[base]) + offset_bytes);
  }
  std::vector<kernel::Launch> launches;
  launches.reserve(routine.calls.size());
  std::span<void* const> rest = addresses;
  for (const Routine::Call& call : routine.calls) {
    launches.push_back(
        {&call.kernel, rest.first(call.arguments), arena.data() + routine.scratch_bytes});
    rest = rest.subspan(call.arguments);
  }

  try {
    if (seconds != nullptr) {
      time_each(device, launches, *seconds, loan_);
    } else if (routine.estimate <= longest_unbroken) {
      device.launch(launches, &routine.replay);
    } else {
      for (const kernel::Launch& one : launches) {
        loan_.check_wanted();
        device.launch({&one, 1}, nullptr);
      }
    }
  } catch (...) {
    device.take_fault();  // The next run must not be blamed for it.
    throw;
  }
  if (const auto fault = routine.sites.empty() ? std::nullopt : device.take_fault()) {
    throw failure(*program, routine.sites.at(fault->site), *fault);
  }
}

void Workbench::run(const Stage& stage, std::vector<std::size_t>& missing,
                    std::vector<double>* seconds) {
  loan_.check_wanted();
  std::vector<Held> inputs;
  inputs.reserve(stage.routine.inputs.size());
  for (const std::size_t input : stage.routine.inputs) {
    const auto recipe = stage.recipes.find(input);
    inputs.push_back(recipe != stage.recipes.end() ? prepared(stage.device, recipe->second, missing)
                                                   : acquire(stage.device, input, missing));
  }
  if (!missing.empty()) return;
  const Held constants = literals(stage.device, stage.routine, true);
  Device& device = store(stage.device).device();
  for (const std::size_t output : stage.outputs) {
    const Feed& data = situation.feed(output);
    Slot& slot = held_[stage.device][output];
    if (replies.contains(output) && works_in_place(device, data.bytes())) {
      slot.memory = share(slot.reply.emplace(data.dtype, data.shape));
    } else {
      slot.memory = share(device.pool().allocate(data.bytes()), &slot.buffer);
    }
    inputs.push_back(slot.memory);
  }
  launch(stage.device, stage.routine, constants, inputs, seconds);
  for (std::int64_t slice = 1; slice < stage.slicing.count(); ++slice) {
    loan_.check_wanted();
    launch(stage.device, stage.routine, constants, slice_of(stage, inputs, slice), nullptr);
  }
}

std::vector<Held> Workbench::slice_of(const Stage& stage, std::vector<Held> operands,
                                      std::int64_t slice) const {
  const auto [each, all] = stage.slicing;
  const std::int64_t first_row = std::min(slice * each, all - each);
  const std::vector<std::size_t>& inputs = stage.routine.inputs;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const bool is_output = i >= inputs.size();
    if (!is_output && stage.recipes.contains(inputs[i])) continue;
    const Feed& data = situation.feed(is_output ? stage.outputs[i - inputs.size()] : inputs[i]);
    if (!is_output && !data.is_joined) continue;
    operands[i] = {operands[i], operands[i].get() + data.bytes() / all * first_row};
  }
  return operands;
}

Hits Workbench::search(const Record& table, std::uint32_t shard, const Stage& stage,
                       std::vector<std::size_t>& missing) {
  loan_.check_wanted();
  const std::size_t device = situation.tables.at(*stage.table).devices[shard];
  const Shape& shape = situation.feed(stage.outputs[0]).shape;
  // The hits are filled up to k on the host, where no pool would refuse them.
  const std::size_t bytes =
      situation.feed(stage.outputs[0]).bytes() + situation.feed(stage.outputs[1]).bytes();
  if (const std::size_t budget = store(device).device().pool().budget_bytes(); bytes > budget) {
    fail(ErrorKind::exhausted, "hits of shape {} take {} bytes, and the budget of {} is {}",
         to_string(shape), bytes, store(device).name(), budget);
  }
  const Held queries = acquire(device, stage.reads[0], missing);
  if (!is_set(queries)) return {};
  return store(device).search(table, shard, reinterpret_cast<const float*>(queries.get()), shape[0],
                              shape[1]);
}

Tensor Workbench::room_for(std::size_t feed, std::optional<std::int64_t> rows) {
  const Feed& data = situation.feed(feed);
  Shape shape = data.shape;
  if (rows) shape[0] = *rows;
  if (data.host) return {data.dtype, std::move(shape)};
  if (const auto& reply = held_[*data.device][feed].reply) return *reply;
  return store(*data.device).device().reply_tensor(data.dtype, std::move(shape));
}

void Workbench::download(std::size_t feed, Tensor& to) {
  const Feed& data = situation.feed(feed);
  if (data.host) {
    std::copy_n(data.host->data(), to.bytes(), to.data());
  } else {
    store(*data.device)
        .device()
        .download(to.data(), held_[*data.device][feed].memory.get(), to.bytes());
  }
}

std::optional<int> gpu_number(const std::string& device) {
  constexpr std::string_view prefix = "cuda:";
  if (!device.starts_with(prefix)) return std::nullopt;
  return std::stoi(device.substr(prefix.size()));
}

std::optional<GpuTensor> Workbench::copy_on_gpu(std::size_t feed,
                                                std::optional<std::int64_t> rows) {
  const Feed& data = situation.feed(feed);
  const std::optional<int> gpu = data.host ? std::nullopt : gpu_number(store(*data.device).name());
  if (!gpu) return std::nullopt;
  Shape shape = data.shape;
  if (rows) shape[0] = *rows;
  return store(*data.device)
      .device()
      .copy_to_gpu(held_[*data.device][feed].memory.get(), data.dtype, shape, *gpu);
}

Buffer* Workbench::buffer(std::size_t device, std::size_t feed) {
  Slot& slot = held_[device][feed];
  if (slot.buffer == nullptr) {
    slot.memory =
        share(uploaded(store(device).device(), situation.feed(feed).host.value()), &slot.buffer);
  }
  return slot.buffer;
}

}  // namespace roost::graph
