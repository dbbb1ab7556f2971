// Writes the primitives of one push: each computes its new rows from kept ones and new ones.
#include <algorithm>

#include "graph/builder.hpp"
#include "graph/stream/timeline.hpp"

namespace roost::graph {
namespace {

class StepWriter {
 public:
  StepWriter(const Timeline& timeline, const Situation& situation, const std::vector<Marks>& before,
             const std::vector<Marks>& after)
      : line_(timeline),
        situation_(situation),
        before_(before),
        after_(after),
        values_(timeline.ir.size()) {}

  Ir run() {
    unpack_kept();
    for (Id id = 0; id < line_.ir.size(); ++id) {
      b_.origin = line_.ir[id].origin;
      values_[id].fresh = compute(id);
    }
    for (const Id id : line_.ir.outputs) {
      b_.ir.outputs.push_back(rows(id, before_[id].made, after_[id].made).id());
    }
    pack_kept();
    return std::move(b_.ir);
  }

 private:
  struct Value {
    /// The rows from `first_kept` up to `made` before the step, those that it adds, and both.
    Val kept;
    Val fresh;
    Val joined;
  };

  [[nodiscard]] Shape shape_of(Id id, std::int64_t rows) const {
    Shape shape = line_.ir[id].shape;
    shape[line_.tracks[id].axis] = rows * line_.tracks[id].outer;
    return shape;
  }

  /// Does `change` to parts of a value, along an axis that has nothing but their rows.
  template <class Change>
  Val along_rows(Id id, Vals parts, Change change) {
    const Track& track = line_.tracks[id];
    if (track.outer == 1) return change(parts, track.axis);
    for (Val& part : parts) {
      Shape shape = part.shape();
      shape[track.axis] /= track.outer;
      shape.insert(shape.begin() + track.axis, track.outer);
      part = reshape(part, std::move(shape));
    }
    const Val changed = change(parts, track.axis + 1);
    return reshape(changed, shape_of(id, changed.extent(track.axis + 1)));
  }

  Val cut(Id id, Val part, std::int64_t first, std::int64_t count) {
    if (part.shape() == shape_of(id, count)) return part;
    return along_rows(id, {part},
                      [&](const Vals& one, int axis) { return slice(one[0], axis, first, count); });
  }

  Val rows(Id id, std::int64_t first, std::int64_t end) {
    Value& value = values_[id];
    const std::int64_t count = end - first;
    if (count == 0) return b_.constant(Tensor(line_.ir[id].dtype, shape_of(id, 0)));
    if (line_.tracks[id].is_uniform) return broadcast_to(value.fresh, shape_of(id, count));
    const Marks& old = before_[id];
    if (!static_cast<bool>(value.joined)) {
      if (first >= old.made) return cut(id, value.fresh, first - old.made, count);
      if (end <= old.made) return cut(id, value.kept, first - old.first_kept, count);
      value.joined = along_rows(id, {value.kept, value.fresh},
                                [](const Vals& both, int axis) { return concat(both, axis); });
    }
    return cut(id, value.joined, first - old.first_kept, count);
  }

  /// All of a value that does not grow, one row of a uniform one, and otherwise its new rows.
  Val compute(Id id) {
    const Definition& value = line_.ir[id];
    const Track& track = line_.tracks[id];
    const std::int64_t first = before_[id].made;
    const std::int64_t count = track.is_uniform ? 1 : after_[id].made - first;
    if (track.grows() && count == 0) return {};
    const Shape shape = track.grows() ? shape_of(id, count) : value.shape;
    if (count_of(shape) == 0) return b_.constant(Tensor(value.dtype, shape));
    const auto* join = value.as<prim::Concat>();
    if (join != nullptr && join->axis == track.axis) return padded_rows(id, first, first + count);

    Primitive primitive = value.primitive;
    Vals operands;
    for (const Id operand : value.operands) {
      const Track& read = line_.tracks[operand];
      std::int64_t end = track.end_of_reads(first + count);
      const std::int64_t start = track.first_read(first);
      // A uniform operand knows nothing of what the rows are merged with.
      if (read.is_uniform && !value.is<prim::Reshape>()) end += count * (track.outer - 1);
      operands.push_back(read.grows() ? rows(operand, start, end) : values_[operand].fresh);
      if (auto* map = std::get_if<prim::View>(&primitive); map != nullptr && read.grows()) {
        map->offsets[read.axis] -= track.offset;
      }
    }
    if (auto* map = std::get_if<prim::View>(&primitive)) return view(operands[0], *map, shape);
    if (value.is<prim::Reshape>()) return reshape(operands[0], shape);
    return b_.add(std::move(primitive), operands, value.dtype, shape);
  }

  /// Of a value that has constant rows before and after those of its growing operand.
  Val padded_rows(Id id, std::int64_t first, std::int64_t end) {
    const int axis = line_.tracks[id].axis;
    Vals parts;
    std::int64_t start = 0;
    for (const Id operand : line_.ir[id].operands) {
      const bool grows = line_.tracks[operand].grows();
      const std::int64_t extent = grows ? after_[operand].known : line_.ir[operand].shape[axis];
      const std::int64_t low = std::max<std::int64_t>(first - start, 0);
      const std::int64_t high = std::min(end - start, extent);
      if (low < high) {
        parts.push_back(grows ? rows(operand, low, high)
                              : slice(values_[operand].fresh, axis, low, high - low));
      }
      start += extent;
    }
    return parts.size() == 1 ? parts[0] : concat(parts, axis);
  }

  /// The values that keep rows, by their type. One buffer for each keeps the addresses few, which
  /// lets a device replay its launches.
  [[nodiscard]] std::map<DType, std::vector<Id>> keepers(const std::vector<Marks>& marks) const {
    std::map<DType, std::vector<Id>> all;
    for (Id id = 0; id < line_.ir.size(); ++id) {
      if (marks[id].made > marks[id].first_kept) all[line_.ir[id].dtype].push_back(id);
    }
    return all;
  }

  /// Rows are kept as their readers want them.
  [[nodiscard]] Ints order_of(Id id) const {
    const AxisOrder& given = line_.orders[id];
    Ints order(line_.ir[id].shape.size());
    for (int axis = 0; axis < std::ssize(order); ++axis) {
      order[axis] = given.empty() ? axis : given[axis];
    }
    return order;
  }

  void unpack_kept() {
    const auto all = keepers(before_);
    std::size_t feed = situation_.feeds() - all.size();
    for (const auto& [dtype, ids] : all) {
      const Val list = b_.add(prim::Source{feed}, {}, dtype, situation_.feed(feed).shape);
      ++feed;
      std::int64_t start = 0;
      for (const Id id : ids) {
        const Shape shape = shape_of(id, before_[id].made - before_[id].first_kept);
        Shape stored;
        Ints back(shape.size());
        for (const std::int64_t axis : order_of(id)) {
          back[axis] = std::ssize(stored);
          stored.push_back(shape[axis]);
        }
        values_[id].kept = transpose(reshape(slice(list, 0, start, count_of(shape)), stored), back);
        start += count_of(shape);
      }
    }
  }

  void pack_kept() {
    b_.origin = -1;
    for (const auto& [dtype, ids] : keepers(after_)) {
      Vals parts;
      for (const Id id : ids) {
        const Val kept = rows(id, after_[id].first_kept, after_[id].made);
        parts.push_back(reshape(transpose(kept, order_of(id)), {kept.size()}));
      }
      b_.ir.outputs.push_back(concat(parts, 0).id());
    }
  }

  const Timeline& line_;
  const Situation& situation_;
  const std::vector<Marks>& before_;
  const std::vector<Marks>& after_;
  std::vector<Value> values_;
  Builder b_;
};

}  // namespace

Ir write_step(const Timeline& timeline, const Situation& situation,
              const std::vector<Marks>& before, const std::vector<Marks>& after) {
  return StepWriter(timeline, situation, before, after).run();
}

}  // namespace roost::graph
