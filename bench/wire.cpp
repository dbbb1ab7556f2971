// Times calls over a Unix socket beside a bare Cap'n Proto echo and beside Redis, each served by
// another process. Its arguments are an empty folder and a device.
#include <capnp/rpc-twoparty.h>
#include <echo.capnp.h>
#include <unistd.h>

#include <algorithm>

#include "bench/measure.hpp"
#include "bench/redis.hpp"
#include "protocol/server.hpp"

namespace roost::bench {
namespace {

constexpr std::int64_t small_floats = 16;
constexpr std::int64_t large_floats = 8 << 20;
constexpr std::int64_t rows = 30'000;
constexpr std::int64_t dim = 512;

class EchoServer final : public Echo::Server {
 protected:
  kj::Promise<void> echo(EchoContext context) override {
    context.getResults().setData(context.getParams().getData());
    return kj::READY_NOW;
  }
};

void serve_echo(const std::string& address) {
  auto io = kj::setupAsyncIo();
  auto listener =
      io.provider->getNetwork().parseAddress(address.c_str()).wait(io.waitScope)->listen();
  capnp::TwoPartyServer server(kj::heap<EchoServer>());
  server.listen(*listener).wait(io.waitScope);
}

void serve_roost(const std::string& path, const OpenOptions& options) {
  const RpcServer server(open(":memory:", options), {.socket = path});
  pause();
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

Table gallery(const Client& db, const Tensor& vectors) {
  Table table = db.create_table("gallery", {.dim = dim});
  table.upsert(consecutive_ids(0, rows), vectors);
  return table;
}

Figures measure(const Strings& arguments) {
  const std::string& folder = arguments.at(0);
  const OpenOptions options{.devices = {arguments.at(1)}};
  const std::string echo_path = folder + "/echo.sock";
  const std::string roost_path = folder + "/roost.sock";
  const Child echo_server(echo_path, [&] { serve_echo("unix:" + echo_path); });
  const Child roost_server(roost_path, [&] { serve_roost(roost_path, options); });
  const Child redis_server = start_redis(folder, false);
  const Client remote = connect("unix:" + roost_path).with_timeout(Seconds(30));
  Redis redis(folder);

  const Tensor small = gaussian({small_floats});
  const Tensor large = gaussian({large_floats});
  for (const auto& [name, tensor] : {std::pair("small", small), std::pair("large", large)}) {
    remote.put(name, tensor, {.durable = false});
    require(bytes_of(remote.get(name)) == bytes_of(tensor), "a get is wrong");
  }
  redis.set("large", bytes_of(large));
  require(redis.get("large").value == bytes_of(large), "a get from Redis is wrong");
  const Tensor vectors = gaussian({rows, dim});
  const Tensor queries = gaussian({10, dim});
  const Table far = gallery(remote, vectors);
  const Table near = gallery(open(":memory:", options), vectors);
  require(std::ranges::equal(far.search(queries).ids(9), near.search(queries).ids(9)),
          "a search is wrong");

  // A reply may be mapped and not yet paged in, which is part of getting it.
  const auto touch = [&](std::string_view reply) {
    const std::string_view expected = bytes_of(large);
    for (std::size_t i = 0; i < expected.size(); i += 4096) {
      require(reply.at(i) == expected[i], "a large reply is wrong");
    }
  };
  const Tensor borrowed = Tensor::view(large.dtype(), large.shape(), large.data());
  std::map<std::string, Timings> timings;
  for (int round = 0; round < 10; ++round) {
    timings["get"].add(1000, [&] { return remote.get("small"); });
    time_echo("unix:" + echo_path, 1000, timings["echo"]);
    timings["search"].add(20, [&] { return far.search(queries); });
    timings["embedded_search"].add(20, [&] { return near.search(queries); });
    timings["large_put"].add(2, [&] { remote.put("large", borrowed, {.durable = false}); });
    timings["redis_put"].add(2, [&] { redis.set("large", bytes_of(large)); });
    timings["large_get"].add(2, [&] { touch(bytes_of(remote.get("large"))); });
    timings["redis_get"].add(2, [&] { touch(redis.get("large").value); });
  }
  Figures medians;
  for (auto& [name, each] : timings) medians[name] = each.median();
  return medians;
}

}  // namespace
}  // namespace roost::bench

int main(int argc, char** argv) {
  return roost::bench::report(argc, argv, roost::bench::measure);
}
