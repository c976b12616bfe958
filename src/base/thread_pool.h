#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

namespace meltrun {

// A pool of up to `size` threads that start tasks in the order of submission. Threads are created when first needed. A
// task's CPU time and requests are charged to the account (see meter.h) of the thread that submitted it.
class ThreadPool {
 public:
  explicit ThreadPool(int size) : size_(size) {}
  ~ThreadPool();

  // While set, every pool runs each task immediately on the submitting thread, which makes a simulation repeatable.
  static void RunTasksInline(bool is_inline) { runs_inline_ = is_inline; }

  int size() const { return size_; }

  // Queues `task` and returns a future for its result. Destroying the future does not wait for the task, so the task
  // must own what it uses.
  template <class Task>
  auto Submit(Task task) {
    std::packaged_task<decltype(task())()> packaged(std::move(task));
    auto result = packaged.get_future();
    Enqueue(std::move(packaged));
    return result;
  }

  // Calls `work` for 0 to count-1 in parallel. After a failure no more calls start, and the first exception is rethrown
  // once the running calls have ended. The calling thread works too, so loops may nest and a busy pool cannot stall
  // them.
  void ForEach(size_t count, const std::function<void(size_t)>& work);

 private:
  void Enqueue(std::move_only_function<void()> task);
  void Work();

  static inline bool runs_inline_ = false;

  const int size_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::move_only_function<void()>> tasks_;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

// ThreadPool::ForEach for work that mostly waits for a server, such as loading or committing many tables. It has
// threads of its own, and many more than there are cores.
inline void ForEachWaiting(size_t count, const std::function<void(size_t)>& work) {
  constexpr int kWaitingThreads = 48;
  ThreadPool(kWaitingThreads).ForEach(count, work);
}

}  // namespace meltrun
