#pragma once

#include <map>
#include <set>

#include "pipeline/state.h"
#include "table/commit/rollback.h"

namespace meltrun::ingest {

// A pipeline as its tables store it. Commands work through this, whether or not the pipeline is running.
class StoredPipeline {
 public:
  // Edits the commit that a command makes to one table.
  using Edit = std::function<void(const table::Table&, table::Change&)>;
  // Says whether a dropped pipeline's position is removed from a table, given the table's other pipelines.
  using IsForgotten = std::function<bool(const std::string& key, const Json& position,
                                         const std::map<std::string, PipelineState>& others)>;

  // All pipelines by their names. It loads every table of the catalog.
  static std::map<std::string, StoredPipeline> FindAll(const table::Environment& environment);
  // The pipelines that `tables` store, by their names.
  static std::map<std::string, StoredPipeline> In(const std::vector<std::shared_ptr<table::Table>>& tables);

  // A pipeline that has no table yet.
  explicit StoredPipeline(std::string name) : name_(std::move(name)) {}

  const std::string& name() const { return name_; }
  const std::vector<std::shared_ptr<table::Table>>& tables() const { return tables_; }
  // The tables' states as one: paused or failed if any says so, and with the latest error.
  const PipelineState& state() const { return state_; }
  // The positions that its tables go on from. A key comes once for each table that has it.
  std::multimap<std::string, Json> AllPositions(bool includes_held = true) const;

  // Commits to each table. This raises the state's revision, so a running pipeline restarts.
  void ChangeTables(const Edit& edit);
  // The same for a change to the state alone.
  void ChangeState(const std::function<void(PipelineState&)>& edit);
  // Resuming also lets a pipeline that has failed try again.
  void SetPaused(bool is_paused);
  // Has a mirror copy these of its tables again, now or when it next runs.
  void Resnapshot(const std::set<catalog::TableName>& names);
  // Removes the pipeline's state from its tables, and the positions that `is_forgotten` chooses. A running pipeline
  // ends.
  void Drop(const IsForgotten& is_forgotten = nullptr);

 private:
  std::string name_;
  std::vector<std::shared_ptr<table::Table>> tables_;
  PipelineState state_;
};

// The table's positions, for a command that is about to move them in `change`. Positions that a rollback by another
// engine has lost count as none, and `change` then gives them up for good.
table::Positions PositionsToChange(const table::Table& table, table::Change& change);

// Adds to a rollback that it pauses the pipelines which would at once write the rows again. Returns their names.
std::vector<std::string> PauseServices(table::Change& rollback);

}  // namespace meltrun::ingest
