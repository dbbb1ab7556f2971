// Draws on the terminal's alternate screen, and reads keys one at a time.
#include "cli/screen.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <sstream>

#include "core/fail.hpp"

namespace roost::cli {
namespace {

// The alternate screen, no cursor, and no wrapping of long lines; and the reverse.
constexpr std::string_view entering = "\033[?1049h\033[?25l\033[?7l";
constexpr std::string_view leaving = "\033[?7h\033[?25h\033[?1049l";

void send(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

}  // namespace

Screen::Screen() {
  sigset_t held;
  sigemptyset(&held);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH}) {
    sigaddset(&held, number);
  }
  signals_ = signalfd(-1, &held, SFD_CLOEXEC);
  if (signals_ < 0) fail(ErrorKind::exhausted, "there is no descriptor left for signals");
  pthread_sigmask(SIG_BLOCK, &held, &signals_before_);
  enter();
}

Screen::~Screen() {
  leave();
  close(signals_);
  pthread_sigmask(SIG_SETMASK, &signals_before_, nullptr);
}

void Screen::enter() {
  if (termios modes{}; tcgetattr(STDIN_FILENO, &modes) == 0) {
    modes_before_ = modes;
    modes.c_lflag &= ~(ICANON | ECHO);
    modes.c_cc[VMIN] = 1;
    tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  }
  send(entering);
}

void Screen::leave() {
  send(leaving);
  if (modes_before_) tcsetattr(STDIN_FILENO, TCSANOW, &*modes_before_);
}

void Screen::show(std::string text) {
  text_ = std::move(text);
  draw();
}

void Screen::draw() const {
  winsize size{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  const int rows = size.ws_row > 0 ? size.ws_row : 24;
  std::string frame = "\033[H";
  std::istringstream lines(text_);
  std::string line;
  for (int row = 0; row < rows && std::getline(lines, line); ++row) {
    frame += (row > 0 ? "\n\033[2K" : "\033[2K") + line;
  }
  send(frame + "\033[J");
}

void Screen::take_signal() {
  signalfd_siginfo signal{};
  if (read(signals_, &signal, sizeof signal) != sizeof signal) return;
  if (signal.ssi_signo == SIGTSTP) {
    leave();
    std::raise(SIGSTOP);
    enter();
  } else if (signal.ssi_signo != SIGWINCH) {
    is_wanted_ = false;
  }
  draw();
}

bool Screen::wait(Deadline until) {
  while (is_wanted_) {
    std::array<pollfd, 2> sources{
        {{signals_, POLLIN}, {modes_before_ ? STDIN_FILENO : -1, POLLIN}}};
    const Deadline now = Deadline::clock::now();
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(std::max(until, now) - now);
    if (poll(sources.data(), sources.size(), static_cast<int>(left.count())) == 0) break;
    if (sources[0].revents != 0) take_signal();
    if (char key = 0; sources[1].revents != 0 && (read(STDIN_FILENO, &key, 1) != 1 || key == 'q')) {
      is_wanted_ = false;
    }
  }
  return is_wanted_;
}

}  // namespace roost::cli
