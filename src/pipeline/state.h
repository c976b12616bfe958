#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "pipeline/hold.h"
#include "table/commit/change.h"
#include "table/table.h"

namespace meltrun::ingest {

// A pipeline's state, which each of its tables stores in a property. Commands reach a running pipeline through it, from
// any machine, and it outlasts every process.
struct PipelineState {
  // The name of the pipeline's kind of connector, and the source's address without secrets, in a form that the
  // connector chooses. Both are empty if commands need no address, as with files.
  std::string source_kind;
  Json source;
  // Whether the table mirrors a table of the source, and so must hold nothing else. See IsMirrorOf.
  bool is_mirror = false;
  bool is_service = false;  // Whether the pipeline last ran under `run` or with --follow.
  bool follows = false;     // Whether the pipeline last followed a source that can replay, and so should be running.
  bool is_live = false;     // Whether that run offered its uncommitted rows to readers.

  std::vector<std::string> routes;  // For each route, what its voucher keys end in. See Route::VoucherKey.
  std::set<std::string> filters;    // Hashes of the conditions that the routes choose records by.
  Properties schema_ids;            // The schema id that each schema file has been used for, by the file's hash.

  // Every command raises this. A running pipeline then restarts, and so finds what the command has changed.
  int64_t revision = 0;
  bool is_paused = false;
  std::optional<double> sample_rate;  // Set by `pipeline sample`, in place of the configured rate.
  bool needs_copy = false;            // Whether `pipeline resnapshot` has asked for a new copy of this table.

  // These are about one table of a mirror, and so differ from table to table.
  std::optional<Hold> hold;
  int64_t passed_moment = Hold::kNoMoment;  // The latest moment of a hold that the table has changed after.
  std::string last_repair;                  // When the audit last found wrong rows in it, and how many.
  // The tables that a mirror has not created yet, by their names. Only one of its tables stores these.
  std::map<std::string, Hold> absent_tables;

  std::optional<std::string> last_error;  // Without any value of a record.
  int64_t last_error_ms = 0;
  bool has_failed = false;  // Whether the pipeline has stopped at that error. Its next commit clears this.

  // The states that a table's properties hold, by the pipelines' names.
  static std::map<std::string, PipelineState> AllIn(const Properties& properties);
  // The state of the pipeline `name`, if the table has it.
  static std::optional<PipelineState> In(const table::Table& table, const std::string& name);

  // Changes the state of the pipeline `name` in a table's properties, or adds one.
  static void Edit(Properties& properties, const std::string& name, const std::function<void(PipelineState&)>& edit);
  static void Remove(Properties& properties, const std::string& name);
};

// Whether a mirror of this kind of source has described its source table in a table's properties.
bool IsMirrorOf(const Properties& properties, const std::string& source_kind);

// When the pipeline made the last of its commits that the table still has. Nothing if there is none.
std::optional<int64_t> LastCommitMs(const table::Table& table, const std::string& pipeline);

}  // namespace meltrun::ingest
