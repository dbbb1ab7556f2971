// Fills a request's inputs up to its graph's buckets, and cuts the outputs back.
#pragma once

#include <map>

#include "store/record.hpp"

namespace roost {

/// The shape of a dense or sparse tensor on the host; null for other arguments.
const Shape* host_shape(const Argument& argument);

/// Found from shapes alone. A symbol is left as it is if its size is above all buckets, if the
/// inputs disagree on it, or if one that has it is not on the host. The graph's ragged inputs all
/// get one great width, which costs nothing.
class Padding {
 public:
  Padding() = default;
  /// `graph` must outlive it.
  Padding(const StoredGraph& graph, const Arguments& inputs);

  [[nodiscard]] bool empty() const { return shapes_.empty(); }
  /// The shape that a host input will have.
  [[nodiscard]] const Shape& shape_of(const Arguments& inputs, std::size_t index) const;

  /// Throws `invalid` for a sparse index that only the padding would bring into range.
  [[nodiscard]] Arguments fill(const Arguments& inputs) const;
  /// `outputs` are all of the graph's, in order.
  void cut(std::vector<NamedValue>& outputs) const;

 private:
  struct Extent {
    std::int64_t given;
    std::int64_t padded;
  };

  void choose_buckets(const Arguments& inputs);
  void widen_ragged(const Arguments& inputs);
  void note_shapes(const Arguments& inputs);
  /// Replaces `from` with `to` along the axes that `port` gives a padded symbol.
  [[nodiscard]] Shape change(const Port& port, Shape shape, std::int64_t Extent::*from,
                             std::int64_t Extent::*to) const;

  const StoredGraph* graph_ = nullptr;
  std::map<std::string_view, Extent> symbols_;
  /// For each input, unless `empty`.
  std::vector<Shape> shapes_;
};

}  // namespace roost
