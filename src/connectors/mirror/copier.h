#pragma once

#include "connectors/mirror/table_copy.h"

namespace meltrun::ingest::mirror {

// Runs the jobs of a mirror's copies on threads of its own. The copy with the least left to read goes first, so a small
// table never waits for a large one. Thread-safe.
class Copier {
 public:
  // At most `connections` ranges are read at a time. With 0 it has no threads, and the caller uses RunOneJob.
  explicit Copier(int connections) : connections_(connections), threads_(connections + 1) {}
  // Cancels the copies, and waits for their jobs.
  ~Copier();

  // The copier works on the copy for as long as someone else holds it.
  void Add(const std::shared_ptr<TableCopy>& copy);
  // Has `job`, which must not throw, run once no copy has work.
  void AddIdleJob(TableCopy::Job job);
  // Starts the jobs that have become due.
  void Wake();
  // Returns false if no job is due.
  bool RunOneJob();

 private:
  TableCopy::Job NextJob();

  const int connections_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<TableCopy>> copies_;
  std::deque<TableCopy::Job> idle_jobs_;
  int reading_ = 0;
  int working_ = 0;
  bool is_stopping_ = false;
  ThreadPool threads_;  // Declared last, since its threads use the other members.
};

}  // namespace meltrun::ingest::mirror
