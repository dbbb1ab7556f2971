// Times calls over a Unix socket beside a bare Cap'n Proto echo, each served by another process,
// and prints the medians as one JSON object.
#include <capnp/rpc-twoparty.h>
#include <echo.capnp.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <numeric>
#include <random>
#include <stdexcept>
#include <thread>
#include <vector>

#include "protocol/server.hpp"
#include "roost/roost.hpp"

namespace {

using roost::Tensor;

constexpr std::int64_t small_floats = 16;
constexpr std::int64_t large_floats = 8 << 20;
constexpr std::int64_t rows = 30'000;
constexpr std::int64_t dim = 512;

void require(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

class Timings {
 public:
  /// Times `count` calls, after a tenth as many that warm up.
  template <class Work>
  void add(int count, Work work) {
    for (int i = -count / 10 - 1; i < count; ++i) {
      const auto start = std::chrono::steady_clock::now();
      work();
      const std::chrono::duration<double, std::micro> took =
          std::chrono::steady_clock::now() - start;
      if (i >= 0) samples_us_.push_back(took.count());
    }
  }

  double median_us() {
    std::ranges::sort(samples_us_);
    return samples_us_[samples_us_.size() / 2];
  }

 private:
  std::vector<double> samples_us_;
};

// A child process that serves until this object, or this process, ends.
class Child {
 public:
  /// `serve` writes a byte to the descriptor that it is given when it is ready, and returns when
  /// that is closed.
  template <class Serve>
  explicit Child(Serve serve) {
    std::array<int, 2> ends{};
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0, "cannot make a socket pair");
    process_ = fork();
    require(process_ >= 0, "cannot fork");
    const bool is_child = process_ == 0;
    close(ends[is_child ? 0 : 1]);
    if (is_child) {
      std::thread(serve, ends[1]).join();  // An exception there ends the child alone.
      _exit(0);
    }
    lifeline_ = ends[0];
    char ready = 0;
    require(read(lifeline_, &ready, 1) == 1, "a server did not start");
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  ~Child() {
    shutdown(lifeline_, SHUT_RDWR);
    waitpid(process_, nullptr, 0);
  }

 private:
  pid_t process_ = 0;
  int lifeline_ = -1;
};

class EchoServer final : public Echo::Server {
 protected:
  kj::Promise<void> echo(EchoContext context) override {
    context.getResults().setData(context.getParams().getData());
    return kj::READY_NOW;
  }
};

void serve_echo(const std::string& address, int lifeline) {
  auto io = kj::setupAsyncIo();
  auto listener =
      io.provider->getNetwork().parseAddress(address.c_str()).wait(io.waitScope)->listen();
  capnp::TwoPartyServer server(kj::heap<EchoServer>());
  auto serving = server.listen(*listener).eagerlyEvaluate(nullptr);
  auto parent = io.lowLevelProvider->wrapSocketFd(lifeline);
  parent->write("!", 1).wait(io.waitScope);
  parent->readAllBytes().wait(io.waitScope);
}

void serve_roost(const std::string& path, int lifeline) {
  const roost::RpcServer server(roost::open(":memory:"), {path});
  char byte = '!';
  require(write(lifeline, &byte, 1) == 1 && read(lifeline, &byte, 1) == 0, "lost the parent");
}

void time_echo(const std::string& address, int count, Timings& timings) {
  auto io = kj::setupAsyncIo();
  auto resolved = io.provider->getNetwork().parseAddress(address.c_str()).wait(io.waitScope);
  auto stream = resolved->connect().wait(io.waitScope);
  capnp::TwoPartyClient client(*stream);
  auto echo = client.bootstrap().castAs<Echo>();
  timings.add(count, [&] {
    auto request = echo.echoRequest();
    const auto size = request.initData(small_floats * sizeof(float)).size();
    require(request.send().wait(io.waitScope).getData().size() == size, "the echo is wrong");
  });
}

Tensor gaussian(const roost::Shape& shape) {
  std::mt19937 random(shape.front());
  std::normal_distribution<float> normal;
  Tensor tensor(roost::DType::float32, shape);
  std::ranges::generate(tensor.values<float>(), [&] { return normal(random); });
  return tensor;
}

roost::Table gallery(const roost::Client& db, const Tensor& vectors) {
  std::vector<std::int64_t> ids(rows);
  std::iota(ids.begin(), ids.end(), 0);
  roost::Table table = db.create_table("gallery", {.dim = dim});
  table.upsert(ids, vectors);
  return table;
}

void measure(const std::string& folder) {
  const std::string echo_address = "unix:" + folder + "/echo";
  const Child echo_server([&](int lifeline) { serve_echo(echo_address, lifeline); });
  const Child roost_server([&](int lifeline) { serve_roost(folder + "/roost", lifeline); });
  const roost::Client remote = roost::connect("unix:" + folder + "/roost");

  const Tensor small = gaussian({small_floats});
  const Tensor large = gaussian({large_floats});
  for (const auto& [name, tensor] : {std::pair("small", small), std::pair("large", large)}) {
    remote.put(name, tensor);
    const Tensor back = remote.get(name);
    require(std::ranges::equal(back.values<float>(), tensor.values<float>()), "a get is wrong");
  }
  const Tensor vectors = gaussian({rows, dim});
  const Tensor queries = gaussian({10, dim});
  const roost::Table far = gallery(remote, vectors);
  const roost::Table near = gallery(roost::open(":memory:"), vectors);
  require(std::ranges::equal(far.search(queries).ids(9), near.search(queries).ids(9)),
          "a search is wrong");

  Timings get, peer, search, embedded_search, put_large, get_large;
  for (int round = 0; round < 10; ++round) {
    get.add(1000, [&] { return remote.get("small"); });
    time_echo(echo_address, 1000, peer);
    search.add(20, [&] { return far.search(queries); });
    embedded_search.add(20, [&] { return near.search(queries); });
    put_large.add(2, [&] { return remote.put("large", large); });
    get_large.add(2, [&] { return remote.get("large"); });
  }
  fmt::print(
      "{{\"roost_us\": {:.1f}, \"peer_us\": {:.1f}, \"search_us\": {:.1f}, "
      "\"embedded_search_us\": {:.1f}, \"put_32mb_us\": {:.0f}, \"get_32mb_us\": {:.0f}}}\n",
      get.median_us(), peer.median_us(), search.median_us(), embedded_search.median_us(),
      put_large.median_us(), get_large.median_us());
}

}  // namespace

int main() try {
  std::string folder = std::filesystem::temp_directory_path() / "roost-wire-XXXXXX";
  require(mkdtemp(folder.data()) != nullptr, "cannot make a folder for the sockets");
  KJ_DEFER(std::filesystem::remove_all(folder));
  measure(folder);
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  std::fputc('\n', stderr);
  return 1;
}
