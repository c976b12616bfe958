#pragma once

#include <absl/container/flat_hash_set.h>

#include "base/arrow.h"
#include "base/error.h"
#include "iceberg/type.h"
#include "ingest/postgres/shape.h"

namespace meltrun::ingest::postgres {

// The type that holds all of a column's values. For one that Iceberg has nothing like, that is its text.
iceberg::Type NaturalType(const Shape::Column& column);
// Whether it is a `numeric` that no one decimal type holds. See numbers.h.
bool ScaleFollowsValues(const Shape::Column& column);

// The values that the infinities and the time 24:00 become, which Iceberg lacks.
struct Ends {
  int64_t first;
  int64_t last;

  bool Has(int64_t value) const { return value == first || value == last; }
};
bool HasEnds(iceberg::TypeId type);
Ends EndsOf(iceberg::TypeId type);

// Thrown at a value that the mirror's column cannot hold.
struct UnfitValue : Error {
  // `complaint` follows the column's name, and shows values only after a colon.
  UnfitValue(const std::string& column, const std::string& complaint);
  explicit UnfitValue(const Error& error) : Error(error) {}
};

// How a column's values are to be read, and what has been seen among them.
struct ColumnState {
  enum End { kFirstItself = 1, kFirstAsStandIn = 2, kLastItself = 4, kLastAsStandIn = 8 };

  bool is_padded = false;  // As char(n) is. The padding is dropped, as it is by PostgreSQL's cast to text.
  bool is_key = false;     // Only set if its type has Ends.
  bool is_enum = false;
  // The Ends that a key has had. One that came both as itself and for an infinity would make one key of two.
  int ends = 0;
  std::optional<int> wanted_scale;          // At which a decimal would have held the value that it refused.
  absl::flat_hash_set<std::string> labels;  // Those that an enum has had.
};
using ColumnStates = std::map<std::string, ColumnState>;

// Sets how the columns of `row` are read, and keeps what has been seen.
void DescribeColumns(const Shape& shape, const iceberg::Type& row, ColumnStates& states);

// Appends values to a builder of the field's type, and throws an UnfitValue at one that the type cannot hold exactly.
class ValueWriter {
 public:
  ValueWriter(const iceberg::Field& field, arrow::ArrayBuilder& builder, ColumnState& state)
      : field_(field), builder_(builder), state_(state) {}

  // As the server prints it under the settings of a Database.
  void AppendText(std::string_view text);
  void AppendNull() { Check(builder_.AppendNull()); }

  // Whether AppendBinary takes the column's values as the server sends them.
  bool TakesBinary(const Shape::Column& column) const;
  void AppendBinary(Oid type, std::string_view bytes);

 private:
  // These three return false for text that the type cannot hold. The last two take their value off the front of it.
  bool PutText(const iceberg::Type& type, arrow::ArrayBuilder& builder, std::string_view text);
  bool PutArray(const iceberg::Type& list, arrow::ArrayBuilder& builder, std::string_view& text);
  bool PutElement(const iceberg::Type& type, arrow::ArrayBuilder& builder, std::string_view& text);
  // For a date, a time or a timestamp. `is_stand_in` if it is what an infinity or 24:00 has become.
  template <class Builder, class T>
  bool PutInstant(arrow::ArrayBuilder& builder, std::optional<T> value, bool is_stand_in);
  void NoteEnd(int64_t value, bool is_stand_in);
  [[noreturn]] void Refuse(std::string_view text) const;

  const iceberg::Field& field_;
  arrow::ArrayBuilder& builder_;
  ColumnState& state_;
};

// Rows that are written a value at a time.
class RowWriter {
 public:
  // `states` must outlive it. Without them, values are read as they are.
  explicit RowWriter(iceberg::Type row, ColumnStates* states = nullptr);

  const iceberg::Type& row() const { return row_; }
  ValueWriter& operator[](size_t column) { return values_[column]; }
  int32_t size() const { return static_cast<int32_t>(builders_[0]->length()); }
  BatchPtr Finish();

 private:
  iceberg::Type row_;
  SchemaPtr schema_;
  ColumnStates plain_states_;
  std::vector<std::unique_ptr<arrow::ArrayBuilder>> builders_;
  std::vector<ValueWriter> values_;
};

}  // namespace meltrun::ingest::postgres
