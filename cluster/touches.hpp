// The names that a request reads and writes.
#pragma once

#include "cluster/catalog.hpp"
#include "cluster/order.hpp"

namespace roost::cluster {

/// Whether it stores or runs a graph, or opens a stream.
bool uses_graphs(const Request& request);

/// The names that such a request itself gives, before any stored graph is looked into.
Strings names_given(const Request& request);

/// Fills in `reads` and `writes`, as far as the view can tell. Throws `invalid` for a bad name.
void find_touches(const Catalog& catalog, const Request& request, Order::Touches& touches);

}  // namespace roost::cluster
