#pragma once

#include <absl/container/flat_hash_set.h>

#include "base/arrow.h"
#include "base/error.h"
#include "connectors/postgres/table_definition.h"
#include "iceberg/type.h"

namespace meltrun::ingest::postgres {

// Returns the Iceberg type for a column. A type that has no counterpart in Iceberg becomes a string.
iceberg::Type NaturalType(const TableDefinition::Column& column);
// Whether the column is a `numeric` whose possible values no single decimal type holds. See numbers.h.
bool ScaleFollowsValues(const TableDefinition::Column& column);

// The first and last values of a date or time type. They stand in for -infinity, infinity and the time 24:00, which
// Iceberg lacks.
struct RangeEnds {
  int64_t first;
  int64_t last;

  bool Has(int64_t value) const { return value == first || value == last; }
};
// Whether `type` is a date, a time or a timestamp, for which RangeEndsOf may be called.
bool HasRangeEnds(iceberg::TypeId type);
RangeEnds RangeEndsOf(iceberg::TypeId type);

// Thrown for a source value that the Iceberg column's type cannot hold.
struct UnfitValue : Error {
  // The message is "column <column> <problem>". `problem` may show values only after a colon.
  UnfitValue(const std::string& column, const std::string& problem);
  explicit UnfitValue(const Error& error) : Error(error) {}
};

// How a column's values are to be converted, and what has been seen among them so far.
struct ColumnState {
  enum End { kFirstItself = 1, kFirstAsStandIn = 2, kLastItself = 4, kLastAsStandIn = 8 };

  bool is_padded = false;  // Whether it is a char(n). The padding is dropped, as by PostgreSQL's cast to text.
  bool is_key = false;     // Whether it is a key column whose type has RangeEnds.
  bool is_enum = false;
  // A bit set of the RangeEnds that a key column has had. If one came both as itself and as a stand-in, two distinct
  // keys would merge.
  int ends = 0;
  std::optional<int> wanted_scale;          // The scale at which a decimal would have held the last unfit value.
  absl::flat_hash_set<std::string> labels;  // The enum labels that have been seen.
};
using ColumnStates = std::map<std::string, ColumnState>;  // By column name.

// The wanted scales of the columns that have one.
std::map<std::string, int> WantedScalesIn(const ColumnStates& states);
// Sets the `is_` flags in `states` for the columns of `row`. What has been seen so far is kept.
void DescribeColumns(const TableDefinition& definition, const iceberg::Type& row, ColumnStates& states);

// Converts one column's PostgreSQL values and appends them to an Arrow builder of the field's type. Throws UnfitValue
// for a value that the type cannot hold exactly.
class ValueWriter {
 public:
  ValueWriter(const iceberg::Field& field, arrow::ArrayBuilder& builder, ColumnState& state)
      : field_(field), builder_(builder), state_(state) {}

  // `text` is a value as the server prints it in a Database session.
  void AppendText(std::string_view text);
  void AppendNull() { Check(builder_.AppendNull()); }

  // Whether AppendBinary can convert this column's values from PostgreSQL's binary format.
  bool TakesBinary(const TableDefinition::Column& column) const;
  void AppendBinary(Oid type, std::string_view bytes);

 private:
  // These three return false for text that the type cannot hold. PutArray and PutElement consume their value from the
  // front of `text`.
  bool PutText(const iceberg::Type& type, arrow::ArrayBuilder& builder, std::string_view text);
  bool PutArray(const iceberg::Type& list, arrow::ArrayBuilder& builder, std::string_view& text);
  bool PutElement(const iceberg::Type& type, arrow::ArrayBuilder& builder, std::string_view& text);
  // Appends a date, a time or a timestamp. `is_stand_in` says that the source value was an infinity or 24:00.
  template <class Builder, class T>
  bool PutInstant(arrow::ArrayBuilder& builder, std::optional<T> value, bool is_stand_in);
  void NoteEnd(int64_t value, bool is_stand_in);
  [[noreturn]] void Refuse(std::string_view text) const;

  const iceberg::Field& field_;
  arrow::ArrayBuilder& builder_;
  ColumnState& state_;
};

// Builds a batch of rows, with one ValueWriter for each column.
class RowWriter {
 public:
  // `states` must outlive the writer. If it is null, every column has the default ColumnState.
  explicit RowWriter(iceberg::Type row, ColumnStates* states = nullptr);

  const iceberg::Type& row() const { return row_; }
  ValueWriter& operator[](size_t column) { return values_[column]; }
  int32_t size() const { return static_cast<int32_t>(builders_[0]->length()); }
  // Returns the rows written so far, and starts a new batch.
  BatchPtr Finish();

 private:
  iceberg::Type row_;
  SchemaPtr schema_;
  ColumnStates plain_states_;
  std::vector<std::unique_ptr<arrow::ArrayBuilder>> builders_;
  std::vector<ValueWriter> values_;
};

}  // namespace meltrun::ingest::postgres
