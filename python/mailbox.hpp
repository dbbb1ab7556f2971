// Carries replies from a node's threads to an event loop, without the GIL.
#pragma once

#include <mutex>
#include <utility>

#include "python/binding.hpp"

namespace roost::python {

/// The callbacks of pending requests share it, so it may outlive its loop and the interpreter.
class Mailbox {
 public:
  /// A reply, and the ticket that its request was submitted with.
  using Letter = std::pair<std::uint64_t, Reply>;

  Mailbox();
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  ~Mailbox();

  /// Readable while there is something to collect.
  [[nodiscard]] int descriptor() const { return descriptor_; }

  void post(Letter letter);
  std::vector<Letter> collect();

 private:
  int descriptor_;
  std::mutex mutex_;
  std::vector<Letter> letters_;
};

/// Python's share of a mailbox. nanobind's own `shared_ptr` would take the GIL when it goes.
struct MailboxHandle {
  std::shared_ptr<Mailbox> mailbox = std::make_shared<Mailbox>();
};

}  // namespace roost::python
