#pragma once

#include <optional>

#include "base/datetime.h"
#include "ingest/decode/columns.h"

namespace meltrun::ingest {

// The columns of a Kafka Connect struct schema, with Debezium's logical types. All are optional.
Columns ColumnsOfConnectSchema(const Json& schema);

// What a logical type means, by the name that Kafka Connect, Debezium or Avro has for it.
struct LogicalType {
  iceberg::TypeId id;
  Note::Encoding encoding;

  // Of its integers, in nanoseconds; 0 if they are no dates or times.
  int64_t unit() const { return id == iceberg::TypeId::kDate ? kDay : UnitOf(encoding); }
};
std::optional<LogicalType> LogicalTypeNamed(const std::string& name);

// A decimal whose values each have their own scale.
inline constexpr std::string_view kVariableScaleDecimal = "io.debezium.data.VariableScaleDecimal";

}  // namespace meltrun::ingest
