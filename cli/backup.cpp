// `roost backup`: streams a snapshot of a node into a folder on this machine.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/access.hpp"
#include "cli/interruption.hpp"
#include "cli/output.hpp"

namespace roost::cli {
namespace {

// Its calls fail once a signal has come, even while the node is silent.
class Interruptible final : public Endpoint {
 public:
  explicit Interruptible(Client client) : client_(std::move(client)) {}

  void submit(Request request, const CallOptions& options, Callback done) override {
    client_.endpoint().submit(std::move(request), options, std::move(done));
  }

  Reply call(Request request, const CallOptions& options) override {
    if (Interruption::pending()) return Error(ErrorKind::timeout, "interrupted");
    return client_.endpoint().call(
        std::move(request), {.deadline = options.deadline, .interrupted = Interruption::pending});
  }

  void close() override { client_.close(); }

 private:
  Client client_;
};

}  // namespace

void run(const Common& common, const BackupArgs& args) {
  const Client client =
      Client(std::make_shared<Interruptible>(connect(common))).with_timeout(call_timeout(common));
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

}  // namespace roost::cli
