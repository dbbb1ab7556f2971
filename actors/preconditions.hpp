// What a write asks of the object that its name holds. Each throws `conflict`.
#pragma once

#include "roost/request.hpp"

namespace roost {

/// `version` is 0 for a name that is free.
void check_version(const std::string& name, std::uint64_t version,
                   std::optional<std::uint64_t> expected);

// That the object which exists will do.
void confirm(const TableSpec& existing, const CreateTable& create);
void confirm(const RingSpec& existing, const CreateRing& create);

}  // namespace roost
