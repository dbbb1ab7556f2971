// A queue of replies behind an eventfd.
#include "python/mailbox.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "core/fail.hpp"

namespace roost::python {
namespace {

/// Converted by the coroutine that awaits it, so that an error is raised there.
struct Answer {
  Reply reply;
};

nb::list collect(const MailboxHandle& self) {
  nb::list answers;
  for (auto& [ticket, reply] : self.mailbox->collect()) {
    answers.append(nb::make_tuple(ticket, Answer{std::move(reply)}));
  }
  return answers;
}

}  // namespace

Mailbox::Mailbox() : descriptor_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (descriptor_ < 0) {
    fail(ErrorKind::exhausted, "cannot open an eventfd for the loop: {}", std::strerror(errno));
  }
}

Mailbox::~Mailbox() {
  close(descriptor_);
}

void Mailbox::post(Letter letter) {
  std::unique_lock lock(mutex_);
  letters_.push_back(std::move(letter));
  if (letters_.size() > 1) return;
  lock.unlock();
  eventfd_write(descriptor_, 1);
}

std::vector<Mailbox::Letter> Mailbox::collect() {
  eventfd_t count = 0;
  eventfd_read(descriptor_, &count);
  const std::lock_guard lock(mutex_);
  return std::exchange(letters_, {});
}

void bind_mailbox(nb::module_& scope) {
  nb::class_<Answer>(scope, "Answer").def("value", [](Answer& self) {
    return to_python(std::exchange(self.reply, {}));
  });
  nb::class_<MailboxHandle>(scope, "Mailbox")
      .def(nb::init<>())
      .def("fileno", [](const MailboxHandle& self) { return self.mailbox->descriptor(); })
      .def("collect", collect);
}

}  // namespace roost::python
