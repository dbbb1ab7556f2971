// Hands a run's outputs to its caller, or keeps them on their devices to be persisted.
#include "graph/delivery.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"
#include "roost/limits.hpp"

namespace roost::graph {

Delivery::Delivery(const Program& program, const RunOptions& options, bool persists,
                   Workbench& bench)
    : program_(program), bench_(bench) {
  if (options.persist.empty()) return;
  std::map<std::string_view, std::size_t> places;
  for (const GraphOutput& output : program.spec().outputs) {
    places.emplace(output.port.name, places.size());
  }
  for (const auto& [output, name] : options.persist) {
    const auto place = places.find(output);
    if (place == places.end()) invalid("the graph has no output {} to persist", quote(output));
    if (is_whole(place->second)) {
      fail(ErrorKind::unsupported, "output {} is no dense tensor, and cannot be persisted",
           quote(output));
    }
    if (!persisted_.emplace(place->second, &name).second) {
      invalid("output {} is persisted twice", quote(output));
    }
  }
  if (!persists) persisted_.clear();
}

bool Delivery::is_whole(std::size_t place) const {
  const auto given = bench_.situation.given.find(program_.outputs[place]);
  return given != bench_.situation.given.end() && given->second.form == Given::Form::whole;
}

std::span<const std::size_t> Delivery::expect(const Plan& plan, std::optional<std::int64_t> rows) {
  rows_ = rows;
  for (std::size_t place = 0; place < program_.outputs.size(); ++place) {
    if (is_whole(place)) continue;
    dense_.push_back({place, plan.outputs[dense_.size()]});
    if (!rows && !persisted_.contains(place)) bench_.replies.insert(dense_.back().feed);
  }
  return std::span(plan.outputs).subspan(dense_.size());
}

std::size_t Delivery::prepare(std::size_t home, std::set<std::size_t>& devices) {
  for (const GraphOutput& output : program_.spec().outputs) outputs.push_back({output.port.name});
  std::size_t bytes = 0;
  for (auto& [place, feed, device] : dense_) {
    const Feed& data = bench_.situation.feed(feed);
    devices.insert(device = data.device.value_or(home));
    if (const auto name = persisted_.find(place); name == persisted_.end()) {
      bytes += data.bytes();
    } else {
      kept_feeds_.emplace(feed, kept.size());
      kept.push_back({*name->second, data.dtype, data.shape, device, nullptr});
    }
  }
  if (bytes > Limits::reply_bytes) {
    fail(ErrorKind::exhausted, "the outputs have {} bytes; the limit is {}", bytes,
         Limits::reply_bytes);
  }
  return bytes;
}

void Delivery::deliver_from(std::size_t device) {
  // All memory is found first, so that no failure leaves a download under way.
  for (const auto& [place, feed, own] : dense_) {
    if (own != device) continue;
    if (persisted_.contains(place)) {
      kept[kept_feeds_.at(feed)].buffer = bench_.buffer(device, feed);
      continue;
    }
    const auto stays = program_.stays_on_gpu.find(place);
    const bool may_stay =
        stays != program_.stays_on_gpu.end() && bench_.situation.feed(feed).bytes() > stays->second;
    auto on_gpu = may_stay ? bench_.copy_on_gpu(feed, rows_) : std::nullopt;
    outputs[place].value = on_gpu ? Value(std::move(*on_gpu)) : bench_.room_for(feed, rows_);
  }
  for (const auto& [place, feed, own] : dense_) {
    if (own != device || persisted_.contains(place)) continue;
    if (auto* room = std::get_if<Tensor>(&outputs[place].value)) bench_.download(feed, *room);
  }
}

void Delivery::finish(Imports& imports) {
  std::vector<NamedValue> all = std::exchange(outputs, {});
  for (std::size_t place = 0; place < all.size(); ++place) {
    if (is_whole(place)) all[place].value = imports.take_whole(program_.outputs[place]);
    if (!persisted_.contains(place)) outputs.push_back(std::move(all[place]));
  }
}

}  // namespace roost::graph
