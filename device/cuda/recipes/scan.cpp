// Cuts the lines of a scan into enough parts to fill a GPU.
#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "device/cuda/recipes/writers.hpp"
#include "device/portable.hpp"

namespace roost::cuda {
namespace {

constexpr unsigned threads = 128;

/// Each level is at least 32 times shorter than the one before.
void add_scan(Recipe& recipe, const kernel::Scan& scan, Address in, Address out, const Gpu& gpu) {
  const int lanes = scan.inner == 1 && scan.length > 16 ? 32 : 1;
  const std::int64_t lines = scan.outer * scan.inner;
  const std::int64_t wanted_parts =
      std::max<std::int64_t>(1024 * gpu.processors / lanes / lines, 1);
  const std::int64_t segment = round_up(ceil_div(scan.length, wanted_parts), 32 * lanes);
  const std::int64_t parts = ceil_div(scan.length, segment);
  const std::string_view type = type_name(scan.dtype);

  const auto add_step = [&](bool only_last, Address to, std::optional<Address> carries) {
    StepWriter writer;
    std::string operands = writer.input(type, in);
    operands += ", " + writer.output(type, to);
    operands += ", " + (carries ? writer.input(type, *carries) : "nullptr");
    operands += ", " + writer.numbers({lines * parts, scan.length, scan.inner, parts, segment});
    const std::string call = fmt::format("scan<{}, {}, {}, {}>({});", fold_name(scan.op, type),
                                         lanes, only_last, type, operands);
    recipe.steps.push_back(
        std::move(writer).finish("scan", call, threads, ceil_div(lines * parts, threads / lanes)));
  };
  if (parts == 1) return add_step(false, out, {});
  const std::size_t bytes = lines * parts * size_of(scan.dtype);
  const Address totals = recipe.reserve(bytes);
  const Address carries = recipe.reserve(bytes);
  add_step(true, totals, {});
  add_scan(recipe, {scan.dtype, scan.op, scan.outer, parts, scan.inner}, totals, carries, gpu);
  add_step(false, out, carries);
}

}  // namespace

Recipe write(const kernel::Scan& scan, const Target& target) {
  Recipe recipe;
  add_scan(recipe, scan, {0}, {1}, target.gpu);
  recipe.description = recipe.steps.size() == 1 ? "scan" : "scan in parts";
  return recipe;
}

}  // namespace roost::cuda
