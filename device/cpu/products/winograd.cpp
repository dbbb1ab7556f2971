// 3 by 3 convolution by Winograd's F(2x2, 3x3): 16 multiplications for a tile of four pixels.
//
// Its transforms only add and halve, and no pixel outside a window enters that window's sum, so it
// rounds about as the direct sum does. Larger tiles have neither property. A difference of
// infinities would be NaN, though, so tiles whose sums are not finite are summed again directly.
#include <fmt/core.h>

#include "device/cpu/products/convolutions.hpp"
#include "device/cpu/products/gemm.hpp"
#include "device/cpu/products/tiled.hpp"

namespace roost::cpu::products {
namespace {

constexpr Index planes = 16;
/// With up to this many tiles the time goes on reading the weights, of which there are 9 for 16
/// transformed ones. So they are kept as they are, and transformed a few channels at a time.
constexpr Index few_tiles = 54;
constexpr Index channels_at_once = 64;

/// Packed weights are [panel of filters][plane][channel][filter].
class WeightTransform final : public Tiled {
 public:
  WeightTransform(Index channels, Index filters)
      : Tiled(1, 0), channels_(channels), filters_(filters) {}

  void run(Workers& workers, Arguments arguments, void* /*workspace*/,
           Faults& /*faults*/) const override {
    workers.run(filters_, routines().panel, [&](Index begin, Index end, auto) {
      const Index width = end - begin;
      const float* from = static_cast<const float*>(arguments[0]) + begin * 9 * channels_;
      float* to = static_cast<float*>(arguments[1]) + begin * planes * channels_;
      // Each vector's taps are all read before its planes overwrite them.
      routines().pack({from, 1, 9 * channels_}, 9 * channels_, width, to);
      routines().spread_taps(to, channels_ * width, channels_ * width, to, channels_ * width);
    });
  }

 private:
  Index channels_, filters_;
};

class Winograd final : public Tiled {
 public:
  Winograd(const Geometry& geometry, kernel::Activation activation, unsigned threads)
      : Tiled(threads, 4.0 * geometry.pixels() * geometry.channels * geometry.filters),
        geometry_(geometry),
        activation_(activation),
        high_(ceil_div(geometry.axes[1].out, 2)),
        wide_(ceil_div(geometry.axes[2].out, 2)),
        tiles_(geometry.images * high_ * wide_),
        panels_(ceil_div(geometry.filters, routines().panel)) {
    const Index channels = geometry.channels;
    Index blocks = ceil_div(tiles_, channels <= 64 ? 36 : 54);
    if (panels_ % this->threads() != 0) blocks = round_up(blocks, this->threads());
    block_ = std::min(tiles_, round_up(ceil_div(tiles_, blocks), tile_rows));
    // An odd number of cache lines, so that the planes do not all meet in one set of the cache.
    input_plane_ = round_up(block_ * channels, 32) + 16;
    sum_plane_ = round_up(block_ * routines().panel, 32) + 16;
    weight_plane_ = channels_at_once * routines().panel + 16;
    const Index scratch = planes * (input_plane_ + sum_plane_) +
                          (transforms() ? planes * weight_plane_ : channels * routines().panel);
    set_items(ceil_div(tiles_, block_) * panels_, scratch, channels);
    description = fmt::format("Winograd convolution in blocks of {} tiles", block_);
    if (transforms()) {
      packing =
          panel_packing({.n = geometry.filters, .k = 9 * channels, .b = {{}, 1, 9 * channels}});
      return;
    }
    packing = {
        fmt::format("Winograd panels of {}: {}x{}", routines().panel, channels, geometry.filters),
        planes * channels * geometry.filters * sizeof(float),
        std::make_shared<WeightTransform>(channels, geometry.filters)};
  }

  void run(Workers& workers, Arguments arguments, void* workspace,
           Faults& /*faults*/) const override {
    const Input input{static_cast<const float*>(arguments[0]), static_cast<float*>(workspace)};
    std::fill_n(input.zeros, geometry_.channels, 0.0F);
    for_each_item(workers, workspace, [&](Index item, Thread& thread) {
      const Index first = item / panels_ * block_;
      const Index filter = item % panels_ * routines().panel;
      const auto* weights = static_cast<const float*>(arguments[1]);
      const Item work{
          .tiles = {first, std::min(tiles_, first + block_)},
          .width = std::min(routines().panel, geometry_.filters - filter),
          .weights = weights + filter * (transforms() ? 9 : planes) * geometry_.channels,
          .out = output_of(arguments, geometry_.filters, activation_).at(0, filter),
          .inputs = thread.scratch,
          .sums = thread.scratch + planes * input_plane_};
      if (std::exchange(thread.holds, first) != first) spread(input, work);
      if (transforms()) {
        transform_and_multiply(work);
      } else {
        multiply(work, item % panels_ + 1 == panels_ ? weights : nullptr);
      }
      if (collect(work)) return;
      sum_directly(input, work);
      thread.holds = -1;
    });
  }

 private:
  struct Input {
    const float* x;
    float* zeros;  ///< A pixel of the padding.
  };

  /// A block of tiles and a panel of filters.
  struct Item {
    Range tiles;
    Index width;
    const float* weights;
    Output out;
    float* inputs;
    float* sums;
  };

  /// A tile's first output pixel.
  struct Corner {
    Index image, row, column;
  };

  /// Calls `body(place in the range, corner)`.
  template <class Body>
  void for_each_tile(Range tiles, Body body) const {
    Corner at{tiles.begin / wide_ / high_, tiles.begin / wide_ % high_ * 2,
              tiles.begin % wide_ * 2};
    for (Index i = 0; i < tiles.size(); ++i) {
      body(i, at);
      if ((at.column += 2) < 2 * wide_) continue;
      at = at.row + 2 < 2 * high_ ? Corner{at.image, at.row + 2, 0} : Corner{at.image + 1, 0, 0};
    }
  }

  [[nodiscard]] const float* pixel(Input input, Corner at, Index i, Index j) const {
    const auto& [_, rows, columns] = geometry_.axes;
    const Index row = at.row + i - rows.before;
    const Index column = at.column + j - columns.before;
    if (row < 0 || row >= rows.in || column < 0 || column >= columns.in) return input.zeros;
    return input.x + at.image * geometry_.image_stride + row * rows.x_stride +
           column * columns.x_stride;
  }

  [[nodiscard]] bool transforms() const { return tiles_ <= few_tiles; }
  [[nodiscard]] Index line() const { return geometry_.axes[2].out; }
  [[nodiscard]] Index rows_at(Corner at) const {
    return std::min<Index>(2, geometry_.axes[1].out - at.row);
  }
  [[nodiscard]] Index columns_at(Corner at) const { return std::min<Index>(2, line() - at.column); }
  [[nodiscard]] Index place_of(Corner at) const {
    return (at.image * geometry_.axes[1].out + at.row) * line() + at.column;
  }

  void spread(Input input, const Item& item) const {
    const Index channels = geometry_.channels;
    for_each_tile(item.tiles, [&](Index tile, Corner at) {
      std::array<const float*, planes> pixels;
#pragma GCC unroll 16
      for (Index i = 0; i < planes; ++i) pixels[i] = pixel(input, at, i / 4, i % 4);
      routines().spread(pixels, channels, item.inputs + tile * channels, input_plane_);
    });
  }

  /// The next item's weights are `after`, or else follow these.
  void multiply(const Item& item, const float* after) const {
    const Index channels = geometry_.channels;
    const Index size = channels * item.width;
    for (Index plane = 0; plane < planes; ++plane) {
      const float* weights = item.weights + plane * size;
      routines().multiply({.a = {item.inputs + plane * input_plane_, channels, 1},
                           .b = {weights, item.width, 1},
                           .rows = item.tiles.size(),
                           .columns = item.width,
                           .depth = channels,
                           .out = {item.sums + plane * sum_plane_, item.width},
                           .upcoming = plane + 1 == planes && after ? after : weights + size,
                           .upcoming_count = size});
    }
  }

  void transform_and_multiply(const Item& item) const {
    const Index channels = geometry_.channels;
    const Index tap = channels * item.width;
    float* weights = item.sums + planes * sum_plane_;
    for (Index first = 0; first < channels; first += channels_at_once) {
      const Index depth = std::min(channels_at_once, channels - first);
      const Index size = depth * item.width;
      const float* taps = item.weights + first * item.width;
      routines().spread_taps(taps, tap, size, weights, weight_plane_);
      const float* next = taps + size + (first + depth == channels ? 8 * tap : 0);
      for (Index plane = 0; plane < planes; ++plane) {
        // Two planes fetch each of the next taps, but for the ninth.
        routines().multiply({.a = {item.inputs + plane * input_plane_ + first, channels, 1},
                             .b = {weights + plane * weight_plane_, item.width, 1},
                             .rows = item.tiles.size(),
                             .columns = item.width,
                             .depth = depth,
                             .out = {item.sums + plane * sum_plane_, item.width, first > 0},
                             .upcoming = next + plane / 2 * tap + plane % 2 * size / 2,
                             .upcoming_count = size / 2});
      }
    }
  }

  [[nodiscard]] bool collect(const Item& item) const {
    bool is_finite = true;
    for_each_tile(item.tiles, [&](Index tile, Corner at) {
      is_finite &=
          routines().collect(item.sums + tile * item.width, sum_plane_, item.width, rows_at(at),
                             columns_at(at), line(), item.out.at(place_of(at), 0));
    });
    return is_finite;
  }

  /// Undoes the transform of the weights for one tap.
  static void recover(const float* weights, Index size, Index row, Index column, float* tap) {
    const auto along = [](Index which, auto value) {
      return which == 1 ? value(1) - value(2) : value(which == 0 ? 0 : 3);
    };
    for (Index e = 0; e < size; ++e) {
      tap[e] = along(row, [&](Index i) {
        return along(column, [&](Index j) { return weights[(4 * i + j) * size + e]; });
      });
    }
  }

  void sum_directly(Input input, const Item& item) const {
    const Index channels = geometry_.channels;
    const Index size = channels * item.width;
    float* recovered = item.sums + planes * sum_plane_;
    for (Index tap = 0; tap < 9; ++tap) {
      if (!transforms()) recover(item.weights, size, tap / 3, tap % 3, recovered);
      const float* weights = transforms() ? item.weights + tap * size : recovered;
      for_each_tile(item.tiles, [&](Index tile, Corner at) {
        for (Index i = 0; i < 4; ++i) {
          std::copy_n(pixel(input, at, i / 2 + tap / 3, i % 2 + tap % 3), channels,
                      item.inputs + (4 * tile + i) * channels);
        }
      });
      routines().multiply({{item.inputs, channels, 1},
                           {weights, item.width, 1},
                           4 * item.tiles.size(),
                           item.width,
                           channels,
                           {item.sums, item.width, tap > 0}});
    }
    for_each_tile(item.tiles, [&](Index tile, Corner at) {
      for (Index i = 0; i < rows_at(at); ++i) {
        routines().finish({item.sums + (4 * tile + 2 * i) * item.width, item.width, 1},
                          columns_at(at), item.width, item.out.at(place_of(at) + i * line(), 0));
      }
    });
  }

  Geometry geometry_;
  kernel::Activation activation_;
  Index high_, wide_, tiles_, panels_;
  Index block_, input_plane_, sum_plane_, weight_plane_;
};

}  // namespace

bool suits_winograd(const kernel::Conv& conv) {
  const auto is_plain = [](const kernel::Slide& slide) {
    return slide.size == 3 && slide.stride == 1 && slide.dilation == 1;
  };
  return conv.w_is_stored && conv.groups == 1 && conv.slides.size() == 2 &&
         std::ranges::all_of(conv.slides, is_plain) && conv.x.shape.back() % 16 == 0 &&
         conv.out.shape.back() % 16 == 0;
}

kernel::SharedCompiled compile_winograd(const kernel::Conv& conv, unsigned threads) {
  return std::make_shared<Winograd>(Geometry(conv), conv.epilogue.activation, threads);
}

}  // namespace roost::cpu::products
