// What the files of roll_buffers share: values as parts of a chain, and chains as groups of them.
#pragma once

#include <map>

#include "device/chain.hpp"
#include "graph/passes/rewrite.hpp"

namespace roost::graph::rolling {

using kernel::Chain;
using Window = Chain::Stage::Window;

/// For each axis of a chain, the value's own. It may be -1 if the extent is 1.
using Frame = std::array<int, 4>;

Chain::Extents extents_in(const Frame& frame, const Shape& shape);

struct Input {
  Id id;
  Frame frame;

  auto operator<=>(const Input&) const = default;
};

/// A value, as a chain would compute it.
struct Member {
  Frame frame;
  /// Not the weights. An axis of extent 1 is -1 in their frames.
  std::vector<Input> inputs;
  /// Without its sources and its body. It has no window if the value is elementwise.
  Chain::Stage stage;
  /// What its window finds outside its input.
  float padding = 0;
  /// It is its input, with the axes in another order.
  bool is_alias = false;
};

// roll_buffers_members.cpp

/// The frame that a window gives the value, or else one of `frames` hands on to it.
std::optional<Frame> inherit_frame(const Ir& ir, Id id, const std::vector<int>& uses,
                                   const std::vector<std::optional<Frame>>& frames);
std::optional<Member> as_member(const Ir& ir, Id id, const std::vector<int>& uses,
                                const Frame& frame);

/// Only the last is read from outside.
using Group = std::map<Id, Member>;

// roll_buffers_stages.cpp

struct Written {
  Chain chain;
  /// The kernel's arguments but the last, as [images, channels, rows, columns]. Each access has
  /// the strides 0, 1, 2, 3, which stand for those of the four axes.
  Vals operands;
};

Written write_chain(Rewriter& next, const Group& group);

}  // namespace roost::graph::rolling
