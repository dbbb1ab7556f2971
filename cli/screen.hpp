// A terminal that a live view takes over, and gives back as it was.
#pragma once

#include <termios.h>

#include <csignal>
#include <optional>
#include <string>

#include "roost/client.hpp"

namespace roost::cli {

/// Signals that would end or suspend the program wait until the terminal is restored.
class Screen {
 public:
  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  /// Lines are cut where the window ends.
  void show(std::string text);

  /// Attends to keys and signals until then. Returns false once the user has asked to leave.
  bool wait(Deadline until);

 private:
  void enter();
  void leave();
  void draw() const;
  void take_signal();

  sigset_t signals_before_{};
  int signals_ = -1;
  /// Nothing if keys do not come from a terminal.
  std::optional<termios> modes_before_;
  std::string text_;
  bool is_wanted_ = true;
};

}  // namespace roost::cli
