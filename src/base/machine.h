#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <string>

namespace meltrun {

// What this process may use: the machine's share, or its cgroup's if that is less.
int AvailableCores();
int64_t AvailableMemoryBytes();

// The value of the first of these environment variables that has one, or else nothing.
std::string FirstVariable(std::initializer_list<const char*> names);

// meltrun's folder within the one that `variable` names, or else within `fallback` in the user's home.
std::filesystem::path UserFolder(const char* variable, const char* fallback);

// Makes Arrow share the C library's allocator with everything else, and has that keep freed blocks for reuse.
// Two heaps that each hold on to memory cost a quarter more of it. Call this before anything is allocated.
void TuneAllocator();
// With one heap, the threads that fetch reuse each other's buffers, and far fewer pages are touched. It suits a short
// process in which one thread works. Call this before a second thread starts.
void UseOneHeap();
// Gives back to the system what has been freed. It has to be paged in again if it is needed.
void ReturnFreedMemory();

// Hundreds of tables keep more files open than a shell allows at first.
void AllowManyOpenFiles();

// What this process has used so far.
double CpuSeconds();
int64_t PeakMemoryBytes();
int64_t ResidentBytes();

}  // namespace meltrun
