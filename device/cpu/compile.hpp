// Compiles the kernels that need no library, for a number of threads.
#pragma once

#include "device/cpu/compiled.hpp"

namespace roost::cpu {

using kernel::SharedCompiled;

SharedCompiled compile(const kernel::Loop& loop, unsigned threads);
SharedCompiled compile(const kernel::Bags& bags, unsigned threads);
SharedCompiled compile(const kernel::Scan& scan, unsigned threads);
SharedCompiled compile(const kernel::Sort& sort, unsigned threads);
SharedCompiled compile(const kernel::Scatter& scatter, unsigned threads);
SharedCompiled compile(const kernel::Rolling& rolling, unsigned threads);

}  // namespace roost::cpu
