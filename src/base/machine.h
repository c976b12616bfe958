#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>

namespace meltrun {

// What this process may use: the machine's share, or its cgroup's if that is less.
int AvailableCores();
int64_t AvailableMemoryBytes();

// The value of the first of these environment variables that has one, or else nothing.
std::string FirstVariable(std::initializer_list<const char*> names);

// Makes Arrow share the C library's allocator with everything else, and has that keep freed blocks for reuse.
// Two heaps that each hold on to memory cost a quarter more of it. Call this before anything is allocated.
void TuneAllocator();

// What this process has used so far.
double CpuSeconds();
int64_t PeakMemoryBytes();

}  // namespace meltrun
