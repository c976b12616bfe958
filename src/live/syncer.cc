#include "live/syncer.h"

namespace meltrun::live {

std::string Excuse(Answer::Status status, const ingest::PipelineState& state) {
  using enum Answer::Status;
  if (state.is_paused) return "is paused";
  switch (status) {
    case kSilent: return "does not answer";
    case kDenied: return "needs a token that may read (MELTRUN_READ_TOKEN)";
    case kStopped: return "has stopped";
    case kStarting: return "is starting, copying or waiting for its source";
    case kBusy:
    case kExpired: return "is busy";
    case kDone: return "answers for only a part of its source";
    default: return "is not running, or cannot be reached from here";
  }
}

Error CannotSync(const std::string& pipeline, const std::string& excuse) {
  return Error(
      fmt::format("cannot sync, as pipeline {} {}", pipeline, excuse),
      "Start it, or leave out --sync to read what there is. If it has ended for good, use meltrun pipeline drop.");
}

Syncer::Syncer(WriterDirectory& directory, Clock& clock, bool commits)
    : directory_(directory), clock_(clock), want_(commits ? Request::Want::kSyncAndCommit : Request::Want::kSync) {}

// All writers are asked, since a table does not know of a pipeline before that has committed to it.
std::map<std::string, Syncer::Outcome> Syncer::Ask(const table::Table& table, const std::set<std::string>& patient_keys,
                                                   int64_t deadline_ms) {
  using enum Answer::Status;
  std::vector<Writer> writers = directory_.All();
  std::erase_if(writers, [&](const Writer& one) {
    return synced_keys_.contains(one.pipeline_key) || excuses_.contains(one.pipeline_key) ||
           (silent_ids_.contains(one.id) && !patient_keys.contains(one.pipeline_key));
  });
  std::vector<Answer> answers(writers.size());
  ForEachWaiting(writers.size(), [&](size_t i) {
    const bool is_patient = patient_keys.contains(writers[i].pipeline_key) && !silent_ids_.contains(writers[i].id);
    answers[i] = AwaitDemand(writers[i], {want_, table.name()}, table.metadata().uuid, clock_, deadline_ms,
                             is_patient ? kSyncGrace : kGrace);
  });
  std::map<std::string, Outcome> outcomes;
  for (const auto& [writer, answer] : std::views::zip(writers, answers)) {
    if (answer.status == kSilent) silent_ids_.insert(writer.id);
    if (answer.status == kGone || answer.status == kForeign) continue;
    Outcome& outcome = outcomes[writer.pipeline_key];
    outcome = {std::max(outcome.best, answer.status), outcome.share + answer.share};
  }
  return outcomes;
}

bool Syncer::Sync(const table::Table& table, const std::map<std::string, ingest::PipelineState>& pipelines) {
  constexpr int64_t kResumeWaitMs = 12'000;
  const int64_t start_ms = clock_.NowMs();
  const int64_t deadline_ms = start_ms + kSyncWaitMax.count();
  const size_t synced_before = synced_keys_.size();
  const std::set keys(std::from_range, pipelines | std::views::keys | std::views::transform(PipelineKey));
  for (const std::string& name : pipelines | std::views::keys) {
    if (const auto excuse = excuses_.find(PipelineKey(name)); excuse != excuses_.end())
      throw CannotSync(name, excuse->second);
  }
  for (bool is_complete = false; !std::exchange(is_complete, true);) {
    std::map<std::string, Outcome> outcomes = Ask(table, keys, deadline_ms);
    for (const auto& [key, outcome] : outcomes) {
      if (IsWhole(outcome.share)) synced_keys_.insert(key);
    }
    for (const auto& [name, state] : pipelines) {
      const std::string key = PipelineKey(name);
      if (synced_keys_.contains(key) || (!state.follows && !outcomes.contains(key))) continue;
      // The processes of a pipeline may be sharing out its source anew, or not have seen yet that it was resumed.
      const Answer::Status best = outcomes[key].best;
      const bool is_resuming = best == Answer::Status::kStopped && !state.is_paused && !state.has_failed &&
                               clock_.NowMs() < start_ms + kResumeWaitMs;
      if ((best != Answer::Status::kDone && !is_resuming) || clock_.NowMs() >= deadline_ms)
        throw CannotSync(name, excuses_[key] = Excuse(best, state));
      is_complete = false;
    }
    if (!is_complete) clock_.Sleep(Millis(100));
  }
  return synced_keys_.size() > synced_before;
}

}  // namespace meltrun::live
