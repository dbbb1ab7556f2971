// What the C++ benchmarks share: clocks, data, child processes and the report to Python.
#include "bench/measure.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <numeric>
#include <random>
#include <thread>

namespace roost::bench {
namespace {

bool accepts(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
  const bool connected =
      ::connect(probe, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  close(probe);
  return connected;
}

}  // namespace

void require(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

Tensor gaussian(const Shape& shape) {
  std::mt19937 random(shape.front());
  std::normal_distribution<float> normal;
  Tensor tensor(DType::float32, shape);
  std::ranges::generate(tensor.values<float>(), [&] { return normal(random); });
  return tensor;
}

Tensor consecutive_ids(std::int64_t first, std::int64_t count) {
  std::vector<std::int64_t> ids(count);
  std::iota(ids.begin(), ids.end(), first);
  return ids;
}

std::string_view bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), tensor.bytes()};
}

double Timings::quantile(double share) {
  std::ranges::sort(samples_);
  return samples_.at(static_cast<std::size_t>(static_cast<double>(samples_.size()) * share));
}

Child::Child(const std::string& socket_path, const std::function<void()>& serve)
    : process_(fork()) {
  require(process_ >= 0, "cannot fork");
  if (process_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      serve();
    } catch (const std::exception& error) {
      fmt::print(stderr, "{}\n", error.what());
    }
    _exit(1);
  }
  for (const Deadline deadline = deadline_after(Seconds(30)); !accepts(socket_path);) {
    require(waitpid(process_, nullptr, WNOHANG) == 0, "a server failed to start");
    require(Deadline::clock::now() < deadline, "a server did not start in time");
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

Child::~Child() {
  kill(process_, SIGKILL);
  waitpid(process_, nullptr, 0);
}

int report(int argc, char** argv, Figures (*measure)(const Strings& arguments)) {
  try {
    Strings members;
    for (const auto& [name, value] : measure({argv + 1, argv + argc})) {
      members.push_back(fmt::format(R"("{}": {:.4g})", name, value));
    }
    fmt::print("{{{}}}\n", fmt::join(members, ", "));
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}

}  // namespace roost::bench
