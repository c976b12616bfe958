#include "service/table_maintainer.h"

#include <algorithm>

#include "base/machine.h"
#include "service/reports/table_report.h"
#include "table/commit/commit.h"

namespace meltrun::service {

using namespace std::chrono_literals;
using optimize::History;

constexpr Millis kPauseAfterCancel = 10min;

Millis TableMaintainer::RunDueWork(const std::stop_token& stop, const std::optional<catalog::TableVersion>& known,
                                   bool is_last) {
  if (is_last) loading_.due_ms = optimizing_.due_ms = cleaning_.due_ms = idle_until_ms_ = 0;
  const Charging charging(group_ ? MeterOf(group_->AccountOf(name_)) : CurrentMeter());
  Attempt(loading_, stop, [&] {
    Load(known);
    if (table_) IsLeftToRival();
  });
  if (loading_.error || !table_ || report_.rival) return Millis::max();
  ChargeThreadTo(MeterOf(group_->AccountOf(name_)));
  Attempt(optimizing_, stop, [&] { Optimize(stop, is_last); });
  if (report_.rival) return Millis::max();
  Attempt(cleaning_, stop, [&] { Clean(stop, is_last); });
  if (!stop.stop_requested()) RecordFailure();
  version_ = table_->version();
  const Millis until_planning =
      optimizing_.due_ms > NowMs() ? Millis(optimizing_.due_ms - NowMs()) : policy_.plan_interval;
  return std::max(100ms, std::min(until_planning, Millis(cleaning_.due_ms - NowMs())));
}

TableMaintainer::Report TableMaintainer::report() const {
  Report report = report_;
  report.exists = version_.has_value();
  report.error = loading_.error ? loading_.error : optimizing_.error ? optimizing_.error : cleaning_.error;
  return report;
}

void TableMaintainer::Attempt(RecurringJob& job, const std::stop_token& stop, const std::function<void()>& work) {
  if (NowMs() < job.due_ms || stop.stop_requested()) return;
  try {
    At(name_.ToString(), work);
    job.failures = 0;
    job.error.reset();
  } catch (const Error& error) {
    if (stop.stop_requested()) return;
    job.error = error.what();
    job.due_ms = NowMs() + (int64_t{1000} << std::min(job.failures++, job.doublings_max));
    log_.error(error);
  }
}

void TableMaintainer::Load(const std::optional<catalog::TableVersion>& known) {
  const bool is_first = !version_;
  version_ = environment_.catalog.Load(name_, known ? known : version_);
  if (!version_) return table_.reset();
  Properties settings = SettingsOf(*version_->metadata);
  if (settings != settings_) {
    policy_ = optimize::Policy::Of(settings);
    settings_ = std::move(settings);
    optimizing_.due_ms = cleaning_.due_ms = orphans_due_ms_ = idle_until_ms_ = 0;
    ConfiguredOrder(*version_->metadata, policy_,
                    [&](const Error& error) { Say(fmt::format("not sorted: {}", error.what())); });
    table_.reset();
    group_ = find_group_(policy_.group);
    if (group_ == nullptr) Say(fmt::format("left alone, as its group {} is not one of this process's", policy_.group));
  }
  if (group_ == nullptr) return;
  if (!table_) table_ = std::make_unique<table::Table>(group_->environment(), name_, version_);
  table_->MoveTo(*version_);
  if (!is_first) return;
  for (const History::Entry& entry : History::Of(table_->metadata()).entries)
    group_->Charge(name_.ToString(), entry.time_ms, entry.work.task_ms);
}

void TableMaintainer::Optimize(const std::stop_token& stop, bool is_last) {
  const int64_t started_ms = NowMs();
  if (!policy_.enabled || (table_->metadata_location() == idle_version_ && started_ms < idle_until_ms_)) return;
  const History history = History::Of(table_->metadata());
  if (!history.entries.empty() && !is_last) {
    optimizing_.due_ms = history.entries.back().time_ms + std::max(policy_.plan_interval, spacing_.load()).count();
    if (started_ms < optimizing_.due_ms) return;
  }
  const std::optional<optimize::PassReport> finished = PassUnderLease(stop);
  if (!finished) {
    if (stop.stop_requested()) return;
    table_->Refresh();
    if (!IsLeftToRival()) optimizing_.due_ms = NowMs() + kPauseAfterCancel.count();
    return;
  }
  const optimize::PassReport& report = *finished;
  const optimize::Work indexing{.data_files_indexed = report.work.data_files_indexed,
                                .index_bytes_written = report.work.index_bytes_written};
  report_.work += indexing;
  if (indexing.index_bytes_written > 0) Say(indexing.Describe());
  if (!report.plans.empty() || indexing.index_bytes_written > 0) {
    ReturnFreedMemory();  // Or an idle service would keep the memory of its largest pass.
    const bool committed_nothing = !report.plans.empty() && report.work.commits == 0;
    optimizing_.due_ms = NowMs() + std::max<Millis>(policy_.plan_interval, committed_nothing ? 1min : 0min).count();
    return;
  }
  // Planning that finds nothing takes at most a twentieth of the time. On an unchanged table it is repeated only
  // because the policy's intervals can run out.
  optimizing_.due_ms = NowMs() + std::min(20 * (NowMs() - started_ms), policy_.plan_interval.count());
  idle_version_ = table_->metadata_location();
  idle_until_ms_ =
      NowMs() +
      std::min<Millis>({1min, policy_.minor_interval.value_or(1h) / 4, policy_.full_interval.value_or(1h) / 4}).count();
}

// The lease is taken only when there is work, so that an idle table gets no commits.
std::optional<optimize::PassReport> TableMaintainer::PassUnderLease(const std::stop_token& stop) {
  const std::stop_source ending;
  const std::stop_callback on_stop(stop, [&] { ending.request_stop(); });
  const auto hold = [&, known = version_.value_or(catalog::TableVersion())] {
    if (!lease_.Hold(known)) ending.request_stop();
  };
  const auto renew = [&, meter = CurrentMeter()](const std::stop_token& done) {
    ChargeThreadTo(meter);
    while (SleepUnlessStopped(done, lease_.length() / 8)) {
      try {
        hold();
      } catch (const std::exception& error) {
        Say(fmt::format("could not renew its lease: {}", error.what()));
      }
    }
  };
  std::jthread renewer;
  return group_->Optimize(*table_, policy_.quota,
                          {.is_asked_for = false,
                           .stop = ending.get_token(),
                           .before_work =
                               [&] {
                                 hold();
                                 if (!renewer.joinable() && lease_.length() > 0ms) renewer = std::jthread(renew);
                               },
                           .on_commit =
                               [&](const History::Entry& entry) {
                                 report_.work += entry.work;
                                 recorded_error_.reset();  // The commit has cleared it.
                                 Say(entry.mode + " pass " + entry.work.Describe());
                               },
                           .on_retry = [&](const std::string& failure) { Say("trying again after: " + failure); }});
}

bool TableMaintainer::IsLeftToRival() {
  const std::optional<std::string> rival = lease_.RivalIn(table_->metadata());
  if (std::exchange(report_.rival, rival) != rival && rival) Say("left to " + *rival);
  return rival.has_value();
}

void TableMaintainer::Clean(const std::stop_token& stop, bool is_last) {
  const auto policy = optimize::CleaningPolicy::Of(table_->metadata().properties);
  const bool seeks_orphans = policy.deletes_orphans && NowMs() >= orphans_due_ms_;
  optimize::CleaningReport report;
  group_->Run(
      name_.ToString(), policy_.quota, stop, {[&](const auto&) {
        report = cleaner_.Clean(
            *table_, policy,
            {.expires = policy.expires_in_background, .deletes_orphans = seeks_orphans, .is_patient = !is_last});
      }});
  cleaning_.due_ms = NowMs() + std::max(policy.Interval(), spacing_.load()).count();
  if (seeks_orphans) orphans_due_ms_ = NowMs() + std::min<Millis>(policy.orphan_age / 3, 24h).count();
  report_.snapshots_expired += std::ssize(report.snapshots_expired);
  report_.files_deleted += std::ssize(report.files_deleted) + std::ssize(report.orphans_deleted);
  for (const std::string& notice : report.notices) {
    if (notices_.insert(notice).second) Say(notice);
  }
  if (const std::string done = report.Describe(/*dry_run=*/false); !done.empty()) Say(done);
}

// Stores the present error, or its absence, in the table for `table show`. Only a change is committed, and only once.
void TableMaintainer::RecordFailure() try {
  const std::optional<std::string> error = report().error;
  if (std::exchange(recorded_error_, error.value_or("")) == error.value_or("")) return;
  const std::optional<History::Failure> stored = History::Of(table_->metadata()).failure;
  if (table_->metadata().format_version < 2 || (stored ? stored->message == error : !error)) return;
  table::Commit(*table_, [&] {
    table::Change change{.metadata = table_->metadata()};
    History history = History::Of(change.metadata);
    history.failure = error.transform([&](const std::string& message) { return History::Failure{NowMs(), message}; });
    history.StoreIn(change.metadata);
    return change;
  });
} catch (const std::exception& error) {
  Say(fmt::format("could not note its state in the table: {}", error.what()));
}

}  // namespace meltrun::service
