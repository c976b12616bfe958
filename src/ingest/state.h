#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "ingest/kafka/address.h"
#include "ingest/postgres/position.h"
#include "table/commit/change.h"
#include "table/table.h"

namespace meltrun::ingest {

// What each table of a pipeline says of it, in a property. Commands reach a running pipeline through it, from any
// machine, and it outlasts every process.
struct PipelineState {
  std::optional<KafkaAddress> kafka;          // Without settings, but for its group.
  std::optional<postgres::Address> postgres;  // Without secrets.
  bool is_service = false;                    // Whether it last ran under `run` or with --follow.

  std::vector<std::string> routes;  // What their vouchers' keys end in, which tells their positions' too.
  std::set<std::string> filters;    // Hashes of the conditions that its routes choose records by.
  Properties schema_ids;            // The one that each schema file has been used for, by the file's hash.

  // A pipeline starts again when this changes, and so finds what else has.
  int64_t revision = 0;
  bool is_paused = false;
  std::optional<double> sample_rate;
  bool needs_copy = false;  // Of this table alone.

  std::optional<std::string> last_error;  // It holds no value of any record.
  int64_t last_error_ms = 0;
  bool has_failed = false;  // Until it commits again.

  // By the pipelines' names.
  static std::map<std::string, PipelineState> AllIn(const Properties& properties);
  static std::optional<PipelineState> In(const table::Table& table, const std::string& name);

  // Starts from a new one if there is none.
  static void Edit(Properties& properties, const std::string& name, const std::function<void(PipelineState&)>& edit);
  static void Remove(Properties& properties, const std::string& name);
};

}  // namespace meltrun::ingest
