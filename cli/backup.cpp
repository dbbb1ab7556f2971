// `roost backup` and `roost restore`: between a node or a cluster and a folder on this machine.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/access.hpp"
#include "cli/interruption.hpp"
#include "cli/output.hpp"
#include "core/interruptible.hpp"

namespace roost::cli {

void run(const Common& common, const BackupArgs& args) {
  const Client node = connect(common);
  const Client client =
      Client(std::make_shared<Interruptible>(node.endpoint(), Interruption::pending))
          .with_timeout(call_timeout(common));
  const Interruption interruption;
  std::uint64_t bytes = 0;
  try {
    Progress progress("copied");
    bytes = client.backup(args.folder, [&](std::uint64_t done) { progress.show_bytes(done); });
  } catch (const Error&) {
    if (Interruption::pending()) print_note("interrupted; no backup was made");
    throw;
  }
  print_result(common, {{"folder", args.folder}, {"bytes", bytes}},
               fmt::format("backed up {} to {}", format_bytes(bytes), printable(args.folder)));
}

void run(const Common& common, const RestoreArgs& args) {
  const Client client = connect(common);
  const Interruption interruption;
  std::uint64_t objects = 0;
  {
    Progress progress("restored");
    objects = restore(client, args.folder, [&](std::uint64_t done) {
      if (Interruption::pending()) throw Error(ErrorKind::timeout, "interrupted");
      progress.show_bytes(done);
    });
  }
  print_result(common, {{"folder", args.folder}, {"objects", objects}},
               fmt::format("restored {} objects from {}", objects, printable(args.folder)));
}

}  // namespace roost::cli
