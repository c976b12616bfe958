#pragma once

#include <cstdint>

namespace meltrun {

// What this process may use: the machine's share, or its cgroup's if that is less.
int AvailableCores();
int64_t AvailableMemoryBytes();

// What this process has used so far.
double CpuSeconds();
int64_t PeakMemoryBytes();

}  // namespace meltrun
