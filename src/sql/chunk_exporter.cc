#include "sql/chunk_exporter.h"

#include <arrow/c/bridge.h>

#include <duckdb/common/arrow/arrow_converter.hpp>
#include <duckdb/common/vector_operations/vector_operations.hpp>

#include "base/error.h"
#include "iceberg/arrow_types.h"
#include "sql/variants.h"

namespace meltrun::sql {
namespace {

using duckdb::LogicalType;
using Id = duckdb::LogicalTypeId;

// The nearest type that Iceberg has too, so that every output format can write it. Text is the last resort.
LogicalType Portable(const LogicalType& type) {
  if (IsWideInteger(type)) return LogicalType::DECIMAL(kDecimalPrecisionMax, 0);
  switch (type.id()) {
    case Id::BOOLEAN:
    case Id::INTEGER:
    case Id::BIGINT:
    case Id::FLOAT:
    case Id::DOUBLE:
    case Id::DECIMAL:
    case Id::DATE:
    case Id::TIME:
    case Id::TIMESTAMP:
    case Id::TIMESTAMP_TZ:
    case Id::TIMESTAMP_NS:
    case Id::VARIANT:
    case Id::BLOB: return type;
    case Id::SQLNULL:
    case Id::TINYINT:
    case Id::UTINYINT:
    case Id::SMALLINT:
    case Id::USMALLINT: return LogicalType::INTEGER;
    case Id::UINTEGER: return LogicalType::BIGINT;
    case Id::TIMESTAMP_SEC:
    case Id::TIMESTAMP_MS: return LogicalType::TIMESTAMP;
    case Id::LIST: return LogicalType::LIST(Portable(duckdb::ListType::GetChildType(type)));
    case Id::ARRAY: return LogicalType::LIST(Portable(duckdb::ArrayType::GetChildType(type)));
    case Id::MAP:
      return LogicalType::MAP(Portable(duckdb::MapType::KeyType(type)), Portable(duckdb::MapType::ValueType(type)));
    case Id::STRUCT: {
      if (duckdb::StructType::IsUnnamed(type)) return LogicalType::VARCHAR;
      auto members = duckdb::StructType::GetChildTypes(type);
      for (auto& [name, member] : members) member = Portable(member);
      return LogicalType::STRUCT(members);
    }
    default: return LogicalType::VARCHAR;
  }
}

}  // namespace

bool IsWideInteger(const LogicalType& type) { return type.id() == Id::HUGEINT || type.id() == Id::UBIGINT; }

ChunkExporter::ChunkExporter(duckdb::ClientContext& context, const duckdb::vector<LogicalType>& types,
                             const duckdb::vector<std::string>& names)
    : context_(context), properties_(context.GetClientProperties()) {
  for (const LogicalType& type : types) types_.push_back(Portable(type));
  for (const LogicalType& type : types_) exported_types_.push_back(WithoutVariants(type));
  ArrowSchema exported;
  duckdb::ArrowConverter::ToArrowSchema(&exported, exported_types_, names, properties_);
  schema_ = Unwrap(arrow::ImportSchema(&exported));
}

iceberg::Type ChunkExporter::RowType() const {
  iceberg::Type row = iceberg::FromArrow(*schema_);
  for (size_t i = 0; i < types_.size(); ++i) RestoreVariants(row.fields[i].type, types_[i]);
  return row;
}

BatchPtr ChunkExporter::Export(duckdb::DataChunk& chunk) {
  duckdb::DataChunk portable;
  portable.Initialize(context_, exported_types_);
  for (size_t i = 0; i < types_.size(); ++i) {
    if (types_[i] == exported_types_[i]) {
      duckdb::VectorOperations::Cast(context_, chunk.data[i], portable.data[i], chunk.size());
      continue;
    }
    duckdb::Vector variants(types_[i], chunk.size());
    duckdb::VectorOperations::Cast(context_, chunk.data[i], variants, chunk.size());
    ConvertVariants(variants, portable.data[i], chunk.size());
  }
  portable.SetCardinality(chunk);
  ArrowArray exported;
  duckdb::ArrowConverter::ToArrowArray(portable, &exported, properties_, {});
  return Unwrap(arrow::ImportRecordBatch(&exported, schema_));
}

}  // namespace meltrun::sql
