// Starts whatever of a cluster does not run, and waits until it serves.
#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "cluster/join_folder.hpp"
#include "cluster/launch/arrange.hpp"
#include "cluster/launch/disk.hpp"
#include "cluster/launch/process.hpp"
#include "cluster/launch/secrets.hpp"
#include "cluster/launch/survey.hpp"
#include "core/files.hpp"
#include "core/later.hpp"
#include "core/text.hpp"

namespace roost::cluster::launch {
namespace {

namespace fs = std::filesystem;

// What stays unavailable for longer is lost, or lies on a member that `up` does not start. The
// operator needs a running cluster to see to that.
constexpr Seconds settling_time(20);
constexpr Seconds note_period(10);

// A folder of other files is probably a mistyped path, and its mode would be changed.
void check_is_ours(const fs::path& folder) {
  if (!fs::is_directory(folder) || fs::exists(folder / plan_file_name)) return;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("launch.") || name == "lost+found" || name.ends_with(".toml")) continue;
    invalid("{} holds {} and no cluster; use a new or empty folder", quote(folder.string()),
            quote(name));
  }
}

// Whether every node that serves has heard of all the others, and of all data.
bool has_settled(const Reports& reports) {
  Strings serving;
  std::vector<const Nodes*> views;
  for (const Report& report : reports) {
    for (const ProcessReport& process : report.processes) {
      if (!process.is_serving || !process.view) continue;
      serving.push_back(process.name);
      views.push_back(&*process.view);
    }
  }
  const auto is_known = [&](const NodeInfo& node) {
    return contains(serving, node.name) && node.state != NodeState::down && !node.address.empty();
  };
  return std::ranges::all_of(views, [&](const Nodes* view) {
    return view->unavailable == 0 &&
           std::ranges::count_if(view->nodes, is_known) == std::ssize(serving);
  });
}

class Launch {
 public:
  Launch(fs::path folder, const UpOptions& options)
      : folder_(std::move(folder)), options_(options), lock_(folder_) {}

  Status run() {
    Plan before{random_text(8)};
    if (fs::exists(folder_ / plan_file_name)) before = read_plan(folder_);
    learn(before, survey(before));
    plan_ = arrange(before, folder_, options_);
    // Before anything starts, so that `down` finds it even if this process is killed.
    write_plan(folder_, plan_);
    const Failure failure = attempt([&] { launch(); });
    if (!failure) return status_of(plan_, reports_);
    if (const Failure left = attempt([&] { undo(before); })) {
      options_.note(fmt::format("run `roost down`, since not all was stopped: {}", left->what()));
    }
    throw Error(*failure);
  }

 private:
  void launch() {
    make_secrets(folder_, plan_, options_.certificates);
    Strings etcd;
    Strings nodes;
    for (const Host& host : plan_.hosts) {
      for (const std::string& name : wanted_on(host)) {
        (host.etcd && host.etcd->name == name ? etcd : nodes).push_back(name);
      }
    }
    prepare(nodes);
    start(etcd);
    await(etcd);
    start(nodes);
    await(nodes);
    const Deadline end = std::min(deadline_, deadline_after(settling_time));
    while (options_.only.empty() && !has_settled(reports_) && Deadline::clock::now() < end) {
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      inspect({});
    }
  }

  [[nodiscard]] Strings wanted_on(const Host& host) const {
    if (host.is_left_out) return {};
    return options_.only.empty() ? host.process_names()
                                 : among(host.process_names(), options_.only);
  }

  // It may add to `nodes`.
  void prepare(Strings& nodes) {
    const Strings old_urls = plan_.etcd_urls();
    const Reports reports = checked(send(plan_, [&](const Host& host) -> std::optional<Order> {
      if (host.is_left_out) return std::nullopt;
      return Order{Verb::prepare, wanted_on(host)};
    }));
    for (std::size_t i = 0; i < reports.size(); ++i) {
      if (!plan_.hosts[i].is_left_out) plan_.hosts[i] = reports[i].host;
      for (const ProcessReport& process : reports[i].processes) {
        if (process.pid != 0) running_.push_back(process.name);
      }
    }
    if (plan_.etcd_urls() != old_urls && !running_.empty()) {
      options_.note("etcd's port has been taken, so the nodes are started again to use another");
      stop_processes(plan_, running_);
      for (const std::string& name : std::exchange(running_, {})) {
        if (!contains(nodes, name)) nodes.push_back(name);
      }
    }
    write_plan(folder_, plan_);
    write_join_folder({folder_ / "join", plan_.id, plan_.etcd_urls(), plan_.trusted_fabric,
                       Seconds(plan_.repair_after_seconds)});
  }

  void start(Strings names) {
    std::erase_if(names, [&](const std::string& name) { return contains(running_, name); });
    started_.insert(started_.end(), names.begin(), names.end());
    checked(send(plan_, [&](const Host& host) -> std::optional<Order> {
      const Strings due = among(host.process_names(), names);
      if (due.empty()) return std::nullopt;
      return Order{Verb::start, due, secrets_for(folder_, plan_, host)};
    }));
  }

  void inspect(const Strings& awaited) {
    if (options_.interrupted()) fail(ErrorKind::timeout, "interrupted");
    reports_ = checked(send(plan_, [&](const Host& host) -> std::optional<Order> {
      if (host.is_left_out) return std::nullopt;
      return Order{Verb::inspect, awaited};
    }));
    learn(plan_, reports_);
    write_plan(folder_, plan_);
  }

  void await(const Strings& names) {
    Deadline next_note = deadline_after(note_period);
    for (Strings missed = names; !missed.empty();) {
      inspect(names);
      missed.clear();
      for (const Report& report : reports_) {
        for (const ProcessReport& process : report.processes) {
          if (process.is_serving || !contains(names, process.name)) continue;
          check_may_yet_serve(report.host, process);
          missed.push_back(process.name);
        }
      }
      if (missed.empty() || Deadline::clock::now() < next_note) continue;
      options_.note(fmt::format("waiting for {}", fmt::join(missed, ", ")));
      next_note = deadline_after(note_period);
    }
  }

  void check_may_yet_serve(const Host& host, const ProcessReport& process) const {
    if (process.is_paused) {
      fail(ErrorKind::unavailable, "{} (pid {} on {}) is paused; continue it, or kill it",
           process.name, process.pid, host.name);
    }
    const bool runs = process.pid != 0;
    if (runs && Deadline::clock::now() < deadline_) return;
    fail(runs ? ErrorKind::timeout : ErrorKind::unavailable, "{} {}; its log on {} is {}{}",
         process.name, runs ? "does not serve in time" : "has exited", host.name,
         quote(log_path(host.folder, process.name).string()), process.log_end);
  }

  // Options that do not work are not remembered.
  void undo(const Plan& before) {
    stop_processes(plan_, started_);
    for (Host& host : plan_.hosts) {
      const auto known = std::ranges::find(before.hosts, host.folder, &Host::folder);
      host.settings = known != before.hosts.end() ? known->settings : Settings{};
    }
    write_plan(folder_, plan_);
  }

  const fs::path folder_;
  const UpOptions& options_;
  const FolderLock lock_;
  const Deadline deadline_ = deadline_after(options_.timeout);
  Plan plan_;
  Reports reports_;
  Strings running_;  // Before this began.
  Strings started_;
};

}  // namespace

Status up(const fs::path& folder, const UpOptions& options) {
  if (folder == ":memory:") invalid("a cluster needs a folder, for etcd and its certificates");
  if (!is_utf8(fs::absolute(folder).string())) invalid("the folder's path is not UTF-8");
  check_is_ours(folder);
  make_private_folder(folder);
  return Launch(fs::canonical(folder), options).run();
}

}  // namespace roost::cluster::launch
