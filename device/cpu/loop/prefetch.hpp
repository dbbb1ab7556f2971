// Has a program ask for the next tile's memory while it computes this one.
#pragma once

#include "device/cpu/loop/program.hpp"

namespace roost::cpu {

/// A load or store in one of a program's lists.
struct Access {
  const kernel::Instruction* instruction;
  int list;
  View view;
};

void add_prefetches(const kernel::Loop& loop, const std::vector<Access>& accesses, unsigned threads,
                    Program& program);

}  // namespace roost::cpu
