// The settings of a process that a library could disturb.
#pragma once

#include <map>
#include <string>
#include <vector>

/// Each setting as text, by its name. The mask and the CUDA context are the calling thread's.
using ProcessState = std::map<std::string, std::string>;

ProcessState process_state();

/// A line for each setting that is no longer as it was, and for each new thread that takes signals.
std::vector<std::string> disturbances_since(const ProcessState& before);

/// Makes the last GPU current, if there is one.
void choose_gpu();
