// Coroutines, for work of several steps on one thread.
#pragma once

#include <coroutine>
#include <exception>
#include <memory>
#include <optional>

#include "core/fail.hpp"

namespace roost {

/// Starts at once, and frees itself at its end. It must catch what it throws, and take by value
/// whatever could go while it waits.
struct Flow {
  struct promise_type {  // NOLINT(readability-identifier-naming): the language names it
    static Flow get_return_object() { return {}; }
    static std::suspend_never initial_suspend() noexcept { return {}; }
    static std::suspend_never final_suspend() noexcept { return {}; }
    static void return_void() {}
    static void unhandled_exception() { std::terminate(); }
  };
};

/// A step that has begun. Its result, or what it throws, comes at once or later on the thread of
/// the one flow that awaits it. A coroutine that returns one starts at once too.
///
/// Give it a name before awaiting it, if making it takes braces, a lambda or a conditional: g++ 12
/// destroys such temporaries twice. `./dev lint` looks for them.
template <class T>
class [[nodiscard]] Later {
  struct State {
    std::optional<T> value;
    std::exception_ptr thrown;
    std::coroutine_handle<> flow;
  };

 public:
  class promise_type {  // NOLINT(readability-identifier-naming): the language names it
   public:
    Later get_return_object() { return Later(state_); }
    static std::suspend_never initial_suspend() noexcept { return {}; }
    /// Only now have its variables gone, which may refer to those of the flow that awaits it.
    std::suspend_never final_suspend() noexcept {
      if (state_->flow) state_->flow.resume();
      return {};
    }
    void return_value(T value) { state_->value.emplace(std::move(value)); }
    void unhandled_exception() { state_->thrown = std::current_exception(); }

   private:
    std::shared_ptr<State> state_ = std::make_shared<State>();
  };

  Later() : Later(std::make_shared<State>()) {}

  void set(T value) const {
    state_->value = std::move(value);
    if (state_->flow) state_->flow.resume();
  }

  template <class Thrown>
  void fail(Thrown error) const {
    state_->thrown = std::make_exception_ptr(std::move(error));
    if (state_->flow) state_->flow.resume();
  }

  [[nodiscard]] bool await_ready() const { return state_->value.has_value() || state_->thrown; }
  void await_suspend(std::coroutine_handle<> flow) const { state_->flow = flow; }
  T await_resume() const {
    if (state_->thrown) std::rethrow_exception(state_->thrown);
    return std::move(*state_->value);
  }

 private:
  explicit Later(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

/// A step that has already ended.
template <class T>
Later<T> ready(T value) {
  Later<T> step;
  step.set(std::move(value));
  return step;
}

using Failure = std::optional<Error>;

/// What `work` throws.
template <class Work>
Failure attempt(const Work& work) {
  try {
    work();
    return std::nullopt;
  } catch (...) {
    return current_error();
  }
}

}  // namespace roost
