// What makes an execution one step of a stream.
#include "graph/stream/push.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "graph/stream/inputs.hpp"
#include "graph/stream/timeline.hpp"
#include "graph/workbench.hpp"

namespace roost::graph {
namespace {

Hash key_of(const Workbench& bench, const std::vector<Shape>& shapes) {
  Hasher hasher;
  hasher.add(std::string("stream"), bench.program->key, shapes);
  for (const Feed& feed : bench.situation.others) hasher.add(feed.dtype);
  return hasher.finish();
}

/// Says which import is not as it was, if any of that `kind` is not.
void refuse_change(const Workbench& bench, const std::vector<Shape>& shapes,
                   const Timeline& timeline, Import::Kind kind, std::string_view why) {
  const Situation& situation = bench.situation;
  for (const Import& import : bench.program->imports) {
    if (import.kind != kind) continue;
    const Given& given = situation.given.at(import.slot);
    for (std::size_t feed = given.first; feed < given.first + given.count; ++feed) {
      const std::size_t place = feed - situation.weights->size();
      const auto& [dtype, shape] = timeline.feeds[place];
      if (shape == shapes[place] && dtype == situation.feed(feed).dtype) continue;
      invalid("{} is {} {}, but was {} {} at the last push; {}", quote(import.name),
              to_string(situation.feed(feed).dtype), to_string(shapes[place]), to_string(dtype),
              to_string(shape), why);
    }
  }
}

/// Of the rows that a stream keeps after `length` of the signal, and those that it has given. One
/// timeline can take over from another that agrees on it.
Hash hash_progress(const Timeline& timeline, std::int64_t length) {
  const std::vector<Marks> marks = marks_at(timeline, length, false);
  Hasher hasher;
  for (Id id = 0; id < timeline.ir.size(); ++id) {
    if (marks[id].made <= marks[id].first_kept) continue;
    const Definition& value = timeline.ir[id];
    const Track& track = timeline.tracks[id];
    Shape row = value.shape;
    row[track.axis] = -track.outer;
    hasher.add(value.origin, value.primitive.index(), value.dtype, row, timeline.orders[id],
               marks[id].first_kept, marks[id].made);
  }
  for (const Id output : timeline.ir.outputs) hasher.add(marks[output].made);
  return hasher.finish();
}

}  // namespace

std::vector<Signal> Push::signals(const Program& program, const Situation& situation) const {
  std::vector<Signal> all;
  for (const Import& import : program.imports) {
    if (import.kind != Import::Kind::input) continue;
    const std::size_t feed = situation.given.at(import.slot).first;
    const Port& port = program.spec().inputs[import.place];
    if (const auto axis = signal_axis(port, situation.feed(feed).shape.size(), axis_)) {
      all.push_back({feed, *axis});
    }
  }
  return all;
}

std::vector<Shape> Push::row_shapes(const Workbench& bench) const {
  std::vector<Shape> shapes;
  for (const Feed& feed : bench.situation.others) shapes.push_back(feed.shape);
  for (const auto [feed, axis] : signals(*bench.program, bench.situation)) {
    shapes[feed - bench.situation.weights->size()][axis] = -1;
  }
  return shapes;
}

bool Push::find_timeline(Runtime::Caches& caches, const Run& run, const Workbench& bench) {
  after.length =
      before_.length.value_or(0) + chunk_length(bench.program->spec(), run.inputs, axis_);
  const std::vector<Shape> shapes = row_shapes(bench);
  const Hash key = key_of(bench, shapes);
  const Timeline* old = before_.timeline.get();
  if (old != nullptr && old->key == key) {
    after.timeline = before_.timeline;
    return true;
  }
  if (old != nullptr) {
    refuse_change(bench, shapes, *old, Import::Kind::input,
                  "only a chunk's length (-1) may change");
  }
  if (!after.timeline || after.timeline->key != key) {
    const Cached found = caches.cache.find(key);
    const auto* timeline = std::get_if<std::shared_ptr<const Timeline>>(&found);
    after.timeline = timeline != nullptr ? *timeline : nullptr;
  }
  if (!after.timeline) return false;
  const std::int64_t length = before_.length.value_or(0);
  if (old != nullptr && hash_progress(*old, length) != hash_progress(*after.timeline, length)) {
    refuse_change(bench, shapes, *old, Import::Kind::key,
                  "the rows that the stream keeps depend on that");
    fail(ErrorKind::internal, "a stream's program has changed");
  }
  return true;
}

void Push::make_timeline(Runtime::Caches& caches, const Workbench& bench) {
  const Program& program = *bench.program;
  Timeline timeline = follow_axis(program, bench.situation, signals(program, bench.situation));
  const std::vector<Shape> shapes = row_shapes(bench);
  timeline.key = key_of(bench, shapes);
  for (const Feed& feed : bench.situation.others) {
    timeline.feeds.emplace_back(feed.dtype, shapes[timeline.feeds.size()]);
  }
  after.timeline = std::make_shared<const Timeline>(std::move(timeline));
  caches.cache.put(after.timeline->key, after.timeline, program.steps.size(), program.versions);
}

void Push::add_kept(Workbench& bench) const {
  for (const KeptRows& rows : before_.kept) {
    bench.situation.others.push_back({rows.dtype, {rows.elements}, rows.device});
    bench.make_room();
    bench.put(rows.device, bench.situation.feeds() - 1, rows.memory);
  }
}

std::optional<std::int64_t> Push::position() const {
  if (!before_.length) return std::nullopt;
  return after.timeline->position_of(*before_.length);
}

void Push::add_to(Hasher& hasher) const {
  hasher.add(after.timeline->key, position(), is_flush_);
}

Lowering Push::lower(const Program& program, const Situation& situation) const {
  const Timeline& timeline = *after.timeline;
  const std::vector<Marks> before =
      position() ? marks_at(timeline, *position(), false) : std::vector<Marks>(timeline.ir.size());
  const std::int64_t reached = position().value_or(0) + *after.length - before_.length.value_or(0);
  if (!is_flush_) {
    return {write_step(timeline, situation, before, marks_at(timeline, reached, false))};
  }
  const Timeline ending = follow_to_end(timeline, program, situation, signals(program, situation),
                                        reached, *after.length);
  std::vector<Marks> last = marks_at(ending, reached, true);
  for (Id id = 0; id < ending.ir.size(); ++id) {
    if (last[id].made < before[id].made) {
      refuse_to_stream(program, ending.ir[id].origin, "it gave rows that this length has not");
    }
    last[id].first_kept = last[id].made;
  }
  return {write_step(ending, situation, before, last)};
}

void Push::expect_kept(std::span<const std::size_t> feeds, const Situation& situation) {
  kept_feeds_.assign(feeds.begin(), feeds.end());
  after.kept.resize(feeds.size());
  for (std::size_t i = 0; i < feeds.size(); ++i) {
    const Feed& rows = situation.feed(feeds[i]);
    after.kept[i] = {rows.dtype, rows.shape[0], *rows.device, std::move(after.kept[i].memory)};
  }
}

void Push::take_kept(Workbench& bench, Store& store, std::size_t device) {
  for (std::size_t i = 0; i < kept_feeds_.size(); ++i) {
    KeptRows& rows = after.kept[i];
    if (rows.device != device) continue;
    if (i >= before_.kept.size() || rows.elements > before_.kept[i].elements) {
      store.device().pool().check_storable(*bench.buffer(device, kept_feeds_[i]));
    }
    rows.memory = bench.held(device, kept_feeds_[i]);
  }
}

}  // namespace roost::graph
