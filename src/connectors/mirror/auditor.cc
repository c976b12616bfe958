#include "connectors/mirror/auditor.h"

namespace meltrun::ingest::mirror {

void Auditor::Poll(Offset reached) {
  if (shared_.settings.audit_share == 0 || !shared_.context.follows) return;
  const int64_t now_ms = shared_.context.environment.clock.NowMs();
  if (!running_ && now_ms >= shared_.history.audit_rest_until_ms) return StartNext();
  std::optional<RangeAudit::Outcome> outcome = running_ ? running_->Conclude(reached) : std::nullopt;
  if (!outcome) return;
  const auto source_ms = static_cast<double>(outcome->source_time.count() + 1);
  shared_.history.audit_rest_until_ms = now_ms + std::llround(source_ms * (1 / shared_.settings.audit_share - 1));
  // The ranges of a table that has been altered may be by another key.
  const bool is_complete = !running_->is_abandoned() && !outcome->error;
  if (is_complete) ranges_ = std::move(outcome->later_ranges);
  const Millis interval = shared_.settings.audit_interval;
  if (ranges_.empty())
    shared_.history.audit_due_ms[table_] =
        now_ms + (is_complete ? interval : std::min<Millis>(interval, std::chrono::minutes(10))).count();
  running_.reset();
  if (const auto target = targets_.find(table_); target != targets_.end()) target->second.EndAudit(*std::move(outcome));
}

// A table's first audit comes soon after the process starts, or it might never come.
void Auditor::StartNext() {
  const int64_t now_ms = shared_.context.environment.clock.NowMs();
  const int64_t first_ms = now_ms + std::min<Millis>(shared_.settings.audit_interval, std::chrono::minutes(1)).count();
  const auto start = [&](const catalog::TableName& name) {
    const auto target = targets_.find(name);
    running_ = target == targets_.end() ? nullptr : target->second.StartAudit(ranges_);
    if (running_) shared_.copier.AddIdleJob([audit = running_] { audit->Run(); });
    table_ = name;
    return running_ != nullptr;
  };
  if (!ranges_.empty() && start(table_)) return;
  ranges_.clear();
  std::multimap<int64_t, catalog::TableName> due;
  for (const catalog::TableName& name : targets_ | std::views::keys) {
    if (const int64_t due_ms = shared_.history.audit_due_ms.try_emplace(name, first_ms).first->second; due_ms <= now_ms)
      due.emplace(due_ms, name);
  }
  if (std::ranges::none_of(due | std::views::values, start)) shared_.history.audit_rest_until_ms = now_ms + 1'000;
}

}  // namespace meltrun::ingest::mirror
