#include "connectors/mirror/copier.h"

namespace meltrun::ingest::mirror {

Copier::~Copier() {
  const std::scoped_lock lock(mutex_);
  is_stopping_ = true;
  for (const auto& weak : copies_) {
    if (const auto copy = weak.lock()) copy->Cancel();
  }
}

void Copier::Add(const std::shared_ptr<TableCopy>& copy) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(copies_, std::mem_fn(&std::weak_ptr<TableCopy>::expired));
  copies_.push_back(copy);
}

void Copier::AddIdleJob(TableCopy::Job job) {
  const std::scoped_lock lock(mutex_);
  idle_jobs_.push_back(std::move(job));
}

// With the mutex held.
TableCopy::Job Copier::NextJob() {
  if (is_stopping_) return nullptr;
  std::multimap<int64_t, std::shared_ptr<TableCopy>> by_remaining_bytes;
  for (const auto& weak : copies_) {
    const auto copy = weak.lock();
    if (!copy) continue;
    if (TableCopy::Job job = copy->NextUpkeepJob()) return job;
    if (!copy->has_read_all()) by_remaining_bytes.emplace(copy->remaining_bytes(), copy);
  }
  if (connections_ > 0 && reading_ == connections_) return nullptr;
  for (const auto& copy : by_remaining_bytes | std::views::values) {
    TableCopy::Job job = copy->NextReadJob();
    if (!job) continue;
    ++reading_;
    return [this, job = std::move(job)] {
      job();
      const std::scoped_lock lock(mutex_);
      --reading_;
    };
  }
  if (idle_jobs_.empty() || reading_ > 0) return nullptr;
  TableCopy::Job job = std::move(idle_jobs_.front());
  idle_jobs_.pop_front();
  return job;
}

void Copier::Wake() {
  const std::scoped_lock lock(mutex_);
  while (connections_ > 0 && working_ < threads_.size()) {
    TableCopy::Job job = NextJob();
    if (!job) return;
    ++working_;
    threads_.Submit([this, job = std::move(job)] mutable {
      std::exchange(job, nullptr)();
      {
        const std::scoped_lock lock(mutex_);
        --working_;
      }
      Wake();
    });
  }
}

bool Copier::RunOneJob() {
  std::unique_lock lock(mutex_);
  const TableCopy::Job job = NextJob();
  lock.unlock();
  if (job) job();
  return job != nullptr;
}

}  // namespace meltrun::ingest::mirror
