// `roost top`: samples a node's counters, for a live view or for a script.
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <thread>

#include "cli/access.hpp"
#include "cli/screen.hpp"
#include "cli/top_report.hpp"
#include "core/fail.hpp"

namespace roost::cli {
namespace {

// A live view should say soon that its node does not answer.
constexpr std::chrono::seconds live_timeout(5);

class Sampler {
 public:
  Sampler(const Client& client, Seconds timeout, std::function<bool()> interrupted = {})
      : client_(client), timeout_(timeout), interrupted_(std::move(interrupted)) {}

  Sample take() {
    Sample sample;
    if (may_be_member_) sample.nodes = std::get<Nodes>(ask(GetNodes{}));
    may_be_member_ = !sample.nodes.cluster.empty();
    sample.stats = std::get<Stats>(ask(GetStats{}));
    sample.time = Deadline::clock::now();
    return sample;
  }

 private:
  Reply ask(Request request) {
    Reply reply = client_.endpoint().call(
        std::move(request), {.deadline = deadline_after(timeout_), .interrupted = interrupted_});
    if (const auto* error = std::get_if<Error>(&reply)) throw *error;
    return reply;
  }

  const Client& client_;
  Seconds timeout_;
  std::function<bool()> interrupted_;
  bool may_be_member_ = true;
};

void print_reports(const Common& common, const Client& client, Seconds interval, bool is_once) {
  Sampler sampler(client, call_timeout(common));
  Sample before = sampler.take();
  while (true) {
    std::this_thread::sleep_for(interval);
    Sample after = sampler.take();
    const Json report = compare(before, after);
    print_result(common, report, report_text(report) + (is_once ? "" : "\n"));
    if (is_once) return;
    before = std::move(after);
  }
}

// It outlasts a node that restarts.
void watch(const Common& common, const Client& client, Seconds interval) {
  Screen screen;
  Sampler sampler(client, common.timeout_seconds ? call_timeout(common) : live_timeout,
                  [&] { return !screen.wait({}); });
  const std::string title = fmt::format("roost top, every {} s; q quits\n", interval.count());
  screen.show(title);
  std::optional<Sample> before;
  // The first report comes soon, whatever the interval.
  for (Seconds pause(0); screen.wait(deadline_after(pause));) {
    pause = interval;
    try {
      Sample after = sampler.take();
      if (before) screen.show(title + report_text(compare(*before, after)));
      if (!before) pause = std::min(interval, Seconds(0.2));
      before = std::move(after);
    } catch (const Error& error) {
      screen.show(fmt::format("{}{}: {}", title, to_string(error.kind()), printable(error.what())));
      before.reset();
    }
  }
}

}  // namespace

void run(const Common& common, const TopArgs& args) {
  const Seconds interval(args.interval_seconds.value_or(1));
  if (!(interval.count() >= 0.01 && interval.count() <= 86'400)) {
    invalid("--interval must be from 0.01 to 86400 seconds, not {}", interval.count());
  }
  const Client client = connect(common);
  if (isatty(STDOUT_FILENO) != 0 && !common.json && !args.once)
    return watch(common, client, interval);
  print_reports(common, client, interval, args.once || !args.interval_seconds);
}

}  // namespace roost::cli
