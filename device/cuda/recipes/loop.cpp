// Prints a fused group as CUDA source.
//
// Instruction N becomes `vN`, with a subscript `k` for the slot and `j` for the place in a vector
// if it varies with them. Each is computed for all slots before the next and nothing branches, so
// a thread's loads are in flight together.
#include <fmt/core.h>

#include <algorithm>

#include "core/convert.hpp"
#include "device/cuda/recipes/loop_indices.hpp"

namespace roost::cuda {
namespace {

using kernel::Instruction;
using Code = Instruction::Code;
using At = Indices::At;

/// Where the parts of a split row leave their results, for each `reduce`.
using Partials = std::map<int, Address>;

class Printer {
 public:
  Printer(const Schedule& schedule, const Target& target, const Partials& partials)
      : s_(schedule),
        body_(schedule.loop.body),
        target_(target),
        partials_(partials),
        indices_(schedule, writer_),
        is_defined_(body_.size()) {}

  /// The passes from `begin` up to `end`, as one launch.
  Step print(int begin, int end) && {
    text_ = indices_.of_row() + "Checks checks;\n";
    for (int pass = begin; pass < end; ++pass) print_pass(pass);
    if (has_guards_) line("checks.report({});", writer_.output("Faults", {Address::faults}));
    std::int64_t x = s_.row_blocks();
    std::int64_t y = 1;
    if (s_.passes == 1) x *= s_.parts;
    if (s_.is_split()) y = std::exchange(x, has_slots_ ? s_.parts : 1);
    return std::move(writer_).finish("common", text_, s_.threads, x, y);
  }

 private:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_ += fmt::format(format, std::forward<Args>(args)...) + '\n';
  }

  [[nodiscard]] bool by_slot(int i) const { return s_.facts[i].axes >> s_.leading() != 0; }
  [[nodiscard]] bool by_vector(int i) const {
    return s_.vector > 1 && s_.facts[i].varies_along(s_.vector_axis);
  }
  [[nodiscard]] std::string value(int i) const {
    return fmt::format("v{}{}{}", i, by_slot(i) ? "[k]" : "", by_vector(i) ? "[j]" : "");
  }
  [[nodiscard]] std::string type(int i) const {
    if (s_.facts[i].fits_int32()) return "int32";
    return fmt::format("Compute<{}>", type_name(body_[i].dtype));
  }
  [[nodiscard]] std::string each_slot(bool wanted = true) const {
    return wanted ? fmt::format("EACH(k, {}) ", s_.slots) : "";
  }
  [[nodiscard]] std::string each_in_vector(bool wanted = true) const {
    return wanted ? fmt::format("EACH(j, {}) ", s_.vector) : "";
  }

  void declare(int i) {
    line("{} v{}{}{};", type(i), i, by_slot(i) ? fmt::format("[{}]", s_.slots) : "",
         by_vector(i) ? fmt::format("[{}]", s_.vector) : "");
  }
  void assign(int i, const std::string& expression) {
    line("{}{}{} = {};", each_slot(by_slot(i)), each_in_vector(by_vector(i)), value(i), expression);
  }
  void define(int i, const std::string& expression) {
    declare(i);
    assign(i, expression);
  }

  const std::string& pointer(const Instruction& access) {
    std::string& name = pointers_[{access.argument, access.dtype, access.code}];
    if (name.empty()) {
      const std::string_view stored = type_name(access.dtype);
      name = access.code == Code::load ? writer_.input(stored, {access.argument})
                                       : writer_.output(stored, {access.argument});
    }
    return name;
  }

  std::string address(const Instruction& access, At at) {
    const std::string& base = pointer(access);
    const bool is_gather = access.code == Code::load && access.in[0] != Instruction::none;
    return fmt::format("({} + {}{})", base, indices_.offset(access.strides, at),
                       is_gather ? " + " + value(access.in[0]) : "");
  }

  void print_load(int i) {
    const Instruction& load = body_[i];
    if (s_.moves_vectors(load, target_)) {
      declare(i);
      line("{}{{\nconst auto pack = load<{}>{};", each_slot(by_slot(i)), s_.vector,
           address(load, At::vector));
      line("{}{} = widen(pack.at[j]);\n}}", each_in_vector(), value(i));
    } else if (s_.is_crosswise(load)) {
      define(i, fmt::format("widen(*{})", address(load, At::crosswise)));
      line("transpose(v{});", i);
    } else {
      define(i, fmt::format("widen(*{})", address(load, At::element)));
    }
  }

  void print_store(int i) {
    const Instruction& store = body_[i];
    const std::string_view stored = type_name(store.dtype);
    const std::string where = by_slot(i) ? each_slot() : "if (lane == 0 && part == 0) ";
    const std::string element = fmt::format("narrow<{}>({})", stored, value(store.in[0]));
    if (s_.moves_vectors(store, target_)) {
      line("{}{{\nPack<{}, {}> pack;\n{}pack.at[j] = {};", where, stored, s_.vector,
           each_in_vector(), element);
      line("store({}, pack);\n}}", address(store, At::vector));
    } else {
      line("{}{{\n{}*{} = {};\n}}", where, each_in_vector(by_vector(i)),
           address(store, At::element), element);
    }
  }

  [[nodiscard]] std::string map(int i) const {
    const Instruction& map = body_[i];
    const kernel::OpInfo& op = kernel::info(map.op);
    const int first = map.op == kernel::Op::select ? 1 : 0;
    bool is_narrow = s_.facts[i].fits_int32() || kernel::is_comparison(map.op);
    for (int n = first; n < op.operands; ++n) is_narrow &= s_.facts[map.in[n]].fits_int32();
    std::string operands = value(map.in[0]);
    for (int n = 1; n < op.operands; ++n) operands += ", " + value(map.in[n]);
    const bool is_int64 = body_[map.in[first]].dtype == DType::int64;
    return fmt::format("wrap<{}>({}{}({}))", type_name(map.dtype), op.name,
                       !is_int64   ? ""
                       : is_narrow ? "<int32>"
                                   : "<int64>",
                       operands);
  }

  void print_value(int i) {
    const Instruction& it = body_[i];
    const std::string_view stored = type_name(it.dtype);
    const std::string_view number_type = s_.facts[i].fits_int32() ? "int32" : stored;
    switch (it.code) {
      case Code::constant:
        return define(i, fmt::format("widen({})", writer_.number(number_type, it.number)));
      case Code::index: {
        const std::string offset = indices_.offset(it.strides, At::element, number_type);
        return define(i, fmt::format("{} + {}", writer_.number(number_type, it.number), offset));
      }
      case Code::load: return print_load(i);
      case Code::map: return define(i, map(i));
      case Code::cast: return define(i, fmt::format("cast<{}>({})", stored, value(it.in[0])));
      case Code::guard:
        has_guards_ = true;
        return define(i, fmt::format("checks.guard({}, {}, {})", value(it.in[0]), value(it.in[1]),
                                     writer_.number("int64", it.number)));
      case Code::reduce: return join_parts(i);
      case Code::store: return print_store(i);
    }
  }

  [[nodiscard]] std::string fold(int i) const { return fold_name(body_[i].op, type(i)); }
  [[nodiscard]] std::string partial(int i, const std::string& base, std::string_view part) const {
    return fmt::format("{}[({} * rows + row) * {}]", base, part,
                       by_vector(i) ? fmt::format("{} + j", s_.vector) : "1");
  }

  void accumulate(int i) {
    const int in = body_[i].in[0];
    line("{0}{1}{2} = live[k] ? {3}::apply({2}, {4}) : {2};", each_slot(),
         each_in_vector(s_.vector > 1 && (by_vector(in) || s_.vector_axis >= s_.leading())),
         value(i), fold(i), value(in));
    if (has_total(i))
      line("{0}{1} += {2}, {2} = 0;", each_in_vector(by_vector(i)), total(i), value(i));
  }

  /// A long float32 sum adds up each fill of the slots by itself, and those in float64.
  [[nodiscard]] bool has_total(int i) const {
    return !s_.is_held && body_[i].op == kernel::Op::add && is_float(body_[i].dtype) &&
           body_[i].dtype != DType::float64;
  }
  [[nodiscard]] std::string total(int i) const {
    return fmt::format("total{}[{}]", i, by_vector(i) ? 'j' : '0');
  }

  void join_lanes(int i) {
    assign(i, fmt::format("wrap<{}>(fold<{}, {}, {}>({}))", type_name(body_[i].dtype), fold(i),
                          s_.lanes, s_.gap, value(i)));
  }

  void leave_part(int i) {
    const std::string base = writer_.output(type(i), partials_.at(i));
    line("if (lane == 0) {{\n{}{} = {};\n}}", each_in_vector(by_vector(i)),
         partial(i, base, "part"), value(i));
  }

  /// The result of a reduction in an earlier launch.
  void join_parts(int i) {
    const std::string base = writer_.input(type(i), partials_.at(i));
    define(i, fold(i) + "::identity()");
    line("for (Index other = lane; other < parts; other += {}) {{", s_.lanes);
    assign(i, fmt::format("{}::apply({}, {})", fold(i), value(i), partial(i, base, "other")));
    line("}}");
    join_lanes(i);
  }

  /// What a pass must compute, in order.
  struct Work {
    std::vector<int> of_row, of_slots, reductions;
  };

  [[nodiscard]] Work work_of(int pass) const {
    Work work;
    std::vector<bool> is_needed(body_.size());
    for (int i = static_cast<int>(body_.size()); i-- > 0;) {
      const Code code = body_[i].code;
      const bool reduces = code == Code::reduce && s_.facts[i].pass == pass + 1;
      const bool acts = (code == Code::store || code == Code::guard) && s_.facts[i].pass == pass;
      if (!(reduces || acts || is_needed[i]) || is_defined_[i]) continue;
      (reduces ? work.reductions : by_slot(i) ? work.of_slots : work.of_row).push_back(i);
      if (code == Code::reduce && !reduces) continue;
      for (const int in : body_[i].in) {
        if (in != Instruction::none) is_needed[in] = true;
      }
    }
    for (auto* list : {&work.of_row, &work.of_slots, &work.reductions}) std::ranges::reverse(*list);
    return work;
  }

  void print_pass(int pass) {
    const Work work = work_of(pass);
    for (const int i : work.of_row) {
      print_value(i);
      is_defined_[i] = true;
    }
    if (work.of_slots.empty() && work.reductions.empty()) return;
    for (const int i : work.reductions) {
      define(i, fold(i) + "::identity()");
      if (has_total(i)) line("double total{}[{}] = {{}};", i, s_.vector);
    }
    if (!std::exchange(has_slots_, true) || !s_.is_held) text_ += indices_.begin_slots();
    for (const int i : work.of_slots) {
      print_value(i);
      is_defined_[i] = s_.is_held;
    }
    for (const int i : work.reductions) accumulate(i);
    text_ += indices_.end_slots();
    for (const int i : work.reductions) {
      if (has_total(i)) assign(i, total(i));
      join_lanes(i);
      if (s_.is_split()) leave_part(i);
      is_defined_[i] = true;
    }
  }

  const Schedule& s_;
  const std::vector<Instruction>& body_;
  const Target& target_;
  const Partials& partials_;
  StepWriter writer_;
  Indices indices_;
  std::string text_;
  std::vector<bool> is_defined_;
  std::map<std::tuple<int, DType, Code>, std::string> pointers_;
  bool has_slots_ = false;
  bool has_guards_ = false;
};

}  // namespace

Recipe write(const kernel::Loop& loop, const Target& target) {
  const Schedule schedule = schedule_of(loop, target);
  Recipe recipe{.description = to_string(schedule)};
  Partials partials;
  for (int i = 0; schedule.is_split() && i < std::ssize(loop.body); ++i) {
    if (loop.body[i].code != Code::reduce) continue;
    partials[i] = recipe.reserve(schedule.parts * schedule.rows * schedule.vector * sizeof(double));
  }
  const int together = schedule.is_split() ? 1 : schedule.passes;
  for (int pass = 0; pass < schedule.passes; pass += together) {
    recipe.steps.push_back(Printer(schedule, target, partials).print(pass, pass + together));
  }
  return recipe;
}

}  // namespace roost::cuda
