// Lists the operators that a graph may use.
#include "graph/operator.hpp"
#include "roost/roost.hpp"

namespace roost {

Strings operators() {
  return graph::operator_names();
}

}  // namespace roost
