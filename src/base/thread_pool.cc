#include "base/thread_pool.h"

#include <algorithm>
#include <memory>

#include "base/machine.h"
#include "base/meter.h"

namespace meltrun {
namespace {

// After this long without a task, a thread gives back its free memory.
constexpr std::chrono::seconds kIdleTime(5);

// Shared with the pool's helpers, which may start after the loop has ended and then find nothing to do.
struct Loop {
  const std::function<void(size_t)>& work;
  size_t count;
  size_t next = 0;
  size_t running = 0;
  std::exception_ptr failure;
  std::mutex mutex;
  std::condition_variable idle;

  void TakePart() {
    std::unique_lock lock(mutex);
    while (next < count && !failure) {
      const size_t index = next++;
      ++running;
      lock.unlock();
      std::exception_ptr thrown;
      try {
        work(index);
      } catch (...) {
        thrown = std::current_exception();
      }
      lock.lock();
      if (!failure) failure = thrown;
      if (--running == 0) idle.notify_all();
    }
  }
};

}  // namespace

ThreadPool::~ThreadPool() {
  const std::scoped_lock lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
}

void ThreadPool::ForEach(size_t count, const std::function<void(size_t)>& work) {
  const auto loop = std::make_shared<Loop>(work, count);
  const size_t parallel = std::min<size_t>(count, size_);
  for (size_t helper = 1; helper < parallel; ++helper) Enqueue([loop] { loop->TakePart(); });
  loop->TakePart();
  std::unique_lock lock(loop->mutex);
  loop->idle.wait(lock, [&] { return loop->running == 0; });
  if (loop->failure) std::rethrow_exception(loop->failure);
}

void ThreadPool::Enqueue(std::move_only_function<void()> task) {
  if (runs_inline_) return task();
  const std::scoped_lock lock(mutex_);
  tasks_.emplace_back([task = std::move(task), meter = CurrentMeter()] mutable {
    const Charging charging(std::move(meter));
    task();
  });
  if (std::ssize(threads_) < size_) threads_.emplace_back([this] { Work(); });
  changed_.notify_one();
}

void ThreadPool::Work() {
  while (true) {
    std::unique_lock lock(mutex_);
    const auto has_work = [&] { return stopping_ || !tasks_.empty(); };
    if (!changed_.wait_for(lock, kIdleTime, has_work)) {
      lock.unlock();
      ShrinkThreadHeap();
      lock.lock();
      changed_.wait(lock, has_work);
    }
    if (stopping_) return;
    auto task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
  }
}

}  // namespace meltrun
