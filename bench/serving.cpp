// A closed loop of clients for a ranker behind Roost or gRPC, which checks every answer.
//
// Its arguments are a folder, seconds, clients, connections, "sparse", "dense" or "grpc", a graph
// or method, and addresses. The folder has "scores", a float32 for each request, and the requests,
// all of one size: "ids" for Roost, and "messages" for gRPC, whose replies end with the score.
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <fstream>
#include <latch>
#include <sstream>
#include <thread>

#include "bench/measure.hpp"

namespace roost::bench {
namespace {

using Clock = Deadline::clock;

constexpr std::int64_t table_rows = 1'000'000;

std::string contents(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return std::move(text).str();
}

float last_float(std::string_view bytes) {
  float value = NAN;
  if (bytes.size() >= sizeof value) std::memcpy(&value, bytes.end() - sizeof value, sizeof value);
  return value;
}

struct Load {
  explicit Load(const Strings& arguments)
      : seconds(std::stod(arguments.at(1))),
        clients(std::stoul(arguments.at(2))),
        connections(std::stoul(arguments.at(3))),
        kind(arguments.at(4)),
        target(arguments.at(5)),
        addresses(arguments.begin() + 6, arguments.end()),
        scores(contents(arguments[0] + "/scores")),
        requests(contents(arguments[0] + (kind == "grpc" ? "/messages" : "/ids"))) {}

  [[nodiscard]] std::size_t count() const { return scores.size() / sizeof(float); }
  [[nodiscard]] std::string_view part(const std::string& all, std::size_t index) const {
    return std::string_view(all).substr(all.size() / count() * index, all.size() / count());
  }

  Seconds seconds;
  std::size_t clients, connections;
  std::string kind, target;
  Strings addresses;
  std::string scores, requests;
  /// What is answered before that only warms up.
  Deadline start = deadline_after(seconds / 3);
};

/// One client, which has one request under way at a time.
struct Player {
  std::string_view begin() {
    sent = Clock::now();
    return load.part(load.requests, index);
  }

  /// Whether to go on.
  bool end(float score) {
    const Deadline now = Clock::now();
    is_wrong = !(std::abs(score - last_float(load.part(load.scores, index))) < 1e-4F);
    index = (index + load.clients) % load.count();
    if (is_wrong || now > load.start + load.seconds) return false;
    if (now > load.start) latencies.push_back(Seconds(now - sent).count());
    return true;
  }

  const Load& load;
  std::size_t index;
  Deadline sent;
  bool is_wrong = false;
  std::vector<double> latencies;
};

Run to_run(Player& player) {
  const std::string_view bytes = player.begin();
  const auto count = static_cast<std::int64_t>(bytes.size() / sizeof(std::int64_t));
  const Tensor ids = Tensor::view(DType::int64, {count}, bytes.data());
  if (player.load.kind == "dense") return {player.load.target, {{"ids", ids.reshape({1, count})}}};
  const std::vector<std::int64_t> offsets{0, count};
  return {player.load.target, {{"ids", Sparse::from_offsets(ids, offsets, table_rows)}}};
}

float score_of(const Reply& reply) {
  const auto* outputs = std::get_if<Outputs>(&reply);
  return outputs != nullptr ? last_float(bytes_of((*outputs)["score"])) : NAN;
}

void keep_asking(const Client& db, Player& player, std::latch& finished) {
  db.submit(to_run(player), [&](const Reply& reply) {
    player.end(score_of(reply)) ? keep_asking(db, player, finished) : finished.count_down();
  });
}

void load_roost(const Load& load, std::vector<Player>& players) {
  std::latch finished(std::ssize(players));
  std::vector<Client> connections;
  while (connections.size() < load.connections)
    connections.push_back(connect(load.addresses.at(0)));
  if (Player& lone = players[0]; players.size() == 1) {
    while (lone.end(score_of(connections[0].call(to_run(lone))))) continue;
    return;
  }
  for (std::size_t i = 0; i < players.size(); ++i) {
    keep_asking(connections[i % connections.size()], players[i], finished);
  }
  finished.wait();
}

struct GrpcCall {
  GrpcCall(Player& player, grpc::GenericStub& stub) : player(player), stub(stub) {}

  void send(grpc::CompletionQueue& queue) {
    const std::string_view bytes = player.begin();
    const grpc::Slice slice(bytes.data(), bytes.size(), grpc::Slice::STATIC_SLICE);
    reader.reset();
    context.emplace().set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(30));
    context->set_wait_for_ready(true);
    reader = stub.PrepareUnaryCall(&*context, player.load.target, {&slice, 1}, &queue);
    reader->StartCall();
    reader->Finish(&reply, &status, this);
  }

  [[nodiscard]] float score() const {
    grpc::Slice slice;
    require(status.ok(), status.error_message().c_str());
    if (!reply.DumpToSingleSlice(&slice).ok()) return NAN;
    return last_float({reinterpret_cast<const char*>(slice.begin()), slice.size()});
  }

  Player& player;
  grpc::GenericStub& stub;
  std::optional<grpc::ClientContext> context;
  std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader;
  grpc::ByteBuffer reply;
  grpc::Status status;
};

/// One thread serves all clients, and their messages are ready-made.
void load_grpc(const Load& load, std::vector<Player>& players) {
  grpc::ChannelArguments settings;
  settings.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  settings.SetInt(GRPC_ARG_MINIMAL_STACK, 1);
  std::deque<grpc::GenericStub> stubs;
  while (stubs.size() < std::max(load.connections, load.addresses.size())) {
    stubs.emplace_back(
        grpc::CreateCustomChannel(load.addresses[stubs.size() % load.addresses.size()],
                                  grpc::InsecureChannelCredentials(), settings));
  }
  grpc::CompletionQueue queue;
  std::deque<GrpcCall> calls;
  for (Player& player : players) {
    calls.emplace_back(player, stubs[calls.size() % stubs.size()]).send(queue);
  }
  void* tag = nullptr;
  bool is_done = false;
  for (std::size_t left = players.size(); left > 0 && queue.Next(&tag, &is_done);) {
    auto& call = *static_cast<GrpcCall*>(tag);
    call.player.end(call.score()) ? call.send(queue) : void(--left);
  }
}

Figures measure(const Strings& arguments) {
  const Load load(arguments);
  std::vector<Player> players;
  while (players.size() < load.clients) players.push_back({load, players.size()});
  (load.kind == "grpc" ? load_grpc : load_roost)(load, players);
  Timings timings;
  double answers = 0;
  for (const Player& player : players) {
    require(!player.is_wrong, "a request failed, or its score is wrong");
    for (const double seconds : player.latencies) timings.add(seconds);
    answers += static_cast<double>(player.latencies.size());
  }
  return {{"rate", answers / load.seconds.count()},
          {"median", timings.median()},
          {"p99", timings.quantile(0.99)}};
}

}  // namespace
}  // namespace roost::bench

int main(int argc, char** argv) {
  return roost::bench::report(argc, argv, roost::bench::measure);
}
