// Lays out a kernel's arguments between guard bytes, and compares results.
#include "tests/support/kernel_case.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/convert.hpp"
#include "device/portable.hpp"

namespace roost::test {
namespace {

using kernel::Instruction;
using kernel::Strides;
using Code = Instruction::Code;

constexpr std::size_t guard_bytes = 256;
/// A huge number in every type, so that it shows if it is read.
constexpr std::byte junk{0x7b};

std::vector<int> first_axes(std::size_t count) {
  std::vector<int> axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace

int KernelCase::add_argument(DType dtype, std::int64_t count, const Fill& fill,
                             std::int64_t origin) {
  const std::size_t size = size_of(dtype);
  const std::size_t start = before_.size() + guard_bytes + (draw(0, 3) == 0 ? size : 0);
  before_.resize(round_up(start + count * size + guard_bytes, guard_bytes), junk);
  for (std::int64_t i = 0; fill && i < count; ++i) {
    // Any byte but 0 is true.
    write_number(dtype == DType::boolean ? DType::uint8 : dtype, &before_[start], i, fill(i));
  }
  const std::size_t address = start + origin * size;
  arguments_.push_back({dtype, count, start, address});
  kernel.alignments.push_back(std::gcd(address, guard_bytes));
  return static_cast<int>(arguments_.size()) - 1;
}

KernelCase& KernelCase::solve() {
  after_ = before_;
  faults_ = run_reference(kernel, pointers(after_.data()));
  return *this;
}

std::string KernelCase::mistake(const Runner& runner) const {
  struct alignas(guard_bytes) Page {
    std::array<std::byte, guard_bytes> bytes;
  };
  std::vector<Page> pages(before_.size() / guard_bytes);
  const std::span memory = std::as_writable_bytes(std::span(pages));
  std::memcpy(memory.data(), before_.data(), memory.size());
  const std::optional<kernel::Fault> fault = runner(kernel, pointers(memory.data()), memory);

  const auto is_found = [&](const kernel::Fault& expected) {
    return fault && fault->site == expected.site && fault->value == expected.value;
  };
  if ((fault || !faults_.empty()) && std::ranges::none_of(faults_, is_found)) {
    return fault ? fmt::format("{}: a fault at {} with {}", name, fault->site, fault->value)
                 : name + ": no fault";
  }
  for (std::size_t k = 0; k < arguments_.size(); ++k) {
    const auto [dtype, count, start, origin] = arguments_[k];
    const std::size_t bytes = count * size_of(dtype);
    if (!is_float(dtype) || std::memcmp(&memory[start], &after_[start], bytes) == 0) continue;
    for (std::int64_t i = 0; i < count; ++i) {
      const Number found = read_number(dtype, &memory[start], i);
      const Number expected = read_number(dtype, &after_[start], i);
      if (is_near(dtype, found, expected)) continue;
      return fmt::format("{}: element {} of argument {} is {}, not {}", name, i, k,
                         static_cast<double>(found), static_cast<double>(expected));
    }
    std::memcpy(&memory[start], &after_[start], bytes);
  }
  if (std::memcmp(memory.data(), after_.data(), memory.size()) == 0) return "";
  const std::size_t at = std::ranges::mismatch(memory, after_).in1 - memory.begin();
  std::size_t k = 0;
  while (k + 1 < arguments_.size() && arguments_[k + 1].start - guard_bytes <= at) ++k;
  return fmt::format("{}: byte {} of argument {} is {}, not {}", name,
                     static_cast<std::int64_t>(at - arguments_[k].start), k,
                     static_cast<int>(memory[at]), static_cast<int>(after_[at]));
}

std::int64_t KernelCase::draw(std::int64_t low, std::int64_t high) {
  return low + static_cast<std::int64_t>(random() % (high - low + 1));
}

KernelCase::Fill KernelCase::integers(std::int64_t low, std::int64_t high) {
  return [=, this](auto) { return draw(low, high); };
}

KernelCase::Fill KernelCase::reals(double low, double high) {
  return [=, this](auto) { return std::uniform_real_distribution(low, high)(random); };
}

std::vector<void*> KernelCase::pointers(std::byte* memory) const {
  std::vector<void*> pointers;
  pointers.reserve(arguments_.size());
  for (const Argument& argument : arguments_) {
    pointers.push_back(argument.count == 0 ? nullptr : memory + argument.origin);
  }
  return pointers;
}

bool KernelCase::is_near(DType dtype, Number found, Number expected) const {
  if (found == expected || (std::isnan(found) && std::isnan(expected))) return true;
  if (!std::isfinite(expected) || tolerance == 0) return false;
  // The least error can move a half to its neighbour.
  const double neighbour = dtype == DType::float16    ? 0x1p-10
                           : dtype == DType::bfloat16 ? 0x1p-7
                                                      : 0;
  return std::abs(found - expected) <=
         (tolerance + neighbour) * std::max<Number>(std::abs(expected), small);
}

KernelCase::Runner runner_on(Device& device) {
  return [&device](const kernel::Kernel& kernel, std::span<void* const> arguments,
                   std::span<std::byte> memory) {
    const kernel::SharedCompiled compiled = device.compiler().compile({&kernel, 1})[0];
    const Device::Scope scope(device);
    // The workspace has the first argument's guard bytes after it.
    const std::size_t spare = round_up(compiled->workspace_bytes, guard_bytes);
    const Buffer buffer = device.pool().allocate<std::byte>(spare + memory.size());
    std::byte* copy = buffer.data() + spare;
    std::vector<void*> moved;
    for (void* argument : arguments) {
      const auto* place = static_cast<std::byte*>(argument);
      moved.push_back(place == nullptr ? nullptr : copy + (place - memory.data()));
    }
    device.upload(copy, memory.data(), memory.size());
    const kernel::Launch launch{&compiled, moved, buffer.data()};
    device.launch({&launch, 1}, nullptr);
    device.download(memory.data(), copy, memory.size());
    return device.take_fault();
  };
}

LoopCase::LoopCase(std::string name, Shape extents, std::size_t reduced, std::uint64_t seed)
    : KernelCase(fmt::format("{} over {}", name, to_string(extents)), seed) {
  kernel.work = kernel::Loop{std::move(extents), reduced};
}

Strides LoopCase::strides(const std::vector<int>& axes) {
  Strides strides(loop().extents.size());
  std::int64_t stride = 1;
  for (std::size_t i = axes.size(); i-- > 0; stride *= loop().extents[axes[i]]) {
    strides[axes[i]] = stride;
  }
  return strides;
}

Strides LoopCase::dense() {
  return strides(first_axes(loop().extents.size()));
}

Strides LoopCase::leading() {
  return strides(first_axes(loop().extents.size() - loop().reduced));
}

int LoopCase::constant(DType dtype, Number value) {
  std::array<std::byte, 8> bytes alignas(8){};
  write_number(dtype, bytes.data(), 0, value);
  return add({.dtype = dtype, .number = std::bit_cast<std::int64_t>(bytes)});
}

int LoopCase::index(Strides strides, std::int64_t first) {
  return add(
      {.code = Code::index, .dtype = DType::int64, .strides = std::move(strides), .number = first});
}

int LoopCase::load(DType dtype, Strides strides, const Fill& fill) {
  return gather(dtype, std::move(strides), fill, Instruction::none, 0);
}

int LoopCase::gather(DType dtype, Strides strides, const Fill& fill, int offsets,
                     std::int64_t reach) {
  const int argument = add_array(dtype, strides, fill, reach);
  return add({Code::load, dtype, {}, {offsets, -1, -1}, argument, std::move(strides)});
}

int LoopCase::map(kernel::Op op, int a, int b, int c) {
  const DType result = is_comparison(op) ? DType::boolean : dtype(b < 0 ? a : b);
  return add({Code::map, result, op, {a, b, c}});
}

int LoopCase::cast(DType dtype, int value) {
  return add({Code::cast, dtype, {}, {value, -1, -1}});
}

int LoopCase::guard(int value, int holds, std::int64_t site) {
  return add(
      {.code = Code::guard, .dtype = dtype(value), .in = {value, holds, -1}, .number = site});
}

int LoopCase::reduce(kernel::Op op, int value) {
  return add({Code::reduce, dtype(value), op, {value, -1, -1}});
}

LoopCase& LoopCase::store(int value, Strides strides) {
  const int argument = add_array(dtype(value), strides, {}, 0);
  add({Code::store, dtype(value), {}, {value, -1, -1}, argument, std::move(strides)});
  return *this;
}

int LoopCase::add(Instruction instruction) {
  loop().body.push_back(std::move(instruction));
  return static_cast<int>(loop().body.size()) - 1;
}

int LoopCase::add_array(DType dtype, const Strides& strides, const Fill& fill, std::int64_t reach) {
  std::int64_t origin = 0;
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    (strides[axis] < 0 ? origin : reach) += std::abs(strides[axis]) * (loop().extents[axis] - 1);
  }
  return add_argument(dtype, origin + reach + 1, fill, origin);
}

}  // namespace roost::test
