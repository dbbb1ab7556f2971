// Prints a chain of windows as one CUDA kernel, whose rings are in shared memory. If they cannot
// be, they are in the workspace, and a bounded number of blocks take the strips in turn.
#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "core/fail.hpp"
#include "device/cuda/recipes/writers.hpp"
#include "device/portable.hpp"
#include "device/strips.hpp"

namespace roost::cuda {
namespace {

using kernel::Chain;
using kernel::Instruction;
using kernel::Strips;
using Code = Instruction::Code;
using Window = Chain::Stage::Window;
using Index = std::int64_t;
using enum Chain::Axis;

/// What every GPU gives a block unasked.
constexpr Index shared_bytes = 48 << 10;
/// For a block whose rings are in the workspace. Those of all blocks then fit the second cache.
constexpr Index spilled_bytes = 128 << 10;
constexpr Index most_threads = 256;
/// So few that several blocks share a processor, and one computes while another waits for memory.
constexpr Index ring_columns = 128;
constexpr Index most_thread_rows = 8;
constexpr Index warp = 32;

Strips strips_for(const Chain& chain, const Gpu& gpu, Index bytes) {
  // Four rounds of the eight blocks that a processor holds.
  return {chain,
          {.bytes = bytes,
           .holds_result = false,
           .strips = Index{32} * gpu.processors,
           .band_rows = most_thread_rows,
           .band_elements = chain.is_line() ? 4 * most_threads : most_thread_rows * ring_columns,
           .columns = ring_columns,
           .channels = 8}};
}

std::string name_of(const kernel::Track& track) {
  return fmt::format("Track<{}, {}, {}, {}, {}>", track.size, track.stride, track.dilation,
                     track.before, track.repeat);
}

/// Stage N has `ringN`, and needs `rowsN` and `columnsN`.
class Printer {
 public:
  Printer(const Chain& chain, const Strips& strips)
      : chain_(chain), strips_(strips), last_(chain.stages.size() - 1), is_line_(chain.is_line()) {}

  Step print(Index blocks, std::optional<Address> spill) && {
    const Index floats = static_cast<Index>(strips_.ring_bytes) / 4;
    if (spill) {
      line("float* memory = {}.floats + int64(blockIdx.x) * {};", writer_.record("Spill"), floats);
      writer_.field(*spill);
    } else {
      line("__shared__ float memory[{}];", std::max<Index>(floats, 1));
    }
    line("for (int64 strip = blockIdx.x; strip < {}; strip += {}) {{", wide(strips_.count()),
         wide(blocks));
    print_strip();
    line("for (int top = rows.begin; top < rows.end; top += {}) {{", strips_.band);
    print_needs(row_axis, "rows", fmt::format("{{top, min(top + {}, rows.end)}}", strips_.band));
    Index cells = 0;
    for (std::size_t i = 0; i <= last_; ++i) {
      print_stage(i);
      cells = std::max(cells, strips_.rings[i][channel_axis] *
                                  strips_.rings[i][is_line_ ? row_axis : column_axis]);
    }
    line("}}\n}}");
    return std::move(writer_).finish("chain", text_, round_up(std::min(cells, most_threads), warp),
                                     blocks);
  }

 private:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_ += fmt::format(format, std::forward<Args>(args)...) + '\n';
  }
  std::string narrow(Index number) { return writer_.number("int32", number); }
  std::string wide(Index number) { return writer_.number("int64", number); }

  void print_strip() {
    line("int64 image = strip;");
    for (const Chain::Axis axis : {column_axis, row_axis}) {
      const bool down = axis == row_axis;
      const std::string pieces = wide(down ? strips_.down() : strips_.across());
      const std::string size = narrow(down ? strips_.rows : strips_.columns);
      line("const Span {} = piece(int(take(image, {})), {}, {});", down ? "rows" : "columns",
           pieces, size, narrow(chain_.extents()[axis]));
    }
    line("const int64 part = take(image, {});", wide(strips_.parts));
    print_needs(column_axis, "columns", "columns");
    Index start = 0;
    for (std::size_t i = 0; i <= last_; ++i) {
      const auto [images, channels, rows, columns] = strips_.rings[i];
      line("int held{} = -farthest;", i);
      if (i == last_) break;
      line("const Ring<{1}, {2}> ring{0}{{memory + {3}, columns{0}.begin}};", i, rows, columns,
           start);
      start += channels * (rows * columns | 1);
    }
  }

  void print_needs(Chain::Axis axis, std::string_view name, const std::string& wanted) {
    for (std::size_t i = 0; i < last_; ++i) line("Span {}{};", name, i);
    line("const Span {}{} = {};", name, last_, wanted);
    for (std::size_t i = last_ + 1; i-- > 0;) {
      const Chain::Stage& stage = chain_.stages[i];
      for (const int source : stage.sources) {
        line("{0}{1}.widen({2}::reads({0}{3}));", name, source, name_of(stage.track(axis)), i);
      }
      for (const Instruction& load : stage.body) {
        if (reads_stage(load) && load.number != static_cast<Index>(i)) {
          line("{0}{1}.widen({0}{2});", name, load.number, i);
        }
      }
    }
  }

  /// About what a band adds to the ring.
  [[nodiscard]] Index thread_rows(std::size_t index) const {
    const Index band = strips_.band;
    const Index step = chain_.needs(row_axis, {0, 2 * band})[index].end -
                       chain_.needs(row_axis, {0, band})[index].end;
    const Index most = std::min(most_thread_rows, strips_.rings[index][row_axis]);
    return is_line_ ? 1 : std::clamp<Index>(step, 1, most);
  }

  void print_stage(std::size_t index) {
    const Chain::Stage& stage = chain_.stages[index];
    const Chain::Extents& ring = strips_.rings[index];
    const Index count = thread_rows(index);
    const std::string height = narrow(stage.extents[row_axis]);
    line("for_each_cell<{1}, {2}, {3}, {4}, {5}>(rows{0}.lacking(held{0}), columns{0}, {6}, {7},",
         index, ring[channel_axis], is_line_ ? warp : ring[column_axis], count, is_line_,
         std::ranges::any_of(stage.body, kernel::interleaves_channels), height,
         narrow(stage.extents[column_axis]));
    line("[&](const Cell cell) {{\nconst int64 channel = part * {} + cell.channel;",
         ring[channel_axis]);
    line("float values[{}];", count);
    print_window(stage);
    for (std::size_t i = 0; i < stage.body.size(); ++i) print_value(index, i, count);
    if (index < last_) {
      if (!stage.body.empty())
        line("EACH(k, {}) values[k] = v{}[k];", count, stage.body.size() - 1);
      line("ring{}.put(cell, values, float_of({}U));", index,
           std::bit_cast<std::uint32_t>(stage.fill));
    }
    line("}});\n__syncthreads();");
  }

  void print_window(const Chain::Stage& stage) {
    const std::string tracks = fmt::format("{}, {}", name_of(stage.down), name_of(stage.across));
    if (stage.window == Window::pool) {
      line("pool<{}, {}>(values, ring{}, cell);", fold_name(stage.op, "float"), tracks,
           stage.sources[0]);
    } else if (stage.window == Window::conv) {
      const kernel::Strides& by = stage.weights.strides;
      line("convolve<{}, {}, {}>(values, ring{}, cell, {} + channel * {}, {}, {}, {});", tracks,
           chain_.stages[stage.sources[0]].extents[channel_axis] / stage.groups,
           stage.extents[channel_axis] / stage.groups, stage.sources[0],
           writer_.input("float", {stage.weights.argument}), by[0], by[1], by[2], by[3]);
    } else {
      Index first = 0;
      for (const int source : stage.sources) {
        const Index end = first + strips_.rings[source][channel_axis];
        line(
            "if (cell.channel >= {0} && cell.channel < {1}) copy<{2}>(values, ring{3}, {0}, cell);",
            first, end, tracks, source);
        first = end;
      }
    }
  }

  /// Of the cell's row `k`, which must be real.
  std::string element(const Instruction& access) {
    const std::string_view type = type_name(access.dtype);
    const std::string base = access.code == Code::load ? writer_.input(type, {access.argument})
                                                       : writer_.output(type, {access.argument});
    constexpr std::array places{"image", "channel", "int64(cell.row + k)", "cell.column"};
    std::string offset = "0";
    for (std::size_t axis = 0; axis < places.size(); ++axis) {
      const Index stride = access.strides[axis];
      if (stride != 0)
        offset += fmt::format(" + {} * {}", places[axis], stride == 1 ? "1" : wide(stride));
    }
    return fmt::format("{}[{}]", base, offset);
  }

  std::string expression(std::size_t stage, const Instruction& it) {
    const std::string_view type = type_name(it.dtype);
    if (it.code == Code::constant) return fmt::format("widen({})", writer_.number(type, it.number));
    if (it.code == Code::cast) return fmt::format("cast<{}>(v{}[k])", type, it.in[0]);
    if (reads_stage(it)) {
      if (it.number == static_cast<Index>(stage)) return "values[k]";
      return fmt::format("ring{}.at(cell)(k)", it.number);
    }
    if (it.code == Code::load) {
      const bool is_fixed = it.strides[row_axis] == 0 && it.strides[column_axis] == 0;
      return fmt::format("{} ? widen({}) : 0", is_fixed ? "true" : "cell.is_real(k)", element(it));
    }
    std::string operands = fmt::format("v{}[k]", it.in[0]);
    for (int n = 1; n < info(it.op).operands; ++n) operands += fmt::format(", v{}[k]", it.in[n]);
    return fmt::format("wrap<{}>({}({}))", type, info(it.op).name, operands);
  }

  void print_value(std::size_t stage, std::size_t i, Index count) {
    const Instruction& it = chain_.stages[stage].body[i];
    const std::string_view type = type_name(it.dtype);
    if (it.code == Code::store) {
      line("EACH(k, {}) if (cell.is_real(k)) {} = narrow<{}>(v{}[k]);", count, element(it), type,
           it.in[0]);
    } else {
      line("Compute<{2}> v{0}[{1}];\nEACH(k, {1}) v{0}[k] = {3};", i, count, type,
           expression(stage, it));
    }
  }

  const Chain& chain_;
  const Strips& strips_;
  std::size_t last_;
  bool is_line_;
  StepWriter writer_;
  std::string text_;
};

}  // namespace

Recipe write(const kernel::Rolling& rolling, const Target& target) {
  const Chain& chain = *rolling.chain;
  const Strips shared = strips_for(chain, target.gpu, shared_bytes);
  const bool spills = shared.ring_bytes > shared_bytes;
  const Strips strips = spills ? strips_for(chain, target.gpu, spilled_bytes) : shared;
  const Chain::Extents& band = strips.rings.back();
  // A block counts its floats and its cells in 32 bits.
  if (strips.ring_bytes + 4.0 * band[channel_axis] * band[row_axis] * band[column_axis] > 0x1p28) {
    fail(ErrorKind::exhausted, "a GPU cannot roll windows in bands of {} rows", strips.band);
  }
  Recipe recipe{.description = strips.describe() + (spills ? "" : ", in shared memory"),
                .rings = strips.rings};
  Index blocks = std::min<Index>(strips.count(), INT32_MAX);
  std::optional<Address> spill;
  if (spills) {
    const auto bytes = static_cast<Index>(strips.ring_bytes);
    blocks = std::clamp<Index>(2 * spilled_bytes * target.gpu.processors / bytes, 1, blocks);
    spill = recipe.reserve(blocks * bytes);
  }
  recipe.steps.push_back(Printer(chain, strips).print(blocks, spill));
  return recipe;
}

}  // namespace roost::cuda
