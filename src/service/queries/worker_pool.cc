#include "service/queries/worker_pool.h"

#include <absl/cleanup/cleanup.h>

#include "base/file.h"
#include "base/random.h"

namespace meltrun::service {
namespace {

// The longest delay before a cancel request, a timeout or a vanished client is noticed.
constexpr Millis kCheckInterval(50);
// How long an interrupted job has to end. Killing its worker also ends other sessions' transactions.
constexpr Millis kInterruptGrace = std::chrono::seconds(3);

}  // namespace

WorkerProcess::WorkerProcess(const std::vector<std::string>& command, Json settings,
                             const std::filesystem::path& spill_folder)
    : spill_folder_(PrivateFolderIn(spill_folder) / RandomUuid()), process_(command) {
  settings["spill_folder"] = spill_folder_.native();
  process_.Send(FrameOf(settings));
}

WorkerProcess::~WorkerProcess() { End(); }

int64_t WorkerProcess::End() {
  if (std::exchange(has_ended_, true)) return 0;
  process_.Kill();
  const int64_t cpu_ns = process_.Wait().cpu_ns;
  std::error_code ignored;
  std::filesystem::remove_all(spill_folder_, ignored);
  return std::max<int64_t>(0, cpu_ns - reported_cpu_ns_);
}

void WorkerProcess::Tell(const Job& job) {
  const std::string frame = FrameOf(job);
  const std::scoped_lock lock(sending_);
  process_.Send(frame);
}

std::optional<JobResult> WorkerProcess::Ask(const Job& job, const std::function<bool()>& is_unwanted) {
  Tell(job);
  auto deadline = std::chrono::steady_clock::time_point::max();
  while (std::chrono::steady_clock::now() < deadline) {
    if (process_.AwaitOutput(kCheckInterval)) {
      const std::string bytes = process_.Receive();
      if (bytes.empty()) break;
      frames_.Append(bytes);
      std::optional<FrameReader::Frame> frame = frames_.Take();
      if (!frame) continue;
      JobResult result = ResultIn(*std::move(frame));
      reported_cpu_ns_ += result.usage[Counter::kCpuNs];
      return result;
    }
    if (!is_unwanted()) continue;
    // It is sent again and again, as one that comes before the query has started is lost.
    Tell({.kind = Job::Kind::kCancel, .id = job.id});
    deadline = std::min(deadline, std::chrono::steady_clock::now() + kInterruptGrace);
  }
  return std::nullopt;
}

WorkerPool::WorkerPool(Options options)
    : options_(std::move(options)), janitor_(std::bind_front(&WorkerPool::EndIdleWorkers, this)) {}

WorkerPtr WorkerPool::Acquire(const std::string& client, WorkerPtr wanted, const pgwire::Backend::Check& check) {
  constexpr size_t kClientsRememberedMax = 1'000;
  std::unique_lock lock(mutex_);
  const auto waiter = waiters_.emplace(waiters_.end(), client, std::move(wanted));
  const absl::Cleanup leave = [&] {
    waiters_.erase(waiter);
    WakeNextWaiter();
  };
  while (NextWaiter() != &*waiter) {
    waiter->may_be_next.wait_for(lock, kCheckInterval);
    check();
  }
  if (last_turn_.size() > kClientsRememberedMax) last_turn_.clear();
  last_turn_[client] = NewId();
  return Lend(waiter->wanted);
}

bool WorkerPool::CanServe(const Waiter& waiter) const {
  if (!waiter.wanted) return slots_.size() < options_.size || !std::ranges::all_of(slots_, &Slot::is_lent);
  const auto slot = std::ranges::find(slots_, waiter.wanted, &Slot::worker);
  return slot == slots_.end() || !slot->is_lent;
}

WorkerPool::Waiter* WorkerPool::NextWaiter() {
  auto servable = waiters_ | std::views::filter([&](const Waiter& one) { return CanServe(one); });
  const auto next = std::ranges::min_element(servable, {}, [&](const Waiter& one) { return last_turn_[one.client]; });
  return next == servable.end() ? nullptr : &*next;
}

void WorkerPool::WakeNextWaiter() {
  if (Waiter* next = NextWaiter()) next->may_be_next.notify_one();
}

// An open transaction or result can only go on in its own worker, so other queries keep out of its way if they can.
std::list<WorkerPool::Slot>::iterator WorkerPool::LeastHeldFreeSlot() {
  const auto slot = std::ranges::min_element(
      slots_, {}, [](const Slot& one) { return std::pair(one.is_lent, one.worker.use_count()); });
  const bool is_unheld = slot != slots_.end() && !slot->is_lent && slot->worker.use_count() == 1;
  if (is_unheld || slots_.size() >= options_.size) return slot;
  return slots_.insert(slots_.end(),
                       {std::make_shared<WorkerProcess>(options_.command, options_.settings, options_.spill_folder)});
}

WorkerPtr WorkerPool::Lend(const WorkerPtr& wanted) {
  slots_.remove_if([](const Slot& one) { return !one.is_lent && one.worker->HasEnded(); });
  auto slot = wanted ? std::ranges::find(slots_, wanted, &Slot::worker) : LeastHeldFreeSlot();
  if (slot == slots_.end()) return nullptr;
  slot->is_lent = true;
  return slot->worker;
}

void WorkerPool::Release(const WorkerPtr& worker) {
  const std::scoped_lock lock(mutex_);
  const auto slot = std::ranges::find(slots_, worker, &Slot::worker);
  *slot = {worker, /*is_lent=*/false, std::chrono::steady_clock::now()};
  slots_.splice(slots_.begin(), slots_, slot);
  WakeNextWaiter();
}

void WorkerPool::EndIdleWorkers(const std::stop_token& stop) {
  while (
      SleepUnlessStopped(stop, std::clamp<Millis>(options_.idle_time / 4, kCheckInterval, std::chrono::seconds(5)))) {
    const std::scoped_lock lock(mutex_);
    const auto long_ago = std::chrono::steady_clock::now() - options_.idle_time;
    slots_.remove_if([&](const Slot& one) { return one.worker.use_count() == 1 && one.released_at < long_ago; });
  }
}

}  // namespace meltrun::service
