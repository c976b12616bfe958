#pragma once

#include <map>

#include "base/arrow.h"
#include "iceberg/literal.h"
#include "iceberg/type.h"

namespace meltrun::iceberg {

// Converts batches from one row type to another: it reorders, widens and fills in fields at any depth. It throws for a
// value that its new type cannot hold exactly.
class Projection {
 public:
  // How the fields of the two types are paired.
  enum class Match { kById, kByName };

  // A field that `from` lacks is filled with its entry in `constants` (by field id), else its initial default, else
  // null.
  Projection(Type from, Type to, Match match, std::map<int, Literal> constants = {});

  // Lets top-level columns stay in compact form: strings dictionary-encoded with 32-bit indexes, and decimals in 32 or
  // 64 bits. Call it only if the consumer accepts those.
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
