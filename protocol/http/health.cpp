// Asks a node for its members and its statistics, and judges its readiness from them.
#include "protocol/http/health.hpp"

#include "protocol/http/promises.hpp"

namespace roost::protocol::http {
namespace {

// Kubernetes gives a probe one second.
constexpr std::chrono::milliseconds probe_time(700);

template <class R, class Result = typename R::Result>
kj::Promise<std::optional<Result>> try_asking(Relay& relay, Deadline deadline) {
  return ask(relay, R{}, deadline)
      .then([](Result result) { return std::optional(std::move(result)); },
            [](kj::Exception&&) { return std::optional<Result>(); });
}

}  // namespace

bool Survey::owns(const DeviceStats& device) const {
  return nodes->cluster.empty() || device.name.starts_with(nodes->self + '/');
}

kj::Promise<Survey> Health::survey(Seconds patience) {
  const Deadline deadline = deadline_after(patience);
  return try_asking<GetNodes>(relay_, deadline).then([=, this](std::optional<Nodes> nodes) {
    return try_asking<GetStats>(relay_, deadline)
        .then([this, nodes = std::move(nodes)](std::optional<Stats> stats) mutable {
          Survey survey{std::move(nodes), std::move(stats)};
          if (survey.nodes && survey.stats) note_failures(survey);
          survey.is_ready = survey.nodes && survey.nodes->is_serving && failed_devices_.empty();
          return survey;
        });
  });
}

void Health::note_failures(const Survey& survey) {
  for (const DeviceStats& device : survey.stats->devices) {
    if (!survey.owns(device)) continue;
    if (device.failure.empty()) {
      failed_devices_.erase(device.name);
    } else if (failed_devices_.insert(device.name).second) {
      log_.error("device_failed", {{"device", device.name}, {"message", device.failure}});
    }
  }
}

kj::Promise<bool> Health::is_ready() {
  if (!std::exchange(is_probing_, true)) {
    auto verdict = survey(probe_time).then([this](const Survey& found) {
      is_probing_ = false;
      return found.is_ready;
    });
    probe_.emplace(verdict.fork());
  }
  return probe_->addBranch();
}

}  // namespace roost::protocol::http
