#include "connectors/mirror/hold_keeper.h"

#include "table/commit/commit.h"

namespace meltrun::ingest::mirror {
namespace {

Error HoldWasMoved(const catalog::TableName& name) {
  return Error(fmt::format("another process has moved {} into or out of a hold", name.ToString()),
               "Run the command again.", ErrorKind::kOvertaken);
}

}  // namespace

HoldKeeper::Stored HoldKeeper::StoredIn(const table::Table& table) const {
  PipelineState state = PipelineState::In(table, pipeline()).value_or(PipelineState());
  if (state.hold) state.hold->progress.reset();
  return {state.hold, state.absent_tables, state.passed_moment};
}

void HoldKeeper::Add(Target& target) {
  Destination& destination = target.destination();
  const Stored& stored = stored_[destination.name()] = StoredIn(destination.table());
  if (stored.hold) moments_[destination.name()] = stored.hold->moment;
  destination.Write([&](table::TableWriter& writer) {
    writer.SetCommitEdit(std::bind_front(&HoldKeeper::EditCommit, this, std::cref(target)));
  });
}

void HoldKeeper::Remove(Target& target) {
  stored_.erase(target.destination().name());
  moments_.erase(target.destination().name());
  target.destination().Write([](table::TableWriter& writer) { writer.SetCommitEdit(nullptr); });
}

bool HoldKeeper::is_unstored(const Target& target) const {
  Destination& destination = target.destination();
  return target.state() != Target::State::kStreaming && !moments_.contains(destination.name()) &&
         destination.table().exists();
}

// Holds share a moment unless a table has changed between them.
int64_t HoldKeeper::PresentMoment() const {
  int64_t latest = Hold::kNoMoment;
  int64_t passed = Hold::kNoMoment;
  for (const int64_t moment : moments_ | std::views::values) latest = std::max(latest, moment);
  for (const Stored& stored : stored_ | std::views::values) passed = std::max(passed, stored.passed_moment);
  return latest > passed ? latest : std::max(passed + 1, context_.environment.clock.NowMs());
}

// A small table is copied so soon that listing it would only cost commits.
std::map<std::string, Hold> HoldKeeper::AbsentTables() const {
  constexpr size_t kListedMax = 100;
  constexpr int64_t kSoonMs = 5'000;
  std::map<std::string, Hold> absent;
  for (const bool lists_faults : {true, false}) {
    for (const auto& [name, target] : targets_) {
      if (target.destination().table().exists() || absent.size() == kListedMax) continue;
      const bool is_listed = lists_faults ? target.fault().has_value()
                                          : context_.environment.clock.NowMs() > target.held_since_ms() + kSoonMs;
      if (const std::optional<Hold> hold = is_listed ? target.hold() : std::nullopt) absent[name.ToString()] = *hold;
    }
  }
  return absent;
}

table::Change HoldKeeper::ChangeFor(Destination& destination, const Stored& wanted) const {
  const table::Table& table = destination.table();
  table::Change change{.metadata = table.metadata()};
  Properties& properties = change.metadata.properties;
  if (wanted.hold && wanted.hold->moment != Hold::kNoMoment) RequireUnmoved(table, destination.positions().Unmoved());
  if (targets_.at(table.name()).is_waiting()) properties.erase(kProgressProperty);
  if (destination.store_state()) destination.store_state()(properties, destination.is_announced());
  if (!PipelineState::AllIn(properties).contains(pipeline())) return change;  // The pipeline has been dropped.
  PipelineState::Edit(properties, pipeline(), [&](PipelineState& state) {
    if (state.hold && !stored_.at(table.name()).hold) throw HoldWasMoved(table.name());
    state.hold = wanted.hold;
    state.absent_tables = wanted.absent_tables;
  });
  return change;
}

void HoldKeeper::Store() {
  for (Target& target : targets_ | std::views::values) {
    table::Table& table = target.destination().table();
    if (!table.exists() && target.has_table()) table.Refresh();
  }
  const int64_t moment = PresentMoment();
  std::map<std::string, Hold> absent = AbsentTables();
  std::map<Destination*, Stored> changes;
  std::vector<table::Proposal> proposals;
  for (auto& [name, target] : targets_) {
    Destination& destination = target.destination();
    if (!destination.table().exists()) continue;
    const Stored& stored = stored_.at(name);
    // The hold of a copy that has been handed over ends in the commit that publishes it.
    Stored wanted{target.handover() ? stored.hold : target.hold(), std::exchange(absent, {}), stored.passed_moment};
    const bool was_in_step = destination.is_announced() && !destination.positions().latest().empty();
    if (wanted.hold) wanted.hold->moment = stored.hold ? stored.hold->moment : was_in_step ? moment : Hold::kNoMoment;
    if (wanted == stored) continue;
    proposals.emplace_back(&destination.table(),
                           [&, &own = changes[&destination] = wanted] { return ChangeFor(destination, own); });
  }
  if (proposals.empty()) return;
  table::Commit(proposals);
  for (const auto& [destination, stored] : changes) {
    stored_[destination->name()] = stored;
    if (stored.hold) moments_[destination->name()] = stored.hold->moment;
    destination->MarkAnnounced();
    if (context_.options.on_commit) context_.options.on_commit(destination->table());
  }
}

std::set<std::string> HoldKeeper::NeededTags() const {
  std::set<std::string> tags;
  for (const auto& [name, moment] : moments_) {
    if (!targets_.at(name).handover()) tags.insert(TagOfMoment(moment));
  }
  return tags;
}

void HoldKeeper::MarkStaleTags() {
  const std::set<std::string> needed = NeededTags();
  const auto is_stale = [&](const std::string& ref) {
    return ref.starts_with(kMomentTagPrefix) && !needed.contains(ref);
  };
  for (Target& target : targets_ | std::views::values) {
    const table::Table& table = target.destination().table();
    if (table.exists() && std::ranges::any_of(table.metadata().refs | std::views::keys, is_stale)) target.MarkChanged();
  }
}

void HoldKeeper::EditCommit(const Target& target, iceberg::TableMetadata& table) const {
  const catalog::TableName& name = target.destination().name();
  // The published snapshot has the branch's files, so the branch's own must not be left to expire.
  if (const std::optional<int64_t> id = target.handover().and_then(&Target::Handover::staged_snapshot_id)) {
    if (!table.refs.contains(kStagingBranch) || table.refs[kStagingBranch].snapshot_id != id)
      throw BranchWasMoved(name);
    table.snapshots.erase(*id);
  }
  table.properties.erase(kProgressProperty);
  const std::set<std::string> needed = NeededTags();
  std::erase_if(table.refs, [&](const auto& ref) {
    return ref.first == kStagingBranch || (ref.first.starts_with(kMomentTagPrefix) && !needed.contains(ref.first));
  });
  if (!PipelineState::AllIn(table.properties).contains(pipeline())) return;
  PipelineState::Edit(table.properties, pipeline(), [&](PipelineState& state) {
    if (state.hold && !target.handover()) throw HoldWasMoved(name);
    const int64_t passed = state.passed_moment;
    const int64_t in_step_until = state.hold                            ? state.hold->moment
                                  : target.destination().is_announced() ? INT64_MAX
                                                                        : passed;
    for (const int64_t moment : moments_ | std::views::values) {
      state.passed_moment = std::max(state.passed_moment, moment);
      if (moment > passed && moment <= in_step_until && table.current_snapshot() &&
          needed.contains(TagOfMoment(moment)))
        table.refs[TagOfMoment(moment)] = {table.current_snapshot()->id, "tag"};
    }
    if (!target.handover()) return;
    state.hold.reset();
    state.needs_copy &= !target.handover()->is_from_source;
    if (!target.last_repair().empty()) state.last_repair = target.last_repair();
  });
}

void HoldKeeper::NoteCommitted() {
  if (moments_.empty()) return;
  for (auto& [name, target] : targets_) {
    if (target.state() != Target::State::kStreaming) continue;
    stored_[name] = StoredIn(target.destination().table());
    moments_.erase(name);
  }
}

}  // namespace meltrun::ingest::mirror
