#pragma once

#include <atomic>
#include <condition_variable>
#include <filesystem>
#include <list>

#include "base/subprocess.h"
#include "service/queries/protocol.h"

namespace meltrun::service {

// A worker process, as the service sees it.
class WorkerProcess {
 public:
  // The process spills into a new folder within `spill_folder`, which is removed when it has ended.
  WorkerProcess(const std::vector<std::string>& command, Json settings, const std::filesystem::path& spill_folder);
  WorkerProcess(const WorkerProcess&) = delete;
  ~WorkerProcess();

  // Sends a job that gets no answer. Any thread may call it.
  void Tell(const Job& job);
  // Sends a job and waits for its result, or returns nothing if the process has to be ended. Once `is_unwanted` returns
  // true, the job is interrupted, and has a few seconds left.
  std::optional<JobResult> Ask(const Job& job, const std::function<bool()>& is_unwanted);
  // Kills the process, and returns the CPU time that its results have not reported.
  int64_t End();
  // Whether the process has ended. No job may be running.
  bool HasEnded() const { return has_ended_ || process_.AwaitOutput(Millis(0)); }

 private:
  const std::filesystem::path spill_folder_;
  Subprocess process_;
  std::mutex sending_;
  FrameReader frames_;
  int64_t reported_cpu_ns_ = 0;
  bool has_ended_ = false;
};
using WorkerPtr = std::shared_ptr<WorkerProcess>;

// Lends out worker processes, each for one job at a time. It starts them when they are needed, and ends those that
// have been idle for a while. Safe for concurrent use.
//
// The queue is fair among clients: a worker goes to the one that was served longest ago, however many connections the
// others have waiting.
class WorkerPool {
 public:
  struct Options {
    std::vector<std::string> command;
    Json settings;  // For RunQueryWorker.
    std::filesystem::path spill_folder;
    size_t size = 2;
    Millis idle_time = std::chrono::minutes(1);
  };

  explicit WorkerPool(Options options);

  // Waits for `wanted` to be free, or for any worker if that is null. Returns null if `wanted` has ended. `check` is
  // called meanwhile, and may throw.
  WorkerPtr Acquire(const std::string& client, WorkerPtr wanted, const pgwire::Backend::Check& check);
  // A worker stays for as long as anyone holds a pointer to it.
  void Release(const WorkerPtr& worker);

  // A number for a job or a transaction.
  int64_t NewId() { return ++last_id_; }

 private:
  struct Slot {
    WorkerPtr worker;
    bool is_lent = false;
    std::chrono::steady_clock::time_point released_at;
  };
  struct Waiter {
    std::string client;
    WorkerPtr wanted;
    std::condition_variable may_be_next;
  };

  bool CanServe(const Waiter& waiter) const;
  Waiter* NextWaiter();
  std::list<Slot>::iterator LeastHeldFreeSlot();
  WorkerPtr Lend(const WorkerPtr& wanted);
  void WakeNextWaiter();
  void EndIdleWorkers(const std::stop_token& stop);

  const Options options_;
  std::atomic<int64_t> last_id_ = 0;
  std::mutex mutex_;
  std::list<Slot> slots_;                     // The one that was released last comes first, as its caches are warmest.
  std::list<Waiter> waiters_;                 // In the order of their arrival.
  std::map<std::string, int64_t> last_turn_;  // By client. A later turn has a higher number.
  std::jthread janitor_;
};

}  // namespace meltrun::service
