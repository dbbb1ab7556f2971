// Hands events to a log's sink.
#include "core/log.hpp"

#include <utility>

namespace roost {

Log::Log(Sink sink) {
  if (sink) sink_ = std::make_shared<const Sink>(std::move(sink));
}

void Log::info(std::string_view event, Fields fields) const {
  write(LogLevel::info, event, fields);
}

void Log::warn(std::string_view event, Fields fields) const {
  write(LogLevel::warn, event, fields);
}

void Log::error(std::string_view event, Fields fields) const {
  write(LogLevel::error, event, fields);
}

void Log::write(LogLevel level, std::string_view event, Fields fields) const {
  if (!sink_) return;
  try {
    (*sink_)(level, event, {fields.begin(), fields.size()});
  } catch (const std::exception&) {
    // A log that cannot be written must not fail the work that it describes.
  }
}

}  // namespace roost
