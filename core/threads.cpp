// Threads that leave a host's signals to the host.
#include "core/threads.hpp"

#include <pthread.h>

#include <csignal>
#include <memory>

namespace roost {

std::thread start_thread(const char* name, std::function<void()> body) {
  // A thread inherits its mask, so it is never without one. Faults must still reach their handlers.
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_BLOCK, &blocked, &before);
  const std::shared_ptr<sigset_t> restored(
      &before, [](const sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); });
  std::thread thread(std::move(body));
  pthread_setname_np(thread.native_handle(), name);
  return thread;
}

}  // namespace roost
