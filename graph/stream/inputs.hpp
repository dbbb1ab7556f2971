// Which inputs of a graph come in chunks, and inputs that stand in where a caller gives none.
#pragma once

#include "roost/request.hpp"

namespace roost::graph {

/// An input of that rank comes in chunks if it has the axis, and the port leaves its size free.
std::optional<int> signal_axis(const Port& port, std::size_t rank, std::int64_t axis);

/// The shape of a tensor. Throws `unsupported` for any other input.
const Shape& shape_pushed(const Argument& input);

/// The length that all chunks among `inputs` have. Throws `invalid`.
std::int64_t chunk_length(const GraphSpec& spec, const Arguments& inputs, std::int64_t axis);

/// The inputs of a flush after these: empty chunks, and copies of the others.
Arguments inputs_to_flush(const GraphSpec& spec, const Arguments& inputs, std::int64_t axis);

/// Inputs, never to be read, that suit the ports: one set if those leave nothing else open, none if
/// they lack a rank, and otherwise some guesses. Throws if no input could stream.
std::vector<Arguments> made_up_inputs(const GraphSpec& spec, std::int64_t axis);

}  // namespace roost::graph
