#include "base/meter.h"

#include <pthread.h>

#include <atomic>
#include <cmath>
#include <ctime>
#include <mutex>
#include <ranges>
#include <set>

namespace meltrun {

struct Meter {
  Account account;
  std::array<std::atomic<int64_t>, kCounterNames.size()> counts;
  Usage drained;

  void Add(Counter counter, int64_t amount) {
    counts[static_cast<size_t>(counter)].fetch_add(amount, std::memory_order_relaxed);
  }
  Usage Read() const {
    Usage usage;
    std::ranges::copy(counts, usage.counts.begin());
    return usage;
  }
};

namespace {

int64_t NsOn(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

class MeteredThread;

// All meters and metered threads of the process.
struct MeterRegistry {
  std::mutex mutex;
  std::map<Account, MeterPtr> meters;
  std::set<MeteredThread*> threads;
  Usage drained;
  int64_t elsewhere_ns = 0;  // CPU time that is in the meters, but not on this process's clock.
};

// Never destroyed, as libraries' threads may outlive main.
MeterRegistry& TheRegistry() {
  static auto* registry = new MeterRegistry;
  return *registry;
}

// A thread's current account. A thread may stay on one account for days, so DrainMeters also reads its CPU clock.
class MeteredThread {
 public:
  MeteredThread() {
    pthread_getcpuclockid(pthread_self(), &clock_);
    const std::scoped_lock lock(TheRegistry().mutex);
    TheRegistry().threads.insert(this);
    // Its time so far may have been shared out as nobody's.
    if (TheRegistry().drained[Counter::kCpuNs] > 0) settled_ns_ = NsOn(clock_);
  }
  MeteredThread(const MeteredThread&) = delete;
  ~MeteredThread() {
    const std::scoped_lock lock(TheRegistry().mutex);
    Settle();
    TheRegistry().threads.erase(this);
  }

  // These two are for the thread itself.
  const MeterPtr& meter() const { return meter_; }
  void SwitchTo(MeterPtr meter) {
    if (meter == meter_) return;
    Settle();
    const std::scoped_lock lock(mutex_);
    meter_ = std::move(meter);
  }

  void Settle() {
    const std::scoped_lock lock(mutex_);
    const int64_t now_ns = NsOn(clock_);
    meter_->Add(Counter::kCpuNs, now_ns - std::exchange(settled_ns_, now_ns));
  }

 private:
  std::mutex mutex_;
  MeterPtr meter_ = MeterOf({});
  clockid_t clock_{};
  int64_t settled_ns_ = 0;
};

MeteredThread& ThisThread() {
  thread_local MeteredThread thread;
  return thread;
}

}  // namespace

Usage& Usage::operator+=(const Usage& other) {
  for (auto&& [own, more] : std::views::zip(counts, other.counts)) own += more;
  return *this;
}

Usage Usage::operator-(const Usage& earlier) const {
  Usage rest = *this;
  for (auto&& [own, less] : std::views::zip(rest.counts, earlier.counts)) own -= less;
  return rest;
}

Usage Usage::operator*(double share) const {
  Usage part = *this;
  for (int64_t& count : part.counts) count = std::llround(static_cast<double>(count) * share);
  return part;
}

int64_t Usage::store_requests() const {
  using enum Counter;
  return (*this)[kGetRequests] + (*this)[kPutRequests] + (*this)[kListRequests] + (*this)[kDeleteRequests];
}

MeterPtr CurrentMeter() { return ThisThread().meter(); }

MeterPtr MeterOf(const Account& account) {
  const std::scoped_lock lock(TheRegistry().mutex);
  MeterPtr& meter = TheRegistry().meters[account];
  if (!meter) meter = std::make_shared<Meter>(account);
  return meter;
}

MeterPtr MeterOfTable(std::string table) {
  const Account& current = ThisThread().meter()->account;
  return MeterOf({current.kind, current.name, std::move(table)});
}

void ChargeThreadTo(MeterPtr meter) { ThisThread().SwitchTo(std::move(meter)); }

void Count(Counter counter, int64_t amount) { ThisThread().meter()->Add(counter, amount); }

void CountElsewhere(const Usage& usage) {
  const MeterPtr meter = CurrentMeter();
  const std::scoped_lock lock(TheRegistry().mutex);
  for (auto&& [own, more] : std::views::zip(meter->counts, usage.counts)) own += more;
  TheRegistry().elsewhere_ns += usage[Counter::kCpuNs];
}

void CountStoreRequest(Counter kind, std::string_view location) {
  Count(kind);
  const bool is_ours = location.contains("/_meltrun/");
  if (kind == Counter::kPutRequests && is_ours) Count(Counter::kStatePutRequests);
  if (kind == Counter::kGetRequests && (is_ours || location.contains("/metadata/"))) Count(Counter::kStateGetRequests);
}

int64_t ThreadCpuNs() { return NsOn(CLOCK_THREAD_CPUTIME_ID); }

Usage UsageOf(const MeterPtr& meter) {
  ThisThread().Settle();
  return meter->Read();
}

Usage ProcessUsage() {
  MeterRegistry& registry = TheRegistry();
  const std::scoped_lock lock(registry.mutex);
  Usage total = registry.drained;
  for (const MeterPtr& meter : registry.meters | std::views::values) total += meter->Read() - meter->drained;
  total[Counter::kCpuNs] = NsOn(CLOCK_PROCESS_CPUTIME_ID);
  return total;
}

std::map<Account, Usage> DrainMeters() {
  MeterRegistry& registry = TheRegistry();
  const std::scoped_lock lock(registry.mutex);
  // First, or what threads use meanwhile would count as nobody's now, and as theirs the next time.
  const int64_t process_ns = NsOn(CLOCK_PROCESS_CPUTIME_ID);
  for (MeteredThread* thread : registry.threads) thread->Settle();
  std::map<Account, Usage> used;
  Usage total;
  std::erase_if(registry.meters, [&](const auto& entry) {
    const auto& [account, meter] = entry;
    const bool is_closed = meter.use_count() == 1;  // Before it is read, or a last count could be lost.
    const Usage now = meter->Read();
    if (now != meter->drained) total += used[account] = now - std::exchange(meter->drained, now);
    return is_closed;
  });
  registry.drained += total;
  const int64_t unowned_ns =
      std::max<int64_t>(0, process_ns + registry.elsewhere_ns - registry.drained[Counter::kCpuNs]);
  for (Usage& usage : used | std::views::values) {
    if (usage[Counter::kCpuNs] == 0) continue;
    const double share = static_cast<double>(usage[Counter::kCpuNs]) / static_cast<double>(total[Counter::kCpuNs]);
    const int64_t more_ns = std::llround(share * static_cast<double>(unowned_ns));
    usage[Counter::kCpuNs] += more_ns;
    registry.drained[Counter::kCpuNs] += more_ns;
  }
  return used;
}

}  // namespace meltrun
