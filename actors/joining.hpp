// Joins the inputs of requests along their first axis, and takes inputs and outputs apart again.
#pragma once

#include "actors/padding.hpp"
#include "graph/execution.hpp"

namespace roost {

/// What a request's inputs add to a batch, once they are padded.
struct Load {
  std::int64_t rows = 0;
  std::size_t bytes = 0;
};

/// Writes a text that is equal for two runs only if they differ in nothing but their rows and the
/// values in them. A run has no load if its inputs cannot be joined with any others.
std::optional<Load> describe_rows(const Run& run, const graph::Bindings& bindings,
                                  const Padding& padding, std::string& text);

/// Throws `invalid` if a sparse input could reach into the rows of another request.
void check_rows_stay_apart(const Arguments& inputs);

/// Of inputs that have one description, and have been checked. The result borrows nothing.
Arguments join_inputs(std::span<const Arguments* const> parts);

/// Some rows of joined inputs, whose memory the result may share.
Arguments slice_inputs(const Arguments& inputs, std::int64_t first, std::int64_t rows);

/// Of those on the host, roughly.
std::size_t input_bytes(const Arguments& inputs);

using OutputValues = std::vector<NamedValue>;

/// Throws `internal` unless all are dense and have that many rows.
void check_output_rows(const OutputValues& outputs, std::int64_t rows);
std::size_t output_bytes(const OutputValues& outputs);

OutputValues join_outputs(std::vector<OutputValues> parts);
/// Copies, so that a reply neither keeps its batch alive nor shows a neighbour's rows.
OutputValues slice_outputs(const OutputValues& outputs, std::int64_t first, std::int64_t rows);

}  // namespace roost
