// The JSON that describes the server and its models.
#pragma once

#include "protocol/http/models.hpp"

namespace roost::protocol::http {

std::string server_metadata();
std::string model_metadata(const Model& model);

/// The part of Triton's ModelConfig that is true of a graph.
std::string model_config(const Model& model);

/// One entry for each version of each of the graphs.
std::string repository_index(const std::vector<GraphStats>& graphs);

}  // namespace roost::protocol::http
