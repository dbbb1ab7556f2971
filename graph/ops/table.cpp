// Finds an operator among the families' tables.
#include <algorithm>
#include <map>

#include "graph/ops/common.hpp"

namespace roost::graph {
namespace {

const std::map<std::string_view, const Operator*>& operators() {
  static const auto by_name = [] {
    using namespace ops;
    std::map<std::string_view, const Operator*> all;
    for (const Table family :
         {activation_operators(), attention_operators(),   convolution_operators(),
          detection_operators(),  elementwise_operators(), generator_operators(),
          indexing_operators(),   loss_operators(),        norm_operators(),
          pool_operators(),       product_operators(),     quantization_operators(),
          recurrent_operators(),  reduction_operators(),   resize_operators(),
          sampling_operators(),   selection_operators(),   shape_operators(),
          shard_operators(),      signal_operators(),      slicing_operators(),
          sparse_operators()}) {
      for (const Operator& op : family) all.emplace(op.name, &op);
    }
    return all;
  }();
  return by_name;
}

}  // namespace

const Operator* find_operator(std::string_view name) {
  const auto found = operators().find(name);
  return found == operators().end() ? nullptr : found->second;
}

Strings operator_names() {
  Strings names{"Call", "Field", "If", "Key", "Number", "Search"};
  for (const auto& [name, op] : operators()) names.emplace_back(name);
  std::ranges::sort(names);
  return names;
}

}  // namespace roost::graph
