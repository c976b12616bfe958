#pragma once

#include "live/writers.h"
#include "pipeline/state.h"

namespace meltrun::live {

inline constexpr Millis kSyncWaitMax = std::chrono::minutes(1);
// Takes the place of kGrace, since a user who waits anyway would rather wait for a slow writer than fail.
inline constexpr Millis kSyncGrace = std::chrono::seconds(10);

// Why a reader has nothing from a pipeline whose best answer had this status, like "does not answer".
std::string Excuse(Answer::Status status, const ingest::PipelineState& state);

// Whether writers with these shares of a source together read all of it.
inline bool IsWhole(double share) { return share > 0.999; }

// Has pipelines read all that their sources have, for one statement with --sync. Each pipeline does so once.
class Syncer {
 public:
  // With `commits`, the pipelines also commit what they have read.
  Syncer(WriterDirectory& directory, Clock& clock, bool commits);

  // Syncs the pipelines that write `table`. Returns true if any had not been synced before, so that the table must be
  // loaded again. Throws if one of them cannot be synced.
  bool Sync(const table::Table& table, const std::map<std::string, ingest::PipelineState>& pipelines);

 private:
  // What the writers of one pipeline have answered.
  struct Outcome {
    Answer::Status best = Answer::Status::kGone;
    double share = 0;
  };

  std::map<std::string, Outcome> Ask(const table::Table& table, const std::set<std::string>& patient_keys,
                                     int64_t deadline_ms);

  WriterDirectory& directory_;
  Clock& clock_;
  Request::Want want_;
  std::set<std::string> synced_keys_;           // See PipelineKey.
  std::map<std::string, std::string> excuses_;  // Of the pipelines that could not be synced, by their keys.
  std::set<std::string> silent_ids_;            // Of the writers that are not worth waiting for again.
};

// The error of a statement that cannot have a pipeline's latest rows.
Error CannotSync(const std::string& pipeline, const std::string& excuse);

}  // namespace meltrun::live
