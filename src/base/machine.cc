#include "base/machine.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <malloc.h>
#include <net/if.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <fstream>

#include "base/units.h"

namespace meltrun {

int AvailableCores() {
  cpu_set_t allowed;
  int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
    cores = std::min(cores, (quota + period - 1) / period);
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

int64_t AvailableMemoryBytes() {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (int64_t limit = 0; std::ifstream(path) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

std::string MachineAddress() {
  ifaddrs* list = nullptr;
  getifaddrs(&list);
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(list, freeifaddrs);
  for (const ifaddrs* one = list; one != nullptr; one = one->ifa_next) {
    if (one->ifa_addr == nullptr || one->ifa_addr->sa_family != AF_INET ||
        (one->ifa_flags & (IFF_LOOPBACK | IFF_RUNNING)) != IFF_RUNNING)
      continue;
    std::array<char, INET_ADDRSTRLEN> text{};
    return inet_ntop(AF_INET, &reinterpret_cast<const sockaddr_in*>(one->ifa_addr)->sin_addr, text.data(), text.size());
  }
  return "127.0.0.1";
}

std::string HostName() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string FirstVariable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return "";
}

std::filesystem::path UserFolder(const char* variable, const char* fallback) {
  const std::filesystem::path given = FirstVariable({variable});
  return (given.empty() ? std::filesystem::path(FirstVariable({"HOME"})) / fallback : given) / "meltrun";
}

constexpr int kTrimThresholdBytes = 32 * kMiB;

void TuneAllocator() {
  setenv("ARROW_DEFAULT_MEMORY_POOL", "system", /*overwrite=*/0);
  mallopt(M_MMAP_THRESHOLD, 16 * kMiB);
  mallopt(M_TRIM_THRESHOLD, kTrimThresholdBytes);
}

void UseOneHeap() { mallopt(M_ARENA_MAX, 1); }

void ReturnFreedMemory() {
  malloc_trim(0);
  ShrinkThreadHeap();
}

// The free end of a thread's arena goes only when a large block is freed there.
void ShrinkThreadHeap() {
  mallopt(M_TRIM_THRESHOLD, 0);
  void* volatile block = std::malloc(128 * kKiB);  // NOLINT(cppcoreguidelines-no-malloc)
  std::free(block);                                // NOLINT(cppcoreguidelines-no-malloc)
  mallopt(M_TRIM_THRESHOLD, kTrimThresholdBytes);
}

void AllowManyOpenFiles() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

double CpuSeconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

int64_t PeakMemoryBytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

int64_t ResidentBytes() {
  int64_t mapped_pages = 0;
  int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

}  // namespace meltrun
