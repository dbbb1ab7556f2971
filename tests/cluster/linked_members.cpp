// Real members which offer and fetch tensors when a test says so.
#include "tests/cluster/linked_members.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <boost/test/unit_test.hpp>
#include <csignal>
#include <cstring>
#include <random>
#include <sstream>

#include "actors/engine.hpp"
#include "cluster/caf_network.hpp"
#include "cluster/etcd_gateway.hpp"
#include "cluster/links/shelf.hpp"
#include "cluster/member.hpp"
#include "device/open_devices.hpp"

namespace roost::cluster::test {
namespace {

constexpr const char* child_variable = "ROOST_TEST_LINKED_MEMBER";

struct Produce {
  static constexpr const char* tag = "produce";
  using Result = Offer;
  std::uint64_t claim = 0;
  std::uint64_t seed = 0;
  DType dtype = DType::uint8;
  Shape shape;
  Where where = Where::host;
};

struct Consume {
  static constexpr const char* tag = "consume";
  using Result = bool;
  Offer offer;
  std::uint64_t seed = 0;
  Where where = Where::host;
  Duration::rep time = 0;
};

struct Count {
  static constexpr const char* tag = "count";
  using Result = NodeStats;
};

Tensor pattern(std::uint64_t seed, DType dtype, const Shape& shape) {
  Tensor tensor(dtype, shape);
  std::byte* const bytes = tensor.data();
  for (std::size_t at = 0, size = tensor.bytes(); at < size; at += sizeof seed) {
    seed = seed * 6364136223846793005 + 1442695040888963407;
    std::memcpy(bytes + at, &seed, size - at < sizeof seed ? size - at : sizeof seed);
  }
  return tensor;
}

/// The tests share it, each with a cluster of its own.
const JoinFolder& shared_etcd() {
  static const EtcdServers servers;
  return servers.join();
}

Settings settings_for(Way way, const std::string& cluster, const std::string& name,
                      FakeFabric& fabric) {
  Settings settings{.cluster = cluster, .name = name, .host = "here", .repair_after = 1h};
  const Binding binding = way == Way::fake_nccl ? Binding::loopback : Binding::anywhere;
  const bool is_real = way == Way::nccl_of_processes || way == Way::nccl_in_one_process;
  settings.gpus = is_real ? cuda_gpus() : fabric.gpus_at({"here", name, "", binding});
  settings.gpus->times = patient_times;
  return settings;
}

pid_t start_child(const std::string& name, const std::string& orders) {
  Strings variables{fmt::format("{}={}", child_variable, orders), "NCCL_HOSTID=" + name,
                    "NCCL_SOCKET_IFNAME=lo", "NCCL_RAS_ENABLE=0"};
  std::vector<char*> environment;
  for (std::string& variable : variables) environment.push_back(variable.data());
  for (char** entry = environ; *entry != nullptr; ++entry) environment.push_back(*entry);
  environment.push_back(nullptr);
  const pid_t process = fork();
  if (process < 0) throw std::runtime_error("cannot start a member");
  if (process == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execle("/proc/self/exe", "linked-member", "--log_level=nothing", "--run_test=linked_member",
           nullptr, environment.data());
    _exit(127);
  }
  return process;
}

}  // namespace

class LinkedMembers::Node {
 public:
  Node(const JoinFolder& join, Settings settings, int gpu)
      : gpu_(gpu),
        gpus_(settings.gpus),
        engine_(start_engine(open_devices({"cpu:0"}, 1 << 20), 1 << 20, nullptr)),
        etcd_(open_etcd(loop_, join)),
        network_(open_network(loop_, join, "127.0.0.1")),
        member_(loop_, *etcd_, *network_, *engine_, std::move(settings)) {
    start_on(loop_, [this] {
      FakeFabric::mark_loop();
      Peers& peers = parts().peers;
      peers.serve<Produce>(std::bind_front(&Node::produce, this));
      peers.serve<Consume>(std::bind_front(&Node::consume, this));
      peers.serve<Count>([this](Count, const Caller&) { return ready(parts().counts); });
      return member_.start();
    }).get();
  }
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  ~Node() {
    start_on(loop_, [this] { return member_.close(); }).wait();
    engine_->close();
    loop_.stop();
  }

  Parts& parts() { return member_.parts(); }

 private:
  [[nodiscard]] std::optional<int> gpu_at(Where where) const {
    if (where == Where::host) return std::nullopt;
    return where == Where::gpu ? gpu_ : where == Where::second_gpu ? gpu_ + 1 : 1000;
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own them
  Later<Offer> produce(Produce asked, Caller caller) {
    const auto made = off_loop<AnyTensor>(loop_, [&]() -> AnyTensor {
      const Tensor tensor = pattern(asked.seed, asked.dtype, asked.shape);
      if (const auto gpu = gpu_at(asked.where)) return gpus_->to_gpu(tensor, *gpu);
      return tensor;
    });
    AnyTensor tensor = co_await made;
    co_return parts().links.offer(caller, asked.claim, std::move(tensor));
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own it
  Later<bool> consume(Consume asked, const Caller& /*caller*/) {
    const std::optional<int> gpu = gpu_at(asked.where);
    const auto fetched = parts().links.fetch(asked.offer, gpu, parts().after(Duration(asked.time)));
    const AnyTensor tensor = co_await fetched;
    const auto compared = off_loop<bool>(loop_, [&] {
      const auto* on_gpu = std::get_if<GpuTensor>(&tensor);
      if (on_gpu != nullptr ? gpu != on_gpu->gpu : gpu.has_value()) return false;
      const Tensor got = on_gpu != nullptr ? gpus_->to_host(*on_gpu) : std::get<Tensor>(tensor);
      const Tensor wanted = pattern(asked.seed, asked.offer.dtype, asked.offer.shape);
      return got.dtype() == wanted.dtype() && got.shape() == wanted.shape() &&
             (got.bytes() == 0 || std::memcmp(got.data(), wanted.data(), got.bytes()) == 0);
    });
    co_return co_await compared;
  }

  int gpu_;
  std::shared_ptr<Gpus> gpus_;
  std::shared_ptr<LocalNode> engine_;
  ThreadLoop loop_;
  std::unique_ptr<Etcd> etcd_;
  std::unique_ptr<Network> network_;
  Member member_;
};

template <class Message>
auto LinkedMembers::ask(const std::string& node, Message message) {
  Parts& parts = director_->parts();
  return start_on(parts.loop, [&] { return parts.peers.call(node, message, parts.after(60s)); });
}

LinkedMembers::LinkedMembers(Way way, const std::function<void(Settings&, FakeFabric&)>& adjust)
    : way_(way), adjust_(adjust), cluster_(fmt::format("links-{:x}", std::random_device()())) {
  if (way == Way::nccl_in_one_process) setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  director_ = std::make_unique<Node>(
      shared_etcd(), settings_for(Way::connection, cluster_, "director", fabric), 0);
  for (const char* node : {"a", "b", "c"}) start(node);
  run_on(director_->parts().loop, [this] { claim_.emplace(director_->parts()); });
}

LinkedMembers::~LinkedMembers() {
  run_on(director_->parts().loop, [this] { claim_.reset(); });
  BOOST_CHECK(fabric.wait_until([](const auto& state) { return state.buffers == 0; }));
  // A member that closes may free what it still has on its loop.
  if (!has_stopped_one_) BOOST_CHECK_EQUAL(fabric.state().frees_on_loop, 0);
  for (const char* node : {"a", "b", "c"}) stop(node);
  BOOST_CHECK_EQUAL(fabric.state().ranks, 0);
  for (const std::string& misuse : fabric.state().misuses) BOOST_ERROR(misuse);
}

void LinkedMembers::start(const std::string& node) {
  if (way_ == Way::connection_of_processes || way_ == Way::nccl_of_processes) {
    processes_[node] = start_child(node, fmt::format("{} {} {} {}", static_cast<int>(way_),
                                                     cluster_, node, shared_etcd().path.string()));
  } else {
    Settings settings = settings_for(way_, cluster_, node, fabric);
    if (adjust_) adjust_(settings, fabric);
    const int gpu = way_ == Way::nccl_in_one_process && node == "b" ? 1 : 0;
    nodes_[node] = std::make_unique<Node>(shared_etcd(), std::move(settings), gpu);
  }
  const Deadline deadline = in_time();
  while (const Failure failure = attempt([&] { counts(node); })) {
    if (Deadline::clock::now() > deadline) throw Error(*failure);
    std::this_thread::sleep_for(10ms);
  }
}

void LinkedMembers::serve_if_child() {
  const char* given = std::getenv(child_variable);
  if (given == nullptr) return;
  std::istringstream orders(given);
  int way = 0;
  std::string cluster;
  std::string name;
  std::string folder;
  std::getline(orders >> way >> cluster >> name >> std::ws, folder);
  FakeFabric fabric;
  const Node node(read_join_folder(folder),
                  settings_for(static_cast<Way>(way), cluster, name, fabric), 0);
  while (true) pause();
}

void LinkedMembers::stop(const std::string& node) {
  has_stopped_one_ = true;
  nodes_.erase(node);
  if (const auto process = processes_.extract(node)) {
    kill(process.mapped(), SIGKILL);
    waitpid(process.mapped(), nullptr, 0);
  }
}

Offer LinkedMembers::offer(const std::string& node, Where where, Shape shape, DType dtype) {
  const std::uint64_t claim =
      run_on(director_->parts().loop, [&] { return claim_->show_to(node); });
  const std::uint64_t seed = seeds_.size();
  Offer offer = ask(node, Produce{claim, seed, dtype, std::move(shape), where}).get();
  seeds_[{offer.incarnation, offer.number}] = seed;
  return offer;
}

std::future<bool> LinkedMembers::start_fetch(const std::string& node, const Offer& offer,
                                             Where where, Duration time) {
  return ask(node,
             Consume{offer, seeds_.at({offer.incarnation, offer.number}), where, time.count()});
}

NodeStats LinkedMembers::counts(const std::string& node) {
  return ask(node, Count{}).get();
}

void LinkedMembers::end_claim() {
  run_on(director_->parts().loop, [this] { claim_.emplace(director_->parts()); });
  // Small calls to one node leave in order.
  for (const char* node : {"a", "b", "c"}) counts(node);
}

}  // namespace roost::cluster::test
