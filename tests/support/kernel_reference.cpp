// What each kernel means, in plain loops.
#include "tests/support/kernel_reference.hpp"

#include <fp16.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include "core/convert.hpp"

namespace roost::test {
namespace {

using kernel::Instruction;
using kernel::Op;
using Code = Instruction::Code;
using Arguments = std::span<void* const>;
using Faults = std::vector<kernel::Fault>;
using Index = std::int64_t;
using Bits = std::uint64_t;

Bits bits_of(Number whole) {
  return whole < 0 ? static_cast<Bits>(static_cast<Index>(whole)) : static_cast<Bits>(whole);
}

Number wrapped(DType dtype, Bits bits) {
  const std::size_t spare = 64 - (dtype == DType::boolean ? 1 : 8 * size_of(dtype));
  if (is_signed_integer(dtype)) return static_cast<Index>(bits << spare) >> spare;
  return bits << spare >> spare;
}

/// To `digits` bits, in a type whose normal numbers begin at 2^`least` and end below 2^(2 - least).
Number rounded(Number value, int digits, int least) {
  if (!std::isfinite(value) || value == 0) return value;
  const Number unit = std::ldexp(1.0L, std::max(std::ilogb(value), least) - digits + 1);
  const Number result = std::nearbyint(value / unit) * unit;
  return std::abs(result) < std::ldexp(1.0L, 2 - least) ? result : result * INFINITY;
}

Number cast(DType dtype, Number value) {
  switch (dtype) {
    case DType::boolean: return value != 0;
    case DType::float16: return rounded(value, 11, -14);
    case DType::bfloat16: return rounded(value, 8, -126);
    case DType::float32: return static_cast<float>(value);
    case DType::float64: return static_cast<double>(value);
    default: return wrapped(dtype, bits_of(value));
  }
}

/// As a result is held between instructions.
Number computed(DType dtype, Number value) {
  return is_float(dtype) ? cast(std::max(dtype, DType::float32), value) : value;
}

Bits apply_to_integers(Op op, Number a, Number b) {
  const Bits x = bits_of(a);
  const Bits y = bits_of(b);
  const auto whole_a = static_cast<__int128_t>(a);
  const auto whole_b = static_cast<__int128_t>(b);
  switch (op) {
    case Op::add: return x + y;
    case Op::sub: return x - y;
    case Op::mul: return x * y;
    case Op::div: return b == 0 ? 0 : whole_a / whole_b;
    case Op::rem: return b == 0 ? 0 : whole_a % whole_b;
    case Op::bit_and: return x & y;
    case Op::bit_or: return x | y;
    case Op::bit_xor: return x ^ y;
    case Op::shift_left: return y < 64 ? x << y : 0;
    case Op::shift_right: return whole_a >> std::min<Bits>(y, 64);
    case Op::neg: return -x;
    case Op::abs: return a < 0 ? -x : x;
    default: break;
  }
  if (b < 0) return std::abs(a) != 1 ? 0 : y % 2 == 0 ? 1 : x;
  Bits power = 1;
  for (int bit = 63; bit >= 0; --bit) power *= power * ((y >> bit & 1) != 0 ? x : 1);
  return power;
}

Number apply_to_floats(Op op, Number a, Number b) {
  const auto sigmoid = [](Number x) { return 1 / (1 + std::exp(-x)); };
  const Number finite = std::max(a, -1e300L);
  switch (op) {
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return a * b;
    case Op::div: return a / b;
    case Op::rem: return std::fmod(a, b);
    case Op::pow: return std::pow(a, b);
    case Op::neg: return -a;
    case Op::abs: return std::abs(a);
    case Op::floor: return std::floor(a);
    case Op::ceil: return std::ceil(a);
    case Op::round: return std::nearbyint(a);
    case Op::sqrt: return std::sqrt(a);
    case Op::exp: return std::exp(a);
    case Op::expm1: return std::expm1(a);
    case Op::log: return std::log(a);
    case Op::log1p: return std::log1p(a);
    case Op::tanh: return std::tanh(a);
    case Op::sigmoid: return sigmoid(a);
    case Op::erf: return std::erf(a);
    case Op::gelu: return finite / 2 * std::erfc(-a / std::numbers::sqrt2_v<Number>);
    case Op::gelu_tanh:
      return finite *
             sigmoid(std::sqrt(8 / std::numbers::pi_v<Number>) * (a + 0.044715L * a * a * a));
    case Op::sin: return std::sin(a);
    case Op::cos: return std::cos(a);
    case Op::tan: return std::tan(a);
    case Op::asin: return std::asin(a);
    case Op::acos: return std::acos(a);
    case Op::atan: return std::atan(a);
    case Op::sinh: return std::sinh(a);
    case Op::cosh: return std::cosh(a);
    case Op::asinh: return std::asinh(a);
    case Op::acosh: return std::acosh(a);
    default: return std::atanh(a);
  }
}

/// Computes one instruction at a time, at every point of the loop.
void run(const kernel::Loop& loop, Arguments arguments, Faults& faults) {
  const auto product = [&](auto first) {
    return std::accumulate(first, loop.extents.end(), Index{1}, std::multiplies());
  };
  const Index points = product(loop.extents.begin());
  const Index row = product(loop.extents.end() - static_cast<Index>(loop.reduced));
  std::vector<std::vector<Number>> values;
  for (const Instruction& step : loop.body) {
    const auto in = [&](int k, Index at) { return step.in[k] < 0 ? 0 : values[step.in[k]][at]; };
    const auto place = [&](Index at) {
      Index sum = 0;
      for (std::size_t axis = loop.extents.size(); axis-- > 0; at /= loop.extents[axis]) {
        sum += at % loop.extents[axis] * step.strides[axis];
      }
      return sum;
    };
    const DType type = step.in[1] < 0 ? step.dtype : loop.body[step.in[1]].dtype;
    std::vector<Number> out(points);
    const auto value = [&](Index at) -> Number {
      switch (step.code) {
        case Code::constant: return read_number(step.dtype, &step.number, 0);
        case Code::index: return step.number + place(at);
        case Code::load:
          return read_number(step.dtype, arguments[step.argument],
                             place(at) + static_cast<Index>(in(0, at)));
        case Code::map:
          return computed(step.dtype, apply(step.op, type, in(0, at), in(1, at), in(2, at)));
        case Code::cast: return cast(step.dtype, in(0, at));
        case Code::guard:
          if (in(1, at) != 0) return in(0, at);
          faults.push_back(
              {step.number, is_float(step.dtype) ? 0 : static_cast<Index>(bits_of(in(0, at)))});
          return 0;
        case Code::store:
          write_number(step.dtype, arguments[step.argument], place(at), in(0, at));
          return 0;
        case Code::reduce: break;
      }
      if (at % row != 0) return out[at - 1];
      Number total = in(0, at);
      for (Index i = 1; i < row; ++i) total = apply(step.op, step.dtype, total, in(0, at + i));
      return computed(step.dtype, total);
    };
    for (Index at = 0; at < points; ++at) out[at] = value(at);
    values.push_back(std::move(out));
  }
}

void pool_row(const kernel::Bag& bag, Arguments arguments, Index row, Faults& faults) {
  using Bag = kernel::Bag;
  using Mode = kernel::Pooling::Mode;
  const auto integer = [&](int which, Index i) { return static_cast<Index*>(arguments[which])[i]; };
  const auto [mode, prunes] = bag.pooling;
  std::vector<Number> sums(bag.width);
  Number total = 0;
  for (Index e = integer(Bag::offsets, row); e < integer(Bag::offsets, row + 1); ++e) {
    const Index id = integer(Bag::ids, e);
    const Number weight =
        arguments[Bag::weights] == nullptr ? 1 : read_number(bag.dtype, arguments[Bag::weights], e);
    if (prunes && (id < 0 || (mode != Mode::sum && weight <= 0))) continue;
    if (id < 0 || id >= bag.table_rows) {
      faults.push_back({bag.site, id});
      continue;
    }
    total += mode == Mode::mean ? weight : weight * weight;
    for (Index x = 0; x < bag.width; ++x) {
      sums[x] += weight * read_number(bag.dtype, arguments[Bag::table], id * bag.width + x);
    }
  }
  const Number divisor = mode == Mode::sum ? 1 : mode == Mode::mean ? total : std::sqrt(total);
  for (Index x = 0; x < bag.width; ++x) {
    write_number(bag.dtype, arguments[Bag::out], row * bag.out_stride + x,
                 divisor == 0 ? 0 : sums[x] / divisor);
  }
}

void run(const kernel::Bags& bags, Arguments arguments, Faults& faults) {
  for (const kernel::Bag& bag : bags.bags) {
    for (Index row = 0; row < bag.rows; ++row) pool_row(bag, arguments, row, faults);
    arguments = arguments.subspan(kernel::Bag::arguments);
  }
}

void run(const kernel::Scan& scan, Arguments arguments, Faults&) {
  for (Index line = 0; line < scan.outer * scan.inner; ++line) {
    Number total = scan.op == Op::mul ? 1 : 0;
    for (Index i = 0; i < scan.length; ++i) {
      const Index at = (line / scan.inner * scan.length + i) * scan.inner + line % scan.inner;
      total = apply(scan.op, scan.dtype, total, read_number(scan.dtype, arguments[0], at));
      write_number(scan.dtype, arguments[1], at, total);
    }
  }
}

void run(const kernel::Sort& sort, Arguments arguments, Faults&) {
  for (Index row = 0; row < sort.rows; ++row) {
    std::vector<Index> places(sort.length);
    std::iota(places.begin(), places.end(), 0);
    std::ranges::stable_sort(places, [&](Index i, Index j) {
      if (sort.descending) std::swap(i, j);
      const Number a = read_number(sort.dtype, arguments[0], row * sort.length + i);
      const Number b = read_number(sort.dtype, arguments[0], row * sort.length + j);
      return std::isnan(b) ? !std::isnan(a) : a < b;
    });
    std::copy_n(places.begin(), sort.keep, static_cast<Index*>(arguments[1]) + row * sort.keep);
  }
}

void run(const kernel::Scatter& scatter, Arguments arguments, Faults&) {
  for (Index i = 0; i < scatter.count * scatter.width; ++i) {
    const Index row = static_cast<const Index*>(arguments[0])[i / scatter.width];
    const Index at = row * scatter.width + i % scatter.width;
    const Number old = read_number(scatter.dtype, arguments[2], at);
    const Number update = read_number(scatter.dtype, arguments[1], i);
    write_number(scatter.dtype, arguments[2], at,
                 scatter.op ? apply(*scatter.op, scatter.dtype, old, update) : update);
  }
}

}  // namespace

Number read_number(DType dtype, const void* elements, Index index) {
  return visit_dtype(dtype, [&]<class T>(T) -> Number {
    const auto* halves = static_cast<const std::uint16_t*>(elements);
    if constexpr (std::is_same_v<T, bool>) {
      return static_cast<const char*>(elements)[index] != 0;
    } else if constexpr (std::is_same_v<T, Float16>) {
      return fp16_ieee_to_fp32_value(halves[index]);
    } else if constexpr (std::is_same_v<T, BFloat16>) {
      return std::bit_cast<float>(std::uint32_t{halves[index]} << 16);
    } else {
      return static_cast<const T*>(elements)[index];
    }
  });
}

void write_number(DType dtype, void* elements, Index index, Number value) {
  const Number exact = cast(dtype, value);
  visit_dtype(dtype, [&]<class T>(T) {
    T& element = static_cast<T*>(elements)[index];
    if constexpr (std::is_same_v<T, Float16>) {
      element = static_cast<T>(fp16_ieee_from_fp32_value(static_cast<float>(exact)));
    } else if constexpr (std::is_same_v<T, BFloat16>) {
      element = static_cast<T>(std::bit_cast<std::uint32_t>(static_cast<float>(exact)) >> 16);
    } else {
      element = static_cast<T>(exact);
    }
  });
}

Number apply(Op op, DType dtype, Number a, Number b, Number c) {
  switch (op) {
    case Op::min: return std::isunordered(a, b) ? NAN : std::min(a, b);
    case Op::max: return std::isunordered(a, b) ? NAN : std::max(a, b);
    case Op::equal: return a == b;
    case Op::less: return a < b;
    case Op::less_equal: return a <= b;
    case Op::select: return a != 0 ? b : c;
    default:
      return is_float(dtype) ? apply_to_floats(op, a, b)
                             : wrapped(dtype, apply_to_integers(op, a, b));
  }
}

Faults run_reference(const kernel::Kernel& kernel, Arguments arguments) {
  Faults faults;
  std::visit(
      [&](const auto& work) {
        if constexpr (requires { run(work, arguments, faults); }) {
          run(work, arguments, faults);
        } else {
          throw std::logic_error("products have their own reference");
        }
      },
      kernel.work);
  return faults;
}

}  // namespace roost::test
