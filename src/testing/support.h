// Shared by unit tests.
#pragma once

#include <arrow/json/from_string.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <random>

#include "base/error.h"
#include "base/machine.h"
#include "base/random.h"
#include "iceberg/arrow_types.h"
#include "iceberg/evolution.h"
#include "iceberg/json_value.h"

namespace meltrun::test {

inline auto FailsWith(const std::string& part) { return testing::ThrowsMessage<Error>(testing::HasSubstr(part)); }

inline int NumberIn(const char* variable, int usual) {
  const std::string given = FirstVariable({variable});
  return given.empty() ? usual : std::stoi(given);
}
// These ask for a longer run, or for one seed again.
inline int SeedCount(int usual) { return NumberIn("MELTRUN_SEEDS", usual); }
inline int FirstSeed() { return NumberIn("MELTRUN_FIRST_SEED", 0); }

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}
  int64_t Below(int64_t limit) { return static_cast<int64_t>(engine_() % limit); }
  template <class T>
  T Among(std::initializer_list<T> choices) {
    return choices.begin()[Below(std::ssize(choices))];
  }
  // Of any magnitude, small ones as likely as large.
  int64_t AnyInteger() { return static_cast<int64_t>(engine_()) >> Below(64); }

 private:
  std::mt19937_64 engine_;
};

class TemporaryFolder {
 public:
  TemporaryFolder() { std::filesystem::create_directory(path); }
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  const std::filesystem::path path = std::filesystem::temp_directory_path() / ("meltrun-test-" + RandomUuid());
};

// A table whose columns are "id long, name string", numbered from 1.
inline iceberg::TableMetadata TableOf(const std::string& columns, const std::string& partition_by = "") {
  iceberg::TableMetadata table{.schemas = {{.row = iceberg::Type::Struct({})}}};
  EvolveSchema(table, iceberg::ParseType("struct<" + columns + ">"));
  table.specs = {iceberg::ParsePartitionSpec(partition_by, table.schema().row)};
  return table;
}

inline iceberg::Type RowOf(const std::string& columns) { return TableOf(columns).schema().row; }

// `json` is an array of rows, each an array of values.
inline BatchPtr BatchOf(const iceberg::Type& row, const std::string& json) {
  const SchemaPtr schema = ToArrow(row);
  const ArrayPtr rows = Unwrap(arrow::json::ArrayFromJSONString(arrow::struct_(schema->fields()), json));
  return arrow::RecordBatch::Make(schema, rows->length(), As<arrow::StructArray>(*rows).fields());
}

inline std::string TextOf(const arrow::RecordBatch& batch) {
  Check(batch.ValidateFull());
  const ArrayPtr rows = Unwrap(batch.ToStructArray());
  std::string text;
  for (int64_t row = 0; row < rows->length(); ++row)
    AppendAsJson(text, iceberg::FromArrow(*batch.schema()), *rows, row);
  return text;
}

}  // namespace meltrun::test
