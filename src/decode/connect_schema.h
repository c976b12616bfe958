#pragma once

#include <optional>

#include "base/datetime.h"
#include "decode/columns.h"

namespace meltrun::ingest {

// The columns of a Kafka Connect struct schema, with Debezium's logical types. All are optional.
Columns ColumnsOfConnectSchema(const Json& schema);

// The Iceberg type and the encoding that a logical type of Kafka Connect, Debezium or Avro stands for.
struct LogicalType {
  iceberg::TypeId id;
  ColumnTraits::Encoding encoding;

  // The unit of the type's integers in nanoseconds, or 0 if they are not dates or times.
  int64_t unit() const { return id == iceberg::TypeId::kDate ? kDay : UnitOf(encoding); }
};
// Looks up a name like "io.debezium.time.MicroTimestamp". Empty if the name is unknown.
std::optional<LogicalType> LogicalTypeNamed(const std::string& name);

// The name of Debezium's logical type for a decimal whose values each have their own scale.
inline constexpr std::string_view kVariableScaleDecimal = "io.debezium.data.VariableScaleDecimal";

}  // namespace meltrun::ingest
