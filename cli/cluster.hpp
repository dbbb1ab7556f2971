// The commands that start, inspect, change and stop a cluster.
#pragma once

#include "cli/commands.hpp"
#include "cluster/launch/launch.hpp"

namespace roost::cli {

struct UpArgs {
  cluster::launch::UpOptions options;
};

struct StatusArgs {};

struct DownArgs {
  Strings only;
};

struct ManageArgs {
  NodeAction action = NodeAction::drain;
  std::string node;
  bool wait = false;
};

struct AgentArgs {};

void run(const Common& common, const UpArgs& args);
void run(const Common& common, const StatusArgs& args);
void run(const Common& common, const DownArgs& args);
void run(const Common& common, const ManageArgs& args);
void run(const Common& common, const AgentArgs& args);

}  // namespace roost::cli
