// What the coordinator of a run in stages does with values itself.
#pragma once

#include "cluster/runs/cut.hpp"
#include "cluster/runs/stages.hpp"

namespace roost::cluster {

/// In the order of the ports, with untyped numbers converted. Throws as a lone node would, since no
/// stage sees all inputs.
Arguments check_inputs(const std::vector<Port>& ports, const Arguments& inputs,
                       const graph::Bindings& bindings);

/// One for each of the cut's `given`: of a tuple only the fields that are read.
std::vector<Value> pick_given(const Cut& cut, const GraphRef& graph, const Arguments& checked);

/// `parts` has the ids and the distances from each shard by turns, all [queries, k] and filled up
/// as a graph's search fills them. Gives two such tensors.
std::vector<Tensor> merge_filled_hits(const std::vector<Tensor>& parts, Metric metric);

std::size_t bytes_of(const Value& value);
Value clone(Value value);
StepInfo describe_transfer(const Carried& carried, const std::string& from, const std::string& to);

}  // namespace roost::cluster
