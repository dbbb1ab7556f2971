// What tests of a cluster's real parts share: a loop to call from outside, keys, and etcd.
#include "tests/cluster/support.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "cluster/certificates.hpp"
#include "cluster/etcd_gateway.hpp"
#include "cluster/launch/programs.hpp"
#include "cluster/transport/sockets.hpp"

namespace roost::cluster::test {
namespace {

void wait_until_ready(const JoinFolder& join) {
  ThreadLoop loop;
  const auto etcd = open_etcd(loop, join);
  auto answer = start_on(loop, [&] { return etcd->modified("ready", in_time()); });
  answer.wait();
  run_on(loop, [&] { etcd->close(); });
  loop.stop();
  answer.get();
}

}  // namespace

JoinFolder make_join_folder(const std::string& path, Strings etcd) {
  const JoinFolder join{.path = path, .id = "test", .etcd = std::move(etcd)};
  write_join_folder(join);
  make_authority(path);
  make_certificate(path, {"127.0.0.1", "localhost"}, join.path / "member");
  return read_join_folder(path);
}

EtcdServers::EtcdServers(std::size_t count, const Strings& more_flags) {
  // All are held until all are known, so that they differ.
  std::vector<transport::Socket> ports;
  const auto free_port = [&] {
    return transport::port_of(
        ports.emplace_back(transport::listen_at(transport::resolve({"127.0.0.1"}))));
  };
  launch::Plan plan{.id = "test"};
  for (std::size_t index = 0; index < count; ++index) {
    plan.hosts.push_back(
        {.address = "127.0.0.1",
         .folder = folder_ / "",
         .etcd = launch::EtcdMember{fmt::format("e{}", index), free_port(), free_port()}});
  }
  join_ = make_join_folder(folder_ / "join", plan.etcd_urls());
  ports.clear();

  for (std::size_t index = 0; index < count; ++index) {
    // Of a flag that is given twice, the last counts.
    Strings command = launch::etcd_program(plan, plan.hosts[index]).arguments;
    command.insert(command.end(), {"--data-dir=" + folder_ / plan.hosts[index].etcd->name,
                                   "--heartbeat-interval=30", "--election-timeout=300"});
    command.insert(command.end(), more_flags.begin(), more_flags.end());
    members_.push_back({command});
    start(index);
  }
  for (const std::string& url : join_.etcd) wait_until_ready({.path = join_.path, .etcd = {url}});
}

EtcdServers::~EtcdServers() {
  for (std::size_t index = 0; index < members_.size(); ++index) kill(index);
}

void EtcdServers::start(std::size_t member) {
  std::vector<char*> arguments;
  for (std::string& word : members_[member].command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  const std::string log = folder_ / "etcd.log";
  const pid_t process = fork();
  if (process < 0) throw std::runtime_error("cannot start etcd");
  if (process == 0) {
    // It must not outlive a test that crashes.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600), STDERR_FILENO);
    execvp(arguments[0], arguments.data());
    _exit(127);
  }
  members_[member].process = process;
}

void EtcdServers::kill(std::size_t member) {
  const pid_t process = std::exchange(members_[member].process, 0);
  if (process == 0) return;
  ::kill(process, SIGKILL);
  waitpid(process, nullptr, 0);
}

void EtcdServers::freeze(std::size_t member) {
  if (members_[member].process == 0) return;
  ::kill(members_[member].process, SIGSTOP);
  waitpid(members_[member].process, nullptr, WUNTRACED);
}

void EtcdServers::thaw(std::size_t member) {
  if (members_[member].process != 0) ::kill(members_[member].process, SIGCONT);
}

}  // namespace roost::cluster::test
