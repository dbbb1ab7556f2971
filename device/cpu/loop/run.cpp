// Walks a program over its tiles, on a CPU's threads.
#include <fmt/core.h>

#include <cstring>

#include "device/cpu/compile.hpp"
#include "device/cpu/loop/program.hpp"
#include "device/portable.hpp"

namespace roost::cpu {
namespace {

/// Between the threads' memories, or one core's prefetcher would take lines that the next writes.
constexpr std::size_t gap_bytes = 4096;

/// What is added to the streams for each way of moving on.
class Jumps {
 public:
  explicit Jumps(const Program& program)
      : streams_(program.streams.size()), jumps_((program.walked.size() + 1) * streams_) {
    for (std::size_t stream = 0; stream < streams_; ++stream) {
      std::int64_t back = 0;
      std::int64_t tiles = 1;
      for (std::size_t axis = program.walked.size(); axis-- > 0;) {
        const std::int64_t stride = program.strides[axis * streams_ + stream];
        jumps_[(axis + 1) * streams_ + stream] = back + stride;
        back -= stride * (program.walked[axis].tiles - 1);
        tiles *= program.walked[axis].tiles;
        if (tiles == program.tiles) jumps_[stream] = back;
      }
    }
  }

  /// One tile on along a walked axis, and from the last to the first along those within it. For -1,
  /// from the last tile of a band to its first.
  [[nodiscard]] const std::int64_t* along(int axis) const { return &jumps_[(axis + 1) * streams_]; }

 private:
  std::size_t streams_;
  std::vector<std::int64_t> jumps_;
};

/// One thread's place in the walk. Its memory holds the program's scratch and then the bases.
class Walker {
 public:
  Walker(const Program& program, const Jumps& jumps, std::byte* memory, Faults& faults)
      : program_(program), jumps_(jumps), memory_(memory) {
    frame_.bases = reinterpret_cast<std::uintptr_t*>(memory + program.scratch_bytes);
    frame_.jumps = jumps.along(-1);
    frame_.faults = &faults;
  }

  /// Goes to a tile, counting through all bands.
  void seek(Arguments arguments, std::int64_t tile) {
    const std::size_t streams = program_.streams.size();
    for (std::size_t i = 0; i < streams; ++i) {
      frame_.bases[i] = program_.start_of(program_.streams[i], arguments, memory_);
    }
    for (std::size_t axis = program_.walked.size(); axis-- > 0;) {
      const std::int64_t place = place_[axis] = tile % program_.walked[axis].tiles;
      tile /= program_.walked[axis].tiles;
      for (std::size_t i = 0; i < streams; ++i) {
        frame_.bases[i] += place * program_.strides[axis * streams + i];
      }
    }
    look_ahead();
  }

  /// What is computed once must serve the largest tiles.
  void run_once() {
    frame_.resize(program_.tiling.height, program_.tiling.width);
    run(program_.lists[Program::once]);
    look_ahead();
  }

  void run(const Steps& steps) const {
    for (const Step& step : steps) step.function(step, frame_);
  }

  /// Stays at the last of the tiles.
  void run_tiles(int pass, std::int64_t count) {
    for (run(program_.lists[Program::within(pass)]); --count > 0;) {
      advance();
      run(program_.lists[Program::within(pass)]);
    }
  }

  void run_bands(std::int64_t count) {
    const int passes = program_.passes();
    while (true) {
      for (int pass = 0; pass < passes; ++pass) {
        if (pass > 0) rewind();
        run(program_.lists[Program::before(pass)]);
        run_tiles(pass, program_.tiles);
      }
      run(program_.lists[Program::before(passes)]);
      if (--count == 0) return;
      advance();
    }
  }

  void merge(int pass, const std::byte* part) {
    frame_.bases[Stream::part_base] = reinterpret_cast<std::uintptr_t>(part);
    run(program_.merges[pass]);
  }

 private:
  /// Finds the size of this tile, and the way to the next.
  void look_ahead() {
    const Tiling& tiling = program_.tiling;
    std::int64_t height = tiling.height;
    std::int64_t width = tiling.width;
    next_axis_ = -1;
    for (int axis = 0; axis < std::ssize(program_.walked); ++axis) {
      const Walked& walked = program_.walked[axis];
      if (place_[axis] + 1 < walked.tiles) {
        next_axis_ = axis;
      } else if (walked.axis == tiling.x) {
        width = walked.last_size;
      } else if (walked.axis == tiling.y) {
        height = walked.last_size;
      }
    }
    frame_.resize(height, width);
    frame_.jumps = jumps_.along(next_axis_);
  }

  void jump(const std::int64_t* jumps) {
    for (std::size_t i = 0; i < program_.streams.size(); ++i) frame_.bases[i] += jumps[i];
    look_ahead();
  }

  void advance() {
    ++place_[next_axis_];
    for (int axis = next_axis_ + 1; axis < std::ssize(program_.walked); ++axis) place_[axis] = 0;
    jump(frame_.jumps);
  }

  void rewind() {
    std::size_t axis = program_.walked.size();
    for (std::int64_t tiles = 1; tiles < program_.tiles; tiles *= program_.walked[axis].tiles) {
      place_[--axis] = 0;
    }
    jump(jumps_.along(-1));
  }

  const Program& program_;
  const Jumps& jumps_;
  std::byte* memory_;
  Frame frame_;
  std::array<std::int64_t, 64> place_;
  int next_axis_ = -1;
};

class CompiledLoop final : public Compiled {
 public:
  CompiledLoop(const kernel::Loop& loop, unsigned threads)
      : program_(plan_loop(loop, threads)),
        jumps_(program_),
        memory_bytes_(round_up(program_.scratch_bytes + program_.streams.size() * 8, 256) +
                      (threads > 1 ? gap_bytes : 0)) {
    const bool is_split = program_.parts > 1;
    workspace_bytes = memory_bytes_ * (is_split ? program_.parts + 1 : threads);
    description = fmt::format("tiles of {} x {}{}", program_.tiling.height, program_.tiling.width,
                              is_split ? fmt::format(", rows in {} parts", program_.parts) : "");
  }

  void run(Workers& workers, Arguments arguments, void* workspace, Faults& faults) const override {
    auto* memory = static_cast<std::byte*>(workspace);
    if (program_.parts > 1) return run_split(workers, arguments, memory, faults);
    const std::size_t step = workers.step_for(program_.bands, program_.cycles);
    workers.run(program_.bands, step, [&](std::int64_t begin, std::int64_t end, unsigned worker) {
      Walker walker(program_, jumps_, memory + worker * memory_bytes_, faults);
      walker.seek(arguments, begin * program_.tiles);
      walker.run_once();
      walker.run_bands(end - begin);
    });
  }

 private:
  /// In each pass every part starts from a copy of the band's registers. Their totals are merged in
  /// the order of the parts, so no result depends on which thread ran which.
  void run_split(Workers& workers, Arguments arguments, std::byte* memory, Faults& faults) const {
    const auto part_memory = [&](std::int64_t part) { return memory + (part + 1) * memory_bytes_; };
    const auto first_tile = [&](std::int64_t part) {
      return program_.tiles / program_.parts * part +
             std::min(part, program_.tiles % program_.parts);
    };
    Walker leader(program_, jumps_, memory, faults);
    for (std::int64_t band = 0; band < program_.bands; ++band) {
      leader.seek(arguments, band * program_.tiles);
      if (band == 0) leader.run_once();
      for (int pass = 0; pass < program_.passes(); ++pass) {
        leader.run(program_.lists[Program::before(pass)]);
        workers.run(program_.parts, 1, [&](std::int64_t part, auto, auto) {
          std::memcpy(part_memory(part), memory, program_.scratch_bytes);
          Walker walker(program_, jumps_, part_memory(part), faults);
          walker.seek(arguments, band * program_.tiles + first_tile(part));
          walker.run_tiles(pass, first_tile(part + 1) - first_tile(part));
        });
        for (std::int64_t part = 0; part < program_.parts; ++part) {
          leader.merge(pass, part_memory(part));
        }
      }
      leader.run(program_.lists.back());
    }
  }

  Program program_;
  Jumps jumps_;
  std::size_t memory_bytes_;
};

}  // namespace

SharedCompiled compile(const kernel::Loop& loop, unsigned threads) {
  return std::make_shared<CompiledLoop>(loop, threads);
}

}  // namespace roost::cpu
