#pragma once

#include <functional>
#include <stop_token>

#include "ingest/decode/fitter.h"
#include "ingest/source/source.h"
#include "table/commit/positions.h"
#include "table/write/table_writer.h"

namespace meltrun::ingest {

struct Report {
  int64_t records = 0;  // Committed.
  int64_t commits = 0;
  int64_t skipped_tombstones = 0;
};

struct PipelineOptions {
  DecodeOptions decode;
  table::TableWriter::Options write;
  Millis freshness = std::chrono::seconds(10);
  int64_t commit_rows = INT64_MAX;
  std::function<void(int64_t records_read, int64_t commits)> on_progress;
  std::function<void(const table::Table&, const Report& so_far)> on_commit;
  std::stop_token stop;  // Ends it as if the source had ended.
};

// Applies the records of `source`, which starts at the `stored` positions, to `table` until the source ends.
// Blocks are decoded on the pool, ahead of the writer, and applied in order.
// At a bad record, everything before it is committed and then the error is thrown.
Report RunPipeline(Source& source, const table::Positions& stored, table::Table& table, const PipelineOptions& options);

// The layout that the source's next records would give the table. It writes nothing.
Layout PreviewLayout(Source& source, const table::Table& table, const PipelineOptions& options);

}  // namespace meltrun::ingest
