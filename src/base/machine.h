#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <string>

namespace meltrun {

// The cores and memory that this process may use: the machine's, or its cgroup's limit if that is lower.
int AvailableCores();
int64_t AvailableMemoryBytes();

std::string HostName();
// The first IPv4 address of this machine that is not a loopback one, or else 127.0.0.1.
std::string MachineAddress();

// Returns the value of the first of these environment variables that is set and not empty, or "" if none is.
std::string FirstVariable(std::initializer_list<const char*> names);

// Returns "$variable/meltrun", or "$HOME/fallback/meltrun" if the environment variable is not set.
std::filesystem::path UserFolder(const char* variable, const char* fallback);

// Makes Arrow use malloc like everything else, and makes malloc keep freed blocks for reuse. Two allocators that each
// retain memory use a quarter more of it. Call this before anything is allocated.
void TuneAllocator();
// Limits malloc to one arena, so that I/O threads reuse each other's buffers and far fewer pages are touched. It suits
// a short-lived process with one working thread. Call this before a second thread starts.
void UseOneHeap();
// Returns freed heap memory to the operating system. Using that memory again costs page faults.
void ReturnFreedMemory();
// Returns the free end of the calling thread's own heap, which another thread's ReturnFreedMemory cannot reach.
void ShrinkThreadHeap();

// Raises the limit on open files to the hard limit. Hundreds of tables need more than the usual default.
void AllowManyOpenFiles();

// The resource usage of this process.
double CpuSeconds();
int64_t PeakMemoryBytes();
int64_t ResidentBytes();

}  // namespace meltrun
