#include "pipeline/cut_committer.h"

namespace meltrun::ingest {
namespace {

// Gives the tables of a round their positions.
std::vector<Destination*> AdvanceTables(const Cut::Round& round) {
  std::vector<Destination*> tables;
  for (const auto& [destination, positions] : round) {
    for (const auto& [key, position] : positions) destination->positions().Advance(key, position);
    tables.push_back(destination);
  }
  return tables;
}

// A commit to a remote store mostly waits, so more of those than there are cores run at a time.
int CommittersFor(const std::vector<Destination*>& tables, const ThreadPool& pool) {
  constexpr int kRemoteCommitters = 16;
  const bool is_remote = std::ranges::any_of(tables, [](Destination* one) { return one->table().IsRemote(); });
  return std::min(static_cast<int>(tables.size()), std::max(pool.size(), is_remote ? kRemoteCommitters : 0));
}

}  // namespace

void CutCommitter::Commit(const Cut& cut, const std::function<void()>& meanwhile) {
  for (Destination* destination : AdvanceTables(cut.side_tables)) CommitTogether({destination});
  // A pipeline's only table would save nothing by committing to another.
  const bool may_be_quiet = context_.destinations.all().size() > 1;
  for (const Cut::Round& round : cut.rounds) {
    std::vector<Destination*> changed;
    std::vector<Destination*> quiet;
    for (Destination* table : AdvanceTables(round))
      (may_be_quiet && table->IsQuiet() ? quiet : changed).push_back(table);
    CommitRound(changed, cut.is_atomic, &round == &cut.rounds.back() ? meanwhile : nullptr);
    if (!quiet.empty() && !context_.destinations.StoreAsQuiet(quiet)) CommitRound(quiet, cut.is_atomic, nullptr);
  }
}

void CutCommitter::CommitRound(const std::vector<Destination*>& tables, bool is_atomic,
                               const std::function<void()>& meanwhile) {
  if (!is_atomic) return CommitEach(tables, meanwhile);
  if (tables.empty()) return;
  CommitTogether(tables);
  ++context_.committed.commits;
}

void CutCommitter::CommitTogether(const std::vector<Destination*>& tables) const {
  Destination::CommitTogether(tables);
  for (Destination* destination : tables) Announce(*destination);
}

void CutCommitter::CommitEach(const std::vector<Destination*>& tables, const std::function<void()>& meanwhile) {
  const int helpers = CommittersFor(tables, context_.environment.pool) - (meanwhile ? 0 : 1);
  if (helpers > (committers_ ? committers_->size() : 0)) committers_ = std::make_unique<ThreadPool>(helpers);
  std::vector<Destination*> begun;
  for (Destination* destination : tables) {
    if (destination->BeginCommit(helpers > 0 ? committers_.get() : nullptr)) begun.push_back(destination);
  }
  if (meanwhile) meanwhile();
  std::exception_ptr lost_value;
  for (Destination* destination : begun) {
    try {
      destination->FinishCommit();
      ++context_.committed.commits;
      Announce(*destination);
    } catch (const table::LostValue&) {
      if (!lost_value) lost_value = std::current_exception();
    }
  }
  if (lost_value) std::rethrow_exception(lost_value);
}

void CutCommitter::Announce(Destination& destination) const {
  if (!context_.options.on_commit) return;
  context_.options.on_commit(destination.table());
  if (destination.tombstones().exists()) context_.options.on_commit(destination.tombstones());
}

}  // namespace meltrun::ingest
