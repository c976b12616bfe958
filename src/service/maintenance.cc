#include "service/maintenance.h"

#include <fnmatch.h>

#include <algorithm>

namespace meltrun::service {

struct Maintenance::Worker {
  Worker(Maintenance& owner, const catalog::TableName& name)
      : maintainer(owner.environment_, name, std::bind_front(&Maintenance::FindGroup, &owner), owner.log_,
                   optimize::Cleaner(owner.folders_), owner.options_.lease) {}

  TableMaintainer maintainer;
  std::optional<catalog::TableVersion> new_version;  // From Notify, until the thread takes it.
  std::condition_variable_any has_new_version;
  std::jthread thread;
};

Maintenance::Maintenance(const table::Environment& environment, Options options, Logger log)
    : environment_(environment), options_(std::move(options)), log_(std::move(log)) {
  for (const Group::Options& group : options_.groups) groups_.try_emplace(group.name, environment, group);
}

Maintenance::~Maintenance() {
  Stop();
  std::vector<std::jthread> threads;
  for (auto& [name, worker] : workers_)
    threads.emplace_back([&maintainer = worker->maintainer] { maintainer.ReleaseLease(); });
}

std::vector<catalog::TableName> Maintenance::Tables() const {
  std::set names(std::from_range, options_.tables);
  std::unique_lock lock(mutex_);
  if (options_.adopts_written_tables) names.insert_range(written_);
  lock.unlock();
  if (options_.patterns.empty()) return {names.begin(), names.end()};
  for (const catalog::TableName& name : environment_.catalog.AllTables()) {
    const auto matches = [&](const std::string& pattern) {
      return fnmatch(pattern.c_str(), name.ToString().c_str(), 0) == 0;
    };
    if (std::ranges::any_of(options_.patterns, matches)) names.insert(name);
  }
  return {names.begin(), names.end()};
}

Group* Maintenance::FindGroup(const std::string& name) {
  const auto group = groups_.size() == 1 ? groups_.begin() : groups_.find(name);
  return group == groups_.end() ? nullptr : &group->second;
}

std::set<catalog::TableName> Maintenance::KnownTables() const {
  const std::scoped_lock lock(mutex_);
  std::set names = written_;
  names.insert_range(workers_ | std::views::keys);
  return names;
}

void Maintenance::Discover() {
  const std::vector<catalog::TableName> names = Tables();
  std::vector<std::unique_ptr<Worker>> dropped;  // Their threads end once the lock is free.
  const std::scoped_lock lock(mutex_);
  for (auto& [name, worker] : workers_) {
    if (!std::ranges::binary_search(names, name)) dropped.push_back(std::move(worker));
  }
  std::erase_if(workers_, [](const auto& entry) { return entry.second == nullptr; });
  for (const catalog::TableName& name : names) {
    if (!workers_.contains(name)) workers_[name] = std::make_unique<Worker>(*this, name);
  }
}

void Maintenance::Start() {
  Discover();
  discoverer_ = std::jthread([this](const std::stop_token& stop) {
    for (Millis pause(0); SleepUnlessStopped(stop, pause);) {
      const auto error = RunAndLogError("looking for tables", log_.error, [&] {
        if (pause > Millis(0)) Discover();
        for (auto& [name, worker] : workers_) {
          if (!worker->thread.joinable())
            worker->thread = std::jthread([this, &own = *worker](const std::stop_token& end) { RunWorker(own, end); });
        }
      });
      pause = error ? std::min<Millis>(2 * pause + options_.poll_interval, std::chrono::minutes(1))
                    : options_.poll_interval;
    }
  });
}

void Maintenance::RunWorker(Worker& worker, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    const std::optional<catalog::TableVersion> new_version = std::exchange(worker.new_version, std::nullopt);
    lock.unlock();
    const Millis pause = std::min(worker.maintainer.RunDueWork(stop, new_version), options_.poll_interval);
    lock.lock();
    worker.has_new_version.wait_for(lock, stop, pause, [&] { return worker.new_version.has_value(); });
  }
}

void Maintenance::Notify(const catalog::TableName& name, const catalog::TableVersion& version) {
  const std::scoped_lock lock(mutex_);
  written_.insert(name);
  const auto worker = workers_.find(name);
  if (worker == workers_.end()) return;
  worker->second->new_version = version;
  worker->second->has_new_version.notify_one();
}

void Maintenance::SetSpacing(const catalog::TableName& name, Millis spacing) {
  const std::scoped_lock lock(mutex_);
  if (const auto worker = workers_.find(name); worker != workers_.end()) worker->second->maintainer.SetSpacing(spacing);
}

void Maintenance::Stop() {
  discoverer_ = {};
  for (auto& [name, worker] : workers_) worker->thread.request_stop();
  for (auto& [name, worker] : workers_) worker->thread = {};
}

void Maintenance::CatchUp(const std::stop_token& stop) {
  Discover();
  std::vector<std::jthread> threads;
  for (auto& [name, worker] : workers_)
    threads.emplace_back(
        [&maintainer = worker->maintainer, &stop] { maintainer.RunDueWork(stop, {}, /*is_last=*/true); });
}

std::map<catalog::TableName, TableMaintainer::Report> Maintenance::Reports() const {
  std::map<catalog::TableName, TableMaintainer::Report> reports;
  for (const auto& [name, worker] : workers_) reports[name] = worker->maintainer.report();
  return reports;
}

}  // namespace meltrun::service
