// What the C++ benchmarks share: clocks, data, child processes and the report to Python.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "roost/roost.hpp"

namespace roost::bench {

void require(bool holds, const char* what);

Tensor gaussian(const Shape& shape);

Tensor consecutive_ids(std::int64_t first, std::int64_t count);

std::string_view bytes_of(const Tensor& tensor);

template <class Work>
double seconds_of(Work&& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return Seconds(std::chrono::steady_clock::now() - start).count();
}

class Timings {
 public:
  void add(double seconds) { samples_.push_back(seconds); }

  /// Times `count` calls, after a tenth as many that warm up.
  template <class Work>
  void add(int count, Work work) {
    for (int i = 0; i <= count / 10; ++i) work();
    for (int i = 0; i < count; ++i) add(seconds_of(work));
  }

  double quantile(double share);
  double median() { return quantile(0.5); }

 private:
  std::vector<double> samples_;
};

/// A server's process, which is killed when this object or this process ends. Make it before any
/// thread starts.
class Child {
 public:
  /// Returns once something accepts connections at `socket_path`.
  Child(const std::string& socket_path, const std::function<void()>& serve);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

 private:
  pid_t process_;
};

using Figures = std::map<std::string, double>;

/// A program's `main`: prints the figures as one JSON object, or the reason why there are none.
int report(int argc, char** argv, Figures (*measure)(const Strings& arguments));

}  // namespace roost::bench
