#pragma once

#include "base/arrow.h"
#include "iceberg/type.h"

// Conversions between Iceberg types and Arrow types.
namespace meltrun::iceberg {

// These convert to Arrow, keeping field ids as metadata. They throw for a type that meltrun cannot read, naming the
// column.
FieldPtr ToArrow(const Field& field);
SchemaPtr ToArrow(const Type& row);
// These return the nearest Iceberg type, with field ids where the Arrow metadata has them.
Type FromArrow(const arrow::Schema& schema);
Field FromArrow(const arrow::Field& field);

// Returns the values of the possibly nested field at `path`. A value is null wherever a struct that encloses it is
// null.
ArrayPtr ColumnAt(const arrow::RecordBatch& batch, const FieldPath& path);

}  // namespace meltrun::iceberg
