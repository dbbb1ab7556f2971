// Reports events to whoever hosts a node. Without a sink nothing is written anywhere.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>

namespace roost {

enum class LogLevel : std::uint8_t { info, warn, error };

/// One fact about an event. Text may be a user's: a sink escapes it.
struct LogField {
  LogField(std::string_view key, std::string_view text) : key(key), value(std::string(text)) {}
  template <class T>
  requires std::is_arithmetic_v<T> LogField(std::string_view key, T number) : key(key) {
    using Number = std::conditional_t<std::is_integral_v<T>, std::int64_t, double>;
    value = static_cast<std::conditional_t<std::is_same_v<T, bool>, bool, Number>>(number);
  }

  std::string_view key;
  std::variant<std::string, std::int64_t, double, bool> value;
};

/// Copies share a sink, and any thread may use one.
///
///     log.warn("member_lost", {{"node", name}, {"pieces", 3}});
///
/// An event's name is a constant in snake case, since a sink limits the rate of each name. No field
/// may hold a secret, or be called "time", "level" or "event".
class Log {
 public:
  using Fields = std::initializer_list<LogField>;
  /// Called on the thread that reports, so it must not wait. What it throws is dropped.
  using Sink = std::function<void(LogLevel, std::string_view event, std::span<const LogField>)>;

  Log() = default;
  explicit Log(Sink sink);

  void info(std::string_view event, Fields fields = {}) const;
  void warn(std::string_view event, Fields fields = {}) const;
  void error(std::string_view event, Fields fields = {}) const;

 private:
  void write(LogLevel level, std::string_view event, Fields fields) const;

  std::shared_ptr<const Sink> sink_;
};

}  // namespace roost
