// Places a program's registers, reusing each as soon as it is dead so that few lines are touched.
#include <algorithm>

#include "device/cpu/loop/program.hpp"
#include "device/portable.hpp"

namespace roost::cpu {
namespace {

struct Register {
  std::int64_t bytes = 0;
  int list = -1;          ///< Where it is first written.
  std::int64_t end = -1;  ///< Twice the number of its last step, plus 1 if it outlives that step.
  std::int64_t offset = -1;
};

template <class Visit>
void each_register(Step& step, Visit visit) {
  for (View& view : step.in) {
    if (view.base < 0) visit(view);
  }
  if (step.out.base < 0) visit(step.out);
}

void find_lifetimes(Program& program, std::vector<Register>& registers) {
  std::int64_t time = 0;
  for (int list = 0; list < std::ssize(program.lists); ++list) {
    const std::int64_t list_end = time + 2 * std::ssize(program.lists[list]) - 1;
    for (Step& step : program.lists[list]) {
      each_register(step, [&](const View& view) {
        Register& used = registers[~view.base];
        if (used.list < 0) used.list = list;
        // A value from outside a repeated list is needed again in its next round.
        if (used.list == Program::once && list != Program::once) {
          used.end = std::numeric_limits<std::int64_t>::max();
        } else {
          used.end = used.list != list && list % 2 == 0 ? list_end : time;
        }
      });
      time += 2;
    }
  }
}

class Allocator {
 public:
  Allocator(std::vector<Register>& registers, std::int64_t& scratch_bytes)
      : registers_(registers), scratch_bytes_(scratch_bytes) {}

  void place_result(const Step& step, std::int64_t time) {
    if (step.out.base >= 0 || registers_[~step.out.base].offset >= 0) return;
    Register& result = registers_[~step.out.base];
    const auto is_free = [&](const Register* place) {
      return place->bytes == result.bytes && place->end < time;
    };
    const auto is_overwritable = [&](const Register* place) {
      return step.is_map && place->bytes == result.bytes && place->end == time &&
             std::ranges::all_of(step.in, [&](const View& in) {
               return in.base >= 0 || &registers_[~in.base] != place ||
                      (in.pitch == step.out.pitch && in.step == step.out.step);
             });
    };
    auto place = std::ranges::find_if(places_, is_overwritable);
    if (place == places_.end()) place = std::ranges::find_if(places_, is_free);
    if (place != places_.end()) {
      result.offset = std::exchange(*place, &result)->offset;
    } else {
      result.offset = scratch_bytes_;
      scratch_bytes_ += round_up(result.bytes, 64);
      places_.push_back(&result);
    }
  }

 private:
  std::vector<Register>& registers_;
  std::int64_t& scratch_bytes_;
  /// The latest register in each place.
  std::vector<Register*> places_;
};

}  // namespace

void place_registers(Program& program, const std::vector<std::int64_t>& register_bytes) {
  std::vector<Register> registers(register_bytes.size());
  for (std::size_t r = 0; r < registers.size(); ++r) registers[r].bytes = register_bytes[r];
  find_lifetimes(program, registers);

  Allocator allocator(registers, program.scratch_bytes);
  const auto resolve = [&](View& view) {
    view.offset += registers[~view.base].offset;
    view.base = Stream::registers_base;
  };
  std::int64_t time = 0;
  for (Steps& list : program.lists) {
    for (Step& step : list) {
      allocator.place_result(step, time);
      each_register(step, resolve);
      time += 2;
    }
  }
  for (Steps& merges : program.merges) {
    for (Step& merge : merges) {
      each_register(merge, resolve);
      merge.in[1].base = Stream::part_base;
    }
  }
}

}  // namespace roost::cpu
