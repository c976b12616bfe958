#include "connectors/postgres/copy.h"

#include <fmt/ranges.h>

#include "base/meter.h"
#include "base/row_cursor.h"
#include "net/wire_reader.h"

namespace meltrun::ingest::postgres {

CopyReader::CopyReader(Database& database, const TableDefinition& definition, iceberg::Type row, ColumnStates& states,
                       const CopiedRows& rows)
    : database_(database), place_(definition.ToString()), rows_(std::move(row), &states) {
  std::vector<std::string> selected;
  for (const iceberg::Field& field : rows_.row().fields) {
    const TableDefinition::Column& column = *definition.ColumnNamed(field.name);
    const bool is_binary = rows_[selected.size()].TakesBinary(column);
    binary_types_.push_back(is_binary ? column.type : 0);
    // Unlike a cast, concat gives the same text as the replication stream. Unlike IS NULL, num_nulls does not look into
    // the fields of a composite value.
    selected.push_back(is_binary
                           ? QuotedName(field.name)
                           : fmt::format("CASE WHEN num_nulls({0}) = 0 THEN concat({0}) END", QuotedName(field.name)));
  }
  database.Execute(fmt::format("COPY (SELECT {} FROM {} source WHERE {}) TO STDOUT (FORMAT binary)",
                               fmt::join(selected, ", "),
                               rows.with_children ? definition.Quoted() : definition.Source(), rows.condition));
}

BatchPtr CopyReader::Next() {
  net::PostgresConnection& connection = database_.connection();
  int64_t bytes = 0;
  try {
    while (connection.is_copying() && bytes < kBatchBytes) {
      if (const std::optional<std::string_view> message = connection.TakeCopied()) {
        ReadRow(*message);
        bytes += std::ssize(*message);
      } else if (connection.is_copying()) {
        if (connection.while_waiting) connection.while_waiting();
        connection.AwaitInput(Millis(200));
      }
    }
  } catch (const UnfitValue& error) {
    throw UnfitValue(error.At(place_));
  } catch (const Error& error) {
    throw error.At(place_);
  }
  Count(Counter::kDatabaseBytes, bytes);
  return rows_.size() == 0 ? nullptr : rows_.Finish();
}

void CopyReader::ReadRow(std::string_view message) {
  constexpr size_t kSignatureAndFlags = 15;
  net::WireReader wire(message);
  if (!std::exchange(has_header_, true)) {
    wire.Bytes(kSignatureAndFlags);
    wire.Bytes(wire.Take<uint32_t>());
  }
  const auto count = wire.Take<int16_t>();
  if (count == -1) return;
  Invariant(count == std::ssize(binary_types_));
  for (size_t i = 0; const Oid type : binary_types_) {
    ValueWriter& values = rows_[i++];
    if (const auto size = wire.Take<int32_t>(); size < 0) {
      values.AppendNull();
    } else if (type == 0) {
      values.AppendText(wire.Bytes(size));
    } else {
      values.AppendBinary(type, wire.Bytes(size));
    }
  }
}

}  // namespace meltrun::ingest::postgres
