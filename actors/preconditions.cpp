// What a write asks of the object that its name holds.
#include "actors/preconditions.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"
#include "store/ring_buffer.hpp"
#include "store/schema.hpp"

namespace roost {
namespace {

void confirm(const std::string& object, const std::string& existing, const std::string& wanted,
             bool exist_ok) {
  if (!exist_ok) fail(ErrorKind::conflict, "{} exists", object);
  if (existing != wanted) {
    fail(ErrorKind::conflict, "{} exists with {}, not {}", object, existing, wanted);
  }
}

}  // namespace

void check_version(const std::string& name, std::uint64_t version,
                   std::optional<std::uint64_t> expected) {
  if (expected && *expected != version) {
    fail(ErrorKind::conflict, "{} is at version {}, not {}", quote(name), version, *expected);
  }
}

void confirm(const TableSpec& existing, const CreateTable& create) {
  confirm("table " + quote(create.name), describe_spec(existing), describe_spec(create.spec),
          create.exist_ok);
}

void confirm(const RingSpec& existing, const CreateRing& create) {
  confirm("ring " + quote(create.name), describe_spec(existing), describe_spec(create.spec),
          create.options.exist_ok);
}

}  // namespace roost
