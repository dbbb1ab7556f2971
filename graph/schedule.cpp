// Gives every value that needs memory a block and a layout, and every group or product a kernel.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "core/fail.hpp"
#include "device/chain.hpp"
#include "graph/emit.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/rewrite.hpp"

namespace roost::graph {
namespace {

using kernel::Operand;

/// Strides of a dense array whose axes lie in `order`, outermost first; row-major if that is empty.
Ints strides_in(const Shape& shape, const AxisOrder& order) {
  if (order.empty()) return dense_strides(shape);
  Ints strides(shape.size());
  for (std::int64_t i = std::ssize(order), step = 1; i-- > 0;) {
    strides[order[i]] = std::exchange(step, step * shape[order[i]]);
  }
  return strides;
}

bool same_layout(const Shape& shape, const Ints& left, const Ints& right) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && left[axis] != right[axis]) return false;
  }
  return true;
}

/// Whether the last two axes are a matrix that a library takes. It settles the strides of unit
/// axes.
bool settle_matrix(const Shape& shape, Ints& strides) {
  const std::int64_t rows = shape.end()[-2];
  const std::int64_t columns = shape.back();
  std::int64_t& down = strides.end()[-2];
  std::int64_t& across = strides.back();
  if (columns == 1) across = 1;
  if (rows == 1) (across == 1 ? down = columns : down = 1);
  return std::ranges::min(strides) >= 0 &&
         ((across == 1 && down >= columns) || (down == 1 && across >= rows));
}

/// Joins the batch axes of operands with one batch shape, wherever all of them allow it.
void join_batch_axes(std::span<Operand* const> operands) {
  for (auto axis = std::ssize(operands[0]->shape) - 3; axis >= 0; --axis) {
    const std::int64_t extent = operands[0]->shape[axis];
    const bool has_inner = axis + 3 < std::ssize(operands[0]->shape);
    const auto runs_on = [&](const Operand* operand) {
      return operand->strides[axis] == operand->strides[axis + 1] * operand->shape[axis + 1];
    };
    if (extent != 1 && !(has_inner && std::ranges::all_of(operands, runs_on))) continue;
    for (Operand* operand : operands) {
      operand->shape[axis + 1] *= extent;
      operand->shape.erase(operand->shape.begin() + axis);
      operand->strides.erase(operand->strides.begin() + axis);
    }
  }
}

/// Whether the rows of a convolution are one aligned run within a join along `axis`, as the new
/// rows of a stream are behind its kept ones.
bool is_run_of_rows(const Definition& value, int axis) {
  return value.is<prim::Conv>() && axis == 2 && value.shape[0] == 1 &&
         value.shape[1] * size_of(value.dtype) % 16 == 0;
}

/// The bags and convolutions that only a join reads, so that they can be written straight into
/// their places.
std::vector<bool> find_joined(const Ir& ir) {
  const std::vector<int> uses = count_uses(ir);
  std::vector<bool> is_joined(ir.size());
  for (const Definition& value : ir.values) {
    if (!value.is<prim::Concat>()) continue;
    for (Id part : value.operands) {
      is_joined[part] = uses[part] == 1 && is_run_of_rows(ir[part], value.as<prim::Concat>()->axis);
      if (uses[part] == 1 && ir[part].is<prim::Reshape>()) part = ir[part].operands[0];
      if (uses[part] == 1 && ir[part].is<prim::Bag>()) is_joined[part] = true;
    }
  }
  return is_joined;
}

/// If an array with these strides consists of evenly spaced runs of `width` elements, their step.
std::optional<std::int64_t> row_stride(const Shape& shape, const Ints& strides,
                                       std::int64_t width) {
  std::optional<std::int64_t> step;
  std::int64_t inner = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; inner *= shape[axis]) {
    if (shape[axis] == 1) continue;
    if (inner == width) step = strides[axis];
    if (strides[axis] != (step ? inner / width * *step : inner)) return std::nullopt;
  }
  return step.value_or(width);
}

class Scheduler {
 public:
  Scheduler(const Ir& ir, const ScheduleOptions& options)
      : ir_(ir),
        options_(options),
        is_root_(fuse(ir, options.fuse)),
        orders_(choose_layouts(ir)),
        is_joined_(options.fuse ? find_joined(ir) : std::vector<bool>(ir.size())),
        placed_(ir.size()) {}

  Draft run() {
    for (Id id = 0; id < ir_.size(); ++id) {
      if (count_of(ir_[id].shape) == 0) continue;
      std::visit([&](const auto& primitive) { add(id, primitive); }, ir_[id].primitive);
    }
    for (std::size_t index = 0; index < ir_.outputs.size(); ++index) add_output(index);
    for (Draft::Call& call : draft_.calls) {
      std::erase(call.origins, -1);
      std::ranges::sort(call.origins);
      call.origins.erase(std::unique(call.origins.begin(), call.origins.end()), call.origins.end());
    }
    if (options_.fuse) fuse_siblings(draft_);
    return std::move(draft_);
  }

 private:
  Placed allocate(Id id, const AxisOrder& order = {}, Block block = {}) {
    block.bytes = bytes_of(ir_[id]);
    draft_.blocks.push_back(std::move(block));
    return {static_cast<int>(draft_.blocks.size() - 1), 0, strides_in(ir_[id].shape, order)};
  }

  void fill(Id id, const Placed& target) {
    const auto* concat = ir_[id].as<prim::Concat>();
    if (concat != nullptr && !placed_[id]) {
      Placed part = target;
      for (const Id operand : ir_[id].operands) {
        if (count_of(ir_[operand].shape) > 0) fill(operand, part);
        part.offset += ir_[operand].shape[concat->axis] * target.strides[concat->axis];
      }
      return;
    }
    if (ir_[id].is<prim::Conv>() && !placed_[id]) {
      const Shape& shape = ir_[id].shape;
      const Ints strides = strides_in(shape, channels_last(shape.size()));
      if (same_layout(shape, target.strides, strides)) {
        return launch_conv(id, {target.block, target.offset, strides});
      }
      launch_conv(id, allocate(id, channels_last(shape.size())));
    }
    if (const Id bag = beneath_reshapes(ir_, id); is_joined_[bag] && !placed_[bag]) {
      const auto stride = row_stride(ir_[id].shape, target.strides, ir_[bag].shape[1]);
      if (stride) return launch_bag(bag, {target.block, target.offset, {*stride, 1}});
      launch_bag(bag, *(placed_[bag] = allocate(bag)));
    }
    while (true) {
      auto result = emit_loop(ir_, placed_, id, target, draft_.sites);
      if (auto* call = std::get_if<Draft::Call>(&result)) {
        draft_.calls.push_back(std::move(*call));
        return;
      }
      const Id culprit = std::get<Id>(result);
      if (culprit == id) fail(ErrorKind::internal, "a group cannot be written as a loop");
      placed_[culprit] = copy(culprit);
    }
  }

  Placed copy(Id id, const AxisOrder& order = {}) {
    Placed target = allocate(id, order);
    fill(id, target);
    return target;
  }

  /// Where it is, if `suits` accepts that, which may also settle the strides. Else a copy.
  template <class Suits>
  Placed operand(Id id, const AxisOrder& order, Suits suits) {
    if (auto found = locate(ir_, placed_, id); found && suits(found->strides)) return *found;
    // The next reader may well want the same.
    Placed copied = *(placed_[id] = copy(id, order));
    suits(copied.strides);
    return copied;
  }

  Placed dense(Id id, const AxisOrder& order = {}) {
    const Ints wanted = strides_in(ir_[id].shape, order);
    Placed placed = operand(id, order, [&](const Ints& strides) {
      return same_layout(ir_[id].shape, strides, wanted);
    });
    placed.strides = wanted;
    return placed;
  }

  Draft::Argument read(Id id, const AxisOrder& order = {}) {
    return argument_at(dense(id, order), ir_[id].dtype);
  }

  Draft::Argument write(Id id, const AxisOrder& order = {}) {
    return argument_at(*(placed_[id] = allocate(id, order)), ir_[id].dtype, true);
  }

  [[nodiscard]] Operand describe(Id id, const Placed& placed, const AxisOrder& order = {}) const {
    Operand operand{ir_[id].dtype, ir_[id].shape, placed.strides};
    for (std::size_t axis = 0; axis < order.size(); ++axis) {
      operand.shape[axis] = ir_[id].shape[order[axis]];
      operand.strides[axis] = placed.strides[order[axis]];
    }
    return operand;
  }

  [[nodiscard]] bool is_stored(const Placed& placed) const {
    const Block& block = draft_.blocks[placed.block];
    return block.kind == Block::Kind::feed && options_.is_stored(block.index);
  }

  template <class Work>
  void launch(Id id, Work work, std::vector<Draft::Argument> arguments) {
    draft_.calls.push_back({{std::move(work)}, std::move(arguments), {ir_[id].origin}});
  }

  /// For a product whose factors and result have their places.
  std::vector<Draft::Argument> product_arguments(Id id, const Placed& a, const Placed& b,
                                                 kernel::Epilogue epilogue,
                                                 const AxisOrder& order) {
    const std::vector<Id>& operands = ir_[id].operands;
    const DType factors = ir_[operands[0]].dtype;
    return {argument_at(a, factors), argument_at(b, factors),
            argument_at(*placed_[id], ir_[id].dtype, true),
            epilogue.has_bias ? read(operands[2]) : Draft::Argument(),
            epilogue.has_residual ? read(operands.back(), order) : Draft::Argument()};
  }

  void add(Id id, const prim::Source& source) {
    placed_[id] = allocate(id, {}, {Block::Kind::feed, 0, source.feed});
  }

  void add(Id id, const prim::Literal& literal) {
    placed_[id] = allocate(id, {}, {Block::Kind::literal, 0, 0, literal.value});
  }

  void add(Id id, const prim::Matmul& matmul) {
    const std::array factors{ir_[id].operands[0], ir_[id].operands[1]};
    std::array<Placed, 2> places;
    kernel::Matmul work;
    for (bool must_copy = false; work.out.shape.empty() || work.out.shape.size() > 4;) {
      for (const int i : {0, 1}) {
        const Shape& shape = ir_[factors.at(i)].shape;
        places.at(i) = operand(factors.at(i), {}, [&](Ints& strides) {
          const bool is_dense = same_layout(shape, strides, dense_strides(shape));
          return settle_matrix(shape, strides) && (is_dense || !must_copy);
        });
      }
      work = {describe(factors[0], places[0]), describe(factors[1], places[1]),
              describe(id, {0, 0, dense_strides(ir_[id].shape)}), matmul.epilogue};
      join_batch_axes(std::array{&work.a, &work.b, &work.out});
      must_copy = true;
    }
    work.b_is_stored = is_stored(places[1]) && work.b.shape.size() == 2;
    work.allow_tf32 = options_.allows_tf32(ir_[id].origin);
    write(id);
    launch(id, std::move(work), product_arguments(id, places[0], places[1], matmul.epilogue, {}));
  }

  void add(Id id, const prim::Conv& /*conv*/) {
    if (!is_joined_[id]) launch_conv(id, allocate(id, channels_last(ir_[id].shape.size())));
  }

  void launch_conv(Id id, Placed target) {
    const prim::Conv& conv = *ir_[id].as<prim::Conv>();
    const AxisOrder order = channels_last(ir_[id].shape.size());
    const std::vector<Id>& operands = ir_[id].operands;
    const Placed x = dense(operands[0], order);
    const Placed w = dense(operands[1], order);
    placed_[id] = std::move(target);
    launch(id,
           kernel::Conv{describe(operands[0], x, order), describe(operands[1], w, order),
                        describe(id, *placed_[id], order), conv.slides, conv.groups, conv.epilogue,
                        is_stored(w), options_.allows_tf32(ir_[id].origin)},
           product_arguments(id, x, w, conv.epilogue, order));
  }

  void add(Id id, const prim::Chain& rolled) {
    std::vector<Draft::Argument> arguments;
    std::vector<Placed> places;
    for (const Id input : ir_[id].operands) {
      places.push_back(operand(input, {}, [](const Ints& /*strides*/) { return true; }));
      arguments.push_back(argument_at(places.back(), ir_[input].dtype));
    }
    arguments.push_back(write(id, orders_[id]));
    auto chain = std::make_shared<kernel::Chain>(*rolled.chain);
    const auto resolve = [&](kernel::Instruction& access) {
      const bool stores = access.code == kernel::Instruction::Code::store;
      for (std::size_t axis = 0; axis < access.strides.size(); ++axis) {
        const std::int64_t own = stores ? chain->axes.at(axis) : access.strides[axis];
        const Placed& placed = stores ? *placed_[id] : places[access.argument];
        access.strides[axis] = own < 0 ? 0 : placed.strides[own];
      }
    };
    for (kernel::Chain::Stage& stage : chain->stages) {
      resolve(stage.weights);
      std::ranges::for_each(stage.body, resolve);
    }
    launch(id, kernel::Rolling{std::move(chain)}, std::move(arguments));
    draft_.calls.back().origins = rolled.origins;
  }

  void add(Id id, const prim::Attention& attention) {
    std::vector<Draft::Argument> arguments(5);
    std::array<Operand, 4> inputs;
    for (std::size_t i = 0; i < ir_[id].operands.size(); ++i) {
      const Id input = ir_[id].operands[i];
      const Placed placed = operand(input, {}, [&](Ints& strides) {
        if (ir_[input].shape[3] == 1) strides[3] = 1;
        return std::ranges::min(strides) >= 0 && (i == 3 || strides[3] == 1);
      });
      inputs.at(i) = describe(input, placed);
      arguments[i == 3 ? 4 : i] = argument_at(placed, ir_[id].dtype);
    }
    arguments[3] = write(id, orders_[id]);
    launch(id,
           kernel::Attention{inputs[0], inputs[1], inputs[2], describe(id, *placed_[id]),
                             arguments[4].block < 0 ? std::nullopt : std::optional(inputs[3]),
                             attention.scale, attention.nan_is_zero,
                             options_.allows_tf32(ir_[id].origin)},
           arguments);
  }

  void add(Id id, const prim::Bag& /*bag*/) {
    if (!is_joined_[id]) launch_bag(id, *(placed_[id] = allocate(id)));
  }

  void launch_bag(Id id, const Placed& out) {
    const Definition& self = ir_[id];
    const auto input = [&](std::size_t i) {
      return i < self.operands.size() ? read(self.operands[i]) : Draft::Argument();
    };
    using Bag = prim::Bag;
    const Shape& table = ir_[self.operands[Bag::table]].shape;
    std::vector arguments{input(Bag::offsets),
                          input(Bag::ids),
                          input(Bag::weights),
                          input(Bag::table),
                          argument_at(out, self.dtype, true),
                          input(Bag::columns),
                          input(Bag::own_offsets),
                          input(Bag::own_columns)};
    const kernel::Bag bag{self.dtype,
                          self.shape[0],
                          ir_[self.operands[Bag::ids]].shape[0],
                          table[0],
                          table[1],
                          out.strides[0],
                          std::ssize(draft_.sites),
                          self.as<Bag>()->pooling};
    draft_.sites.push_back(
        {self.origin, fmt::format("id {{}} is outside a table of {} rows", table[0])});
    draft_.sites.push_back({self.origin, "the ids and the weights must have the same indices"});
    launch(id, kernel::Bags{{bag}}, std::move(arguments));
  }

  void add(Id id, const prim::Scan& scan) {
    const Definition& self = ir_[id];
    const std::int64_t length = self.shape[scan.axis];
    const std::int64_t inner = dense_strides(self.shape)[scan.axis];
    launch(id,
           kernel::Scan{self.dtype, scan.op, count_of(self.shape) / length / inner, length, inner},
           {read(self.operands[0]), write(id)});
  }

  void add(Id id, const prim::Sort& sort) {
    const Definition& keys = ir_[ir_[id].operands[0]];
    const std::int64_t length = keys.shape.back();
    launch(id,
           kernel::Sort{keys.dtype, count_of(keys.shape) / length, length, ir_[id].shape.back(),
                        sort.descending},
           {read(ir_[id].operands[0]), write(id)});
  }

  void add(Id id, const prim::Scatter& scatter) {
    const Definition& self = ir_[id];
    placed_[id] = copy(self.operands[0]);
    launch(id,
           kernel::Scatter{self.dtype, scatter.op, ir_[self.operands[1]].shape[0], self.shape[0],
                           self.shape[1]},
           {read(self.operands[1]), read(self.operands[2]),
            argument_at(*placed_[id], self.dtype, true)});
  }

  template <class Fusable>
  void add(Id id, const Fusable& /*primitive*/) {
    if (is_root_[id]) placed_[id] = copy(id, orders_[id]);
  }

  void add_output(std::size_t index) {
    const Id id = ir_.outputs[index];
    const Definition& value = ir_[id];
    std::optional<Placed> placed;
    if (count_of(value.shape) == 0) {
      placed = allocate(id);
    } else {
      placed = locate(ir_, placed_, id);
      const Block* block = placed ? &draft_.blocks[placed->block] : nullptr;
      if (block == nullptr || block->kind != Block::Kind::scratch ||
          block->bytes != bytes_of(value) ||
          !same_layout(value.shape, placed->strides, dense_strides(value.shape))) {
        placed = copy(id);
      }
    }
    draft_.blocks[placed->block] = {Block::Kind::output, bytes_of(value), index};
  }

  const Ir& ir_;
  const ScheduleOptions& options_;
  std::vector<bool> is_root_;
  std::vector<AxisOrder> orders_;
  std::vector<bool> is_joined_;
  Placements placed_;
  Draft draft_;
};

}  // namespace

Draft schedule(const Ir& ir, const ScheduleOptions& options) {
  return Scheduler(ir, options).run();
}

}  // namespace roost::graph
