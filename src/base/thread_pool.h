#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

namespace meltrun {

// Runs tasks in the order they were submitted. Threads start when first needed.
// A task is charged to the account of the thread that gave it.
class ThreadPool {
 public:
  explicit ThreadPool(int size) : size_(size) {}
  ~ThreadPool();

  // While set, every pool runs each task at once on the thread that gives it, which makes a simulation repeatable.
  static void RunTasksInline(bool is_inline) { runs_inline_ = is_inline; }

  int size() const { return size_; }

  // Dropping the future does not wait for the task, so the task must own what it uses.
  template <class Task>
  auto Submit(Task task) {
    std::packaged_task<decltype(task())()> packaged(std::move(task));
    auto result = packaged.get_future();
    Enqueue(std::move(packaged));
    return result;
  }

  // Calls `work` for 0 to count-1 and rethrows the first failure once all calls have ended.
  // The caller takes part, so calls may nest and a busy pool cannot stall them.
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

}  // namespace meltrun
