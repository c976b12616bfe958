#pragma once

#include "base/arrow.h"
#include "iceberg/type.h"

// Iceberg types as Arrow types.
namespace meltrun::iceberg {

// Throws for an opaque type, naming the column.
FieldPtr ToArrow(const Field& field);
SchemaPtr ToArrow(const Type& row);
// The nearest Iceberg type, with field ids where the schema has them.
Type FromArrow(const arrow::Schema& schema);
Field FromArrow(const arrow::Field& field);

// The values of a field in `batch`, null where a struct above it is null.
ArrayPtr ColumnAt(const arrow::RecordBatch& batch, const FieldPath& path);

}  // namespace meltrun::iceberg
