#include "pipeline/stored_pipeline.h"

#include "pipeline/pipelines_table.h"
#include "table/commit/commit.h"

namespace meltrun::ingest {

table::Positions PositionsToChange(const table::Table& table, table::Change& change) {
  std::optional<table::Positions> stored = PositionsUnlessLost(table);
  change.forgets_positions = !stored;
  return std::move(stored).value_or(table::Positions());
}

std::map<std::string, StoredPipeline> StoredPipeline::FindAll(const table::Environment& environment) {
  const std::vector<catalog::TableName> names = environment.catalog.AllTables();
  std::vector<std::shared_ptr<table::Table>> tables(names.size());
  ForEachWaiting(names.size(), [&](size_t i) {
    try {
      tables[i] = std::make_shared<table::Table>(environment, names[i]);
    } catch (const Error& error) {
      // No pipeline can be writing a table that does not load.
      if (error.kind() == ErrorKind::kOutage) throw;
    }
  });
  std::erase(tables, nullptr);
  return In(tables);
}

std::map<std::string, StoredPipeline> StoredPipeline::In(const std::vector<std::shared_ptr<table::Table>>& tables) {
  std::map<std::string, StoredPipeline> pipelines;
  for (const std::shared_ptr<table::Table>& table : tables) {
    for (const auto& [name, state] : PipelineState::AllIn(table->metadata().properties)) {
      StoredPipeline& pipeline = pipelines.try_emplace(name, name).first->second;
      PipelineState& merged = pipeline.state_;
      const bool was_paused = merged.is_paused;
      const std::optional<double> rate = merged.sample_rate;
      std::set<std::string> routes(std::from_range, merged.routes);
      routes.insert_range(state.routes);
      if (pipeline.tables_.empty() || state.last_error_ms > merged.last_error_ms) merged = state;
      merged.routes.assign_range(routes);
      merged.is_paused = was_paused || state.is_paused;
      merged.sample_rate = rate ? rate : state.sample_rate;
      pipeline.tables_.push_back(table);
    }
  }
  return pipelines;
}

void StoredPipeline::ChangeTables(const Edit& edit) {
  std::vector<table::Proposal> proposals;
  for (const auto& table : tables_) {
    proposals.emplace_back(table.get(), [&] {
      table::Change change{.metadata = table->metadata()};
      PipelineState::Edit(change.metadata.properties, name_, [](PipelineState& state) { ++state.revision; });
      edit(*table, change);
      return change;
    });
  }
  // A mirror must not find a command in only some of its tables. It watches the first, so that one goes last in a
  // catalog without transactions.
  if (state_.is_mirror) {
    std::ranges::reverse(proposals);
    table::Commit(proposals);
  } else {
    for (const table::Proposal& one : proposals) table::Commit({&one, 1});
  }
}

void StoredPipeline::ChangeState(const std::function<void(PipelineState&)>& edit) {
  ChangeTables([&](const table::Table&, table::Change& change) {
    PipelineState::Edit(change.metadata.properties, name_, edit);
  });
}

void StoredPipeline::SetPaused(bool is_paused) {
  ChangeState([&](PipelineState& state) {
    state.is_paused = is_paused;
    state.has_failed &= is_paused;
  });
}

// Lost positions count as none, since commands are the way on from them.
std::multimap<std::string, Json> StoredPipeline::AllPositions(bool includes_held) const {
  std::multimap<std::string, Json> all;
  if (tables_.empty()) return all;
  const PipelinesTable pipelines(tables_[0]->environment());
  for (const auto& table : tables_) {
    if (includes_held || !PipelineState::In(*table, name_).value_or(PipelineState()).hold)
      all.merge(pipelines.Extended(*table, PositionsUnlessLost(*table).value_or(table::Positions())));
  }
  return all;
}

void StoredPipeline::Resnapshot(const std::set<catalog::TableName>& names) {
  ChangeTables([&](const table::Table& table, table::Change& change) {
    PipelineState::Edit(change.metadata.properties, name_, [&](PipelineState& state) {
      state.needs_copy |= names.contains(table.name());
      state.has_failed = false;
    });
    // An unfinished copy would otherwise be resumed.
    if (names.contains(table.name())) change.metadata.refs.erase(kStagingBranch);
  });
}

void StoredPipeline::Drop(const IsForgotten& is_forgotten) {
  ChangeTables([&](const table::Table& table, table::Change& change) {
    PipelineState::Remove(change.metadata.properties, name_);
    if (state_.is_mirror) RemoveRefsOfMirror(change.metadata);
    const auto others = PipelineState::AllIn(change.metadata.properties);
    for (const auto& [key, position] : PositionsToChange(table, change)) {
      if (is_forgotten && is_forgotten(key, position, others)) change.advances.push_back({key, position, Json()});
    }
  });
  if (!tables_.empty()) PipelinesTable(tables_[0]->environment()).Forget(name_);
}

std::vector<std::string> PauseServices(table::Change& rollback) {
  std::vector<std::string> names;
  for (const auto& [name, before] : PipelineState::AllIn(rollback.metadata.properties)) {
    if (!before.is_service) continue;
    PipelineState::Edit(rollback.metadata.properties, names.emplace_back(name), [](PipelineState& state) {
      ++state.revision;
      state.is_paused = true;
    });
  }
  return names;
}

}  // namespace meltrun::ingest
