// Writes and reads the "; reads 1, 2" at the end of a step's detail.
#include "core/step_sources.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <sstream>

namespace roost {
namespace {

constexpr std::string_view marker = "; reads ";

}  // namespace

void note_sources(StepInfo& step, const StepNumbers& sources) {
  if (!sources.empty()) step.detail += fmt::format("{}{}", marker, fmt::join(sources, ", "));
}

// A user's name in a detail is in quotes, so it cannot pass for the list.
StepNumbers take_sources(StepInfo& step) {
  const std::size_t start = step.detail.rfind(marker);
  if (start == std::string::npos) return {};
  const std::string list = step.detail.substr(start + marker.size());
  if (list.find_first_not_of("0123456789, ") != std::string::npos) return {};
  step.detail.resize(start);
  StepNumbers sources;
  std::istringstream numbers(list);
  for (std::size_t number = 0; numbers >> number; numbers.ignore()) sources.insert(number);
  return sources;
}

}  // namespace roost
