// Small helpers that many unit tests share.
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

// Matches a function that throws an Error whose message contains `part`.
inline auto FailsWith(const std::string& part) { return testing::ThrowsMessage<Error>(testing::HasSubstr(part)); }

// The number in an environment variable, or `usual` if the variable is not set.
inline int NumberIn(const char* variable, int usual) {
  const std::string given = FirstVariable({variable});
  return given.empty() ? usual : std::stoi(given);
}
// How many seeds a random test runs, and the first of them. Set the variables for a longer run, or to repeat one seed.
inline int SeedCount(int usual) { return NumberIn("MELTRUN_SEEDS", usual); }
inline int FirstSeed() { return NumberIn("MELTRUN_FIRST_SEED", 0); }

// Random choices that depend only on a seed.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}
  int64_t Below(int64_t limit) { return static_cast<int64_t>(engine_() % limit); }
  template <class T>
  T Among(std::initializer_list<T> choices) {
    return choices.begin()[Below(std::ssize(choices))];
  }
  // An integer of either sign, whose number of bits is uniformly distributed.
  int64_t AnyInteger() { return static_cast<int64_t>(engine_()) >> Below(64); }

 private:
  std::mt19937_64 engine_;
};

// A new folder, which is deleted with its contents when this is destroyed.
class TemporaryFolder {
 public:
  TemporaryFolder() { std::filesystem::create_directory(path); }
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  const std::filesystem::path path = std::filesystem::temp_directory_path() / ("meltrun-test-" + RandomUuid());
};

// The metadata of an empty table. `columns` is like "id long, name string", and their field ids start at 1.
inline iceberg::TableMetadata TableOf(const std::string& columns, const std::string& partition_by = "") {
  iceberg::TableMetadata table{.schemas = {{.row = iceberg::Type::Struct({})}}};
  EvolveSchema(table, iceberg::ParseType("struct<" + columns + ">"));
  table.specs = {iceberg::ParsePartitionSpec(partition_by, table.schema().row)};
  return table;
}

inline iceberg::Type RowOf(const std::string& columns) { return TableOf(columns).schema().row; }

// A batch of rows of type `row`. `json` is an array of rows, each an array of values.
inline BatchPtr BatchOf(const iceberg::Type& row, const std::string& json) {
  const SchemaPtr schema = ToArrow(row);
  const ArrayPtr rows = Unwrap(arrow::json::ArrayFromJSONString(arrow::struct_(schema->fields()), json));
  return arrow::RecordBatch::Make(schema, rows->length(), As<arrow::StructArray>(*rows).fields());
}

// Validates a batch, and returns its rows as JSON objects, one after another.
inline std::string TextOf(const arrow::RecordBatch& batch) {
  Check(batch.ValidateFull());
  const ArrayPtr rows = Unwrap(batch.ToStructArray());
  std::string text;
  for (int64_t row = 0; row < rows->length(); ++row)
    AppendAsJson(text, iceberg::FromArrow(*batch.schema()), *rows, row);
  return text;
}

}  // namespace meltrun::test
