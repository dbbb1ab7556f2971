// Gives up the GIL around work that may wait, and hears of Ctrl-C meanwhile.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

namespace roost::python {

/// Unlike `nanobind::gil_scoped_release`, this survives the interpreter's exit.
class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (const abi::__forced_unwind&) {
      // This is a daemon thread, and to unwind it would abort the process.
      while (true) pause();
    }
  }

  /// Runs the handlers of signals that have arrived, and says whether one has raised an exception,
  /// which stays set. For the main thread only.
  bool handler_raised() {
    PyEval_RestoreThread(state_);
    const bool raised = PyErr_Occurred() != nullptr || PyErr_CheckSignals() < 0;
    state_ = PyEval_SaveThread();
    return raised;
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

template <class Work>
auto without_gil(Work work) {
  const WithoutGil unlocked;
  return work();
}

}  // namespace roost::python
