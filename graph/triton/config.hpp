// Reads what applies to Roost from the config.pbtxt of a model of Triton's.
#pragma once

#include <set>
#include <string>

#include "roost/graph.hpp"

namespace roost::triton {

struct Config {
  std::string name;  ///< Empty if it gives none.
  std::string model_file;
  GraphSettings settings;
  /// The versions to serve: those listed, or else so many of the highest.
  std::optional<std::set<std::uint64_t>> versions;
  std::size_t latest = 1;
  /// The fields that it sets to no effect.
  std::set<std::string> ignored;
};

/// Empty text gives the defaults. Throws `invalid` with the line, or `unsupported` if the model is
/// not ONNX.
Config parse_config(const std::string& text);

}  // namespace roost::triton
