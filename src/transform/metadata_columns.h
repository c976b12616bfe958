#pragma once

#include <array>

#include "base/arrow.h"
#include "iceberg/type.h"

// The columns of --metadata-columns, which say where and when a change comes from.
namespace meltrun::ingest {

inline constexpr const char* kSourceTimeColumn = "_source_time";
inline constexpr const char* kIngestedAtColumn = "_ingested_at";
inline constexpr const char* kSourcePositionColumn = "_source_position";
inline constexpr const char* kSourceTableColumn = "_source_table";
inline constexpr std::array<std::string_view, 4> kMetadataColumns = {kSourceTimeColumn, kIngestedAtColumn,
                                                                     kSourcePositionColumn, kSourceTableColumn};

iceberg::Field MetadataField(const std::string& name);

// The system's time in microseconds.
int64_t NowUs();

// What a feed knows about one change.
struct ChangeOrigin {
  std::optional<int64_t> time_us;
  std::string position;
  std::string table;
};

// Builds some of those columns for a feed's rows, or for its old keys.
class MetadataColumnBuilder {
 public:
  explicit MetadataColumnBuilder(const std::vector<std::string>& names);

  bool empty() const { return columns_.empty(); }
  bool has(std::string_view name) const { return std::ranges::contains(columns_, name, &Column::name); }
  // Gives that origin to all rows below `count` that have none yet.
  void FillTo(int64_t count, const ChangeOrigin& origin);
  // Returns `rows` with the columns, and starts anew.
  BatchPtr AddTo(BatchPtr rows);

 private:
  struct Column {
    std::string_view name;  // Points into kMetadataColumns.
    FieldPtr field;
    std::unique_ptr<arrow::ArrayBuilder> values;
  };

  std::vector<Column> columns_;
  int64_t now_us_ = 0;  // The time of the batch's first row.
};

}  // namespace meltrun::ingest
