// What tests of a cluster's real parts share: a loop to call from outside, keys, and etcd.
#pragma once

#include <sys/types.h>

#include <future>

#include "cluster/join_folder.hpp"
#include "cluster/thread_loop.hpp"
#include "core/later.hpp"
#include "tests/support/folder.hpp"

namespace roost::cluster::test {

/// Far enough away for a loaded machine.
inline Deadline in_time() {
  return Deadline::clock::now() + std::chrono::seconds(30);
}

template <class Work>
auto run_on(Loop& loop, Work work) {
  const auto task = std::make_shared<std::packaged_task<decltype(work())()>>(std::move(work));
  loop.post([task] { (*task)(); });
  return task->get_future().get();
}

template <class T>
Flow forward(Later<T> step, std::promise<T> result) {
  try {
    result.set_value(co_await step);
  } catch (...) {
    result.set_exception(std::current_exception());
  }
}

/// Returns once `begin` has run on the loop and given a `Later`.
template <class Begin>
auto start_on(Loop& loop, Begin begin) {
  return run_on(loop, [&] {
    std::promise<decltype(begin().await_resume())> result;
    auto future = result.get_future();
    forward(begin(), std::move(result));
    return future;
  });
}

/// A join folder with an authority of its own, for 127.0.0.1 and localhost.
JoinFolder make_join_folder(const std::string& path, Strings etcd = {"https://127.0.0.1:1"});

/// Real members of etcd on loopback, which demand certificates. They answer once it is made.
class EtcdServers {
 public:
  explicit EtcdServers(std::size_t count = 1, const Strings& more_flags = {});
  EtcdServers(const EtcdServers&) = delete;
  EtcdServers& operator=(const EtcdServers&) = delete;
  ~EtcdServers();

  [[nodiscard]] const JoinFolder& join() const { return join_; }
  void kill(std::size_t member);
  /// Returns once it has stopped.
  void freeze(std::size_t member);
  void thaw(std::size_t member);
  /// After `kill`, with its data and at its address.
  void start(std::size_t member);

 private:
  struct Member {
    Strings command;
    pid_t process = 0;
  };

  roost::test::Folder folder_;
  JoinFolder join_;
  std::vector<Member> members_;
};

}  // namespace roost::cluster::test
