#pragma once

#include <future>
#include <memory>
#include <mutex>
#include <optional>

#include "base/thread_pool.h"

namespace meltrun {

// A value that is computed ahead of need. A free thread of the pool computes it, or else the caller of Get does, so
// waiting cannot deadlock. The destructor cancels the work or waits for it to end, so the work may refer to its owner.
template <class T>
class Ahead {
 public:
  // `make` computes the value. If `pool` is null, `make` does not run until Get.
  template <class Make>
  Ahead(ThreadPool* pool, Make make)
      : work_(std::make_shared<Work>(std::packaged_task<T()>(std::move(make)))), result_(work_->task.get_future()) {
    if (pool != nullptr) pool->Submit([work = work_] { work->Finish(/*run=*/true); });
  }
  Ahead(Ahead&&) noexcept = default;
  ~Ahead() {
    if (work_) work_->Finish(/*run=*/false);
  }

  // Returns the value, or throws what `make` threw. Not thread-safe.
  T& Get() {
    work_->Finish(/*run=*/true);
    return value_ ? *value_ : value_.emplace(result_.get());
  }

 private:
  struct Work {
    std::packaged_task<T()> task;
    std::mutex mutex;

    void Finish(bool run) {
      const std::scoped_lock lock(mutex);
      if (run && task.valid()) task();
      task = {};
    }
  };

  std::shared_ptr<Work> work_;
  std::future<T> result_;
  std::optional<T> value_;
};

}  // namespace meltrun
