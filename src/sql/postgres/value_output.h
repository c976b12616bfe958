#pragma once

#include <absl/time/time.h>

#include "sql/chunk_exporter.h"
#include "sql/postgres/types.h"

namespace meltrun::sql::postgres {

// Microseconds and days from 1970 to 2000, where PostgreSQL's binary times count from.
inline constexpr int32_t kEpochDays = 10'957;
inline constexpr int64_t kEpochMicros = kEpochDays * duckdb::Interval::MICROS_PER_DAY;

// Writes one column's values as PostgreSQL does, as text or in its binary format.
class ColumnEncoder {
 public:
  // The values are of `type`, and are written as the type that ColumnOf gives. Times with a zone are shown in `zone`.
  ColumnEncoder(duckdb::ClientContext& context, const duckdb::LogicalType& type, bool is_binary, absl::TimeZone zone);

  // Starts on other values.
  void Load(duckdb::Vector& values, duckdb::idx_t count);
  // Appends a value to `out`. For a null it appends nothing, and returns false.
  bool Append(duckdb::idx_t row, std::string& out) const;

 private:
  template <class T>
  const T& At(duckdb::idx_t row) const {
    return duckdb::FlatVector::GetDataUnsafe<T>(*values_)[row];
  }
  int64_t MicrosAt(duckdb::idx_t row) const;
  void LoadAsJson(duckdb::Vector& values, duckdb::idx_t count);
  void AppendText(duckdb::idx_t row, std::string& out) const;
  void AppendBinary(duckdb::idx_t row, std::string& out) const;
  void AppendTextArray(duckdb::list_entry_t items, std::string& out) const;
  void AppendBinaryArray(duckdb::list_entry_t items, std::string& out) const;

  duckdb::ClientContext& context_;
  const Oid oid_;
  const bool is_binary_;
  const absl::TimeZone zone_;
  duckdb::LogicalType held_type_;  // What the values are cast to.
  std::unique_ptr<duckdb::Vector> values_;
  std::unique_ptr<ColumnEncoder> elements_;  // For an array.
  std::unique_ptr<ChunkExporter> nested_;    // For values that become JSON.
};

}  // namespace meltrun::sql::postgres
