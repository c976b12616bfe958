#pragma once

#include <map>

#include "base/arrow.h"
#include "iceberg/literal.h"
#include "iceberg/type.h"

namespace meltrun::iceberg {

// Turns batches of one row type into another: it reorders, widens and fills in fields at any depth.
// A value that its new type cannot hold exactly is an error.
class Projection {
 public:
  enum class Match { kById, kByName };

  // A field that `from` lacks takes its value from `constants`, else its initial default, else null.
  Projection(Type from, Type to, Match match, std::map<int, Literal> constants = {});

  // For a consumer that can use them: top-level strings may stay a dictionary's 32-bit indexes, and decimals narrow.
  void KeepCompact() { keeps_compact_ = true; }

  BatchPtr operator()(const arrow::RecordBatch& batch) const;

 private:
  arrow::ArrayVector Members(const arrow::ArrayVector& columns, int64_t rows, const Type& from, const Type& to,
                             const arrow::FieldVector& fields, bool keeps_compact = false) const;
  ArrayPtr Convert(const ArrayPtr& array, const Field& from, const Field& to, const DataTypePtr& type) const;
  ArrayPtr Filler(const Field& field, const DataTypePtr& type, int64_t rows) const;

  Type from_;
  Type to_;
  Match match_;
  std::map<int, Literal> constants_;
  SchemaPtr schema_;
  bool keeps_compact_ = false;
};

}  // namespace meltrun::iceberg
