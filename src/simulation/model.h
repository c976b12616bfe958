#pragma once

#include <fmt/format.h>

#include "pipeline/driver.h"
#include "simulation/world.h"
#include "testing/log.h"

namespace meltrun::simulation {

// The name of the one pipeline that all simulated writers run.
inline constexpr const char* kPipeline = "shop";

// What a simulated connector calls as it works, so that the scenario can inject faults and check on it.
struct SourceHooks {
  std::function<void(const ingest::FeedContext&)> on_open;  // Is called at the start of each attempt.
  std::function<void()> before_fetch;                       // May throw, and may let other actors run.
  std::function<void(Millis patience)> await_more;          // Waits at the source's present end.
  std::function<bool()> has_faults;                         // Whether the source may still go wrong by itself.
  std::function<void(int stream, int64_t offset)> on_acknowledge;
  std::function<int64_t(const catalog::TableName&)> furthest_offset;  // That the table has had in the first stream.
};

// A source of changes, and the rows that each of its tables must hold at any position in it. Every table has the
// columns id, value and note.
class Model {
 public:
  using Rows = std::multiset<std::string>;
  using Offsets = std::array<int64_t, 2>;  // The next offset in each stream. A source may use only the first.

  static std::string RowOf(int64_t id, int64_t value, std::string_view note) {
    return fmt::format("{}={}:{}", id, value, note);
  }

  // The columns that RowAt needs, of a table's row.
  static iceberg::Type ColumnsIn(const iceberg::Type& row) {
    return iceberg::Type::Struct({*row.Child("id"), *row.Child("value"), *row.Child("note")});
  }
  // The value of a long column, or -1 for null.
  static int64_t LongAt(const arrow::RecordBatch& rows, int column, int64_t row) {
    return rows.column(column)->IsNull(row) ? -1 : As<arrow::Int64Array>(*rows.column(column)).Value(row);
  }
  static std::string RowAt(const arrow::RecordBatch& rows, int64_t row) {
    return RowOf(LongAt(rows, 0, row), LongAt(rows, 1, row), As<arrow::StringArray>(*rows.column(2)).GetView(row));
  }

  virtual ~Model() = default;

  // The first table gets the most changes.
  virtual std::vector<catalog::TableName> tables() const = 0;
  // Whether the source has transactions, which its tables must commit together.
  virtual bool is_mirrored() const = 0;
  // The key under which tables store their position in the stream of that number.
  virtual std::string StreamOf(int stream) const = 0;
  virtual Offsets end() const = 0;
  virtual Rows RowsAt(const catalog::TableName& table, const Offsets& offsets) const = 0;

  // Adds random changes to the source, and returns how many.
  virtual int64_t Extend() = 0;
  // Gives `pipeline` a connector to this source, and its routes. `routes` has a plain one for each table.
  virtual void Connect(ingest::PipelineDefinition& pipeline, std::vector<ingest::RecordRoute> routes,
                       SourceHooks hooks) = 0;
};

}  // namespace meltrun::simulation
