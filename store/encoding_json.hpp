// The parts of a record's JSON that a cluster's entries have too. Decoding throws.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "roost/reply.hpp"

namespace roost {

DType dtype_in(const nlohmann::json& object);
ObjectKind kind_in(const nlohmann::json& object);

nlohmann::json encode_table(const TableSpec& table);
TableSpec decode_table(const nlohmann::json& stored);
nlohmann::json encode_ring(const RingSpec& ring);
RingSpec decode_ring(const nlohmann::json& stored);

}  // namespace roost
