#include "decode/row_readers.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <arrow/compute/cast.h>
#include <arrow/extension_type.h>
#include <fmt/format.h>

#include "base/datetime.h"
#include "base/hash.h"
#include "decode/csv.h"
#include "iceberg/arrow_types.h"
#include "iceberg/variant_columns.h"

namespace meltrun::ingest {
namespace {

using iceberg::TypeId;
// Appends one row's value of an Arrow array to a ValueDecoder.
using CellReader = std::function<void(int64_t row)>;

CellReader BindArray(const ArrayPtr& given, ValueDecoder& target, const arrow::Field& field);

CellReader BindMembers(const arrow::FieldVector& fields, const arrow::ArrayVector& arrays, ValueDecoder& target) {
  target.Expect(TypeId::kStruct);
  std::vector<std::pair<ValueDecoder*, CellReader>> members;
  for (size_t i = 0; i < fields.size(); ++i) {
    const iceberg::Field field = iceberg::FromArrow(*fields[i]);
    ValueDecoder* member = HoldsValues(field.type) ? target.FindMember(field.name) : nullptr;
    if (member) members.emplace_back(member, BindArray(arrays[i], *member, *fields[i]));
  }
  return [members, &target](int64_t row) {
    target.BeginStruct();
    for (const auto& [member, read] : members) {
      target.BeginMember(*member);
      read(row);
    }
    target.EndStruct();
  };
}

CellReader BindItems(const ArrayPtr& array, ValueDecoder& target) {
  const bool is_map = array->type_id() == arrow::Type::MAP;
  target.Expect(is_map ? TypeId::kMap : TypeId::kList);
  const auto& list = As<arrow::ListArray>(*array);
  std::vector<CellReader> parts;
  const arrow::FieldVector& fields = (is_map ? list.value_type() : list.type())->fields();
  for (const ArrayPtr& items :
       is_map ? As<arrow::StructArray>(*list.values()).fields() : arrow::ArrayVector{list.values()})
    parts.push_back(BindArray(items, target.child(parts.size()), *fields[parts.size()]));
  return [parts, &list, &target](int64_t row) {
    target.BeginItems();
    for (int64_t item = list.value_offset(row); item < list.value_offset(row + 1); ++item) {
      for (const CellReader& read : parts) read(item);
    }
    target.EndItems();
  };
}

// Casts `array` to one of the Arrow types that BindArray handles.
ArrayPtr ToSupportedType(const ArrayPtr& array) {
  const arrow::DataType& type = *array->type();
  if (type.id() == arrow::Type::EXTENSION) return ToSupportedType(As<arrow::ExtensionArray>(*array).storage());
  if (type.id() == arrow::Type::LARGE_LIST || type.id() == arrow::Type::FIXED_SIZE_LIST)
    return Unwrap(arrow::compute::Cast(*array, arrow::list(type.field(0))));
  if (type.id() == arrow::Type::DECIMAL256) return Unwrap(arrow::compute::Cast(*array, arrow::utf8()));
  if (arrow::is_nested(type.id()) || TimeUnitOf(type) != 0) return array;
  return Unwrap(arrow::compute::Cast(*array, ToArrow(iceberg::FromArrow(arrow::Field("", array->type())))->type()));
}

CellReader BindArray(const ArrayPtr& given, ValueDecoder& target, const arrow::Field& field) {
  const ArrayPtr array = ToSupportedType(given);
  const auto unless_null = [&](const auto& read) -> CellReader {
    return [array, read, &target](int64_t row) {
      if (array->IsNull(row)) return target.AppendNull();
      read(row);
    };
  };
  if (target.type().id == TypeId::kVariant) {
    return unless_null([read = iceberg::ReadAsVariants(field, given), &target](int64_t row) {
      target.AppendVariant([&] { return read(row); });
    });
  }
  const auto values = [&]<class T>(T) { return array->data()->GetValues<T>(1); };
  const auto integers = [&](auto* numbers) {
    return unless_null(
        [numbers, unit = TimeUnitOf(*array->type()), &target](int64_t row) { target.AppendCount(numbers[row], unit); });
  };
  const auto reals = [&](auto* numbers) {
    return unless_null([numbers, &target](int64_t row) { target.AppendDouble(numbers[row]); });
  };
  const arrow::Array& cells = *array;
  switch (array->type_id()) {
    case arrow::Type::STRUCT:
      return unless_null(BindMembers(array->type()->fields(), As<arrow::StructArray>(cells).fields(), target));
    case arrow::Type::LIST:
    case arrow::Type::MAP: return unless_null(BindItems(array, target));
    case arrow::Type::BOOL:
      return unless_null([&](int64_t row) { target.AppendBoolean(As<arrow::BooleanArray>(cells).Value(row)); });
    case arrow::Type::FLOAT: return reals(values(float{}));
    case arrow::Type::DOUBLE: return reals(values(double{}));
    case arrow::Type::STRING: return unless_null([&](int64_t row) { target.AppendString(BytesAt(cells, row)); });
    case arrow::Type::BINARY:
    case arrow::Type::FIXED_SIZE_BINARY:
      return unless_null([&, type = iceberg::FromArrow(field).type](int64_t row) {
        if ((type.id == TypeId::kUuid && target.type().id == TypeId::kString) || type.id == TypeId::kVariant)
          return target.AppendString(ToText(type, LiteralAt(type, cells, row)));
        target.AppendBinary(BytesAt(cells, row));
      });
    case arrow::Type::DECIMAL128:
      return unless_null([&, scale = As<arrow::DecimalType>(*array->type()).scale()](int64_t row) {
        target.AppendExact({DecimalAt(cells, row), scale});
      });
    default: return array->type()->byte_width() == 4 ? integers(values(int32_t{})) : integers(values(int64_t{}));
  }
}

void AppendBytesOrNull(ValueDecoder& target, std::string_view bytes) {
  if (IsAbsent(bytes)) return target.AppendNull();
  target.AppendBinary(bytes);
}

void AppendHeaders(ValueDecoder& list, std::span<const Header> headers) {
  list.Expect(TypeId::kList);
  ValueDecoder& entry = list.child(0);
  entry.Expect(TypeId::kStruct);
  list.BeginItems();
  for (const auto& [name, value] : headers) {
    entry.BeginStruct();
    if (ValueDecoder* member = entry.FindMember("key")) entry.BeginMember(*member).AppendString(name);
    if (ValueDecoder* member = entry.FindMember("value")) AppendBytesOrNull(entry.BeginMember(*member), value);
    entry.EndStruct();
  }
  list.EndItems();
}

// Throws if `text` means different things with and without decimal commas. For a column whose type is inferred.
void RefuseAmbiguousNumber(std::string_view text, const CsvHeader& header, const std::string& name,
                           const ValueDecoder& column) {
  if (HasDecimalComma(text)) {
    throw Error(
        fmt::format("column {} has a value with two meanings: {} is a number with a decimal comma, or text", name,
                    text),
        {Remedy::Advice("For a number, give --decimal-comma."), column.SchemaRemedy("read it as text", "string")},
        ErrorKind::kUnsafe);
  }
  const bool has_had_fractions = column.type().id == TypeId::kDouble && !header.shows_decimal_commas;
  if (!header.has_ambiguous_points || has_had_fractions || !HasAmbiguousPoint(text)) return;
  throw Error(
      fmt::format(
          "column {} has a value with two meanings: the point in {} may be a decimal one, or separate thousands", name,
          text),
      {Remedy::Advice("For thousands, give --decimal-comma."), column.SchemaRemedy("read a decimal point", "double")},
      ErrorKind::kUnsafe);
}

void AppendCsvCell(const CsvCells& cell, const CsvHeader& header, const std::string& name, ValueDecoder& column) {
  std::string_view text = cell.text();
  if (!column.holds_text() && (text.starts_with(' ') || text.ends_with(' '))) [[unlikely]] {
    // Until the column has a type, a value of spaces may be text.
    const std::string_view trimmed = absl::StripAsciiWhitespace(text);
    if (!trimmed.empty() || column.type().id != TypeId::kString) text = trimmed;
  }
  // Only a string can tell empty from null.
  if (text.empty() && (!cell.is_quoted() || header.quotes_nulls || column.type().id != TypeId::kString))
    return column.AppendNull();
  if (const auto number = header.has_decimal_commas && !column.holds_text() ? WithDecimalPoint(text) : std::nullopt)
    return column.AppendUntypedText(*number, /*may_infer=*/true);
  const bool may_infer = !cell.is_quoted() || header.quotes_numbers;
  if (header.may_have_decimal_commas && may_infer && column.is_inferred())
    RefuseAmbiguousNumber(text, header, name, column);
  column.AppendUntypedText(text, may_infer);
}

}  // namespace

int64_t TimeUnitOf(const arrow::DataType& type) {
  constexpr std::array<int64_t, 4> kUnits = {kSecond, kMillisecond, kMicrosecond, 1};
  switch (type.id()) {
    case arrow::Type::DATE32: return kDay;
    case arrow::Type::DATE64: return kMillisecond;
    case arrow::Type::TIME32:
    case arrow::Type::TIME64: return kUnits[As<arrow::TimeType>(type).unit()];
    case arrow::Type::TIMESTAMP: return kUnits[As<arrow::TimestampType>(type).unit()];
    default: return 0;
  }
}

RowReader CsvReader(const Block& block, const CsvHeader& header, ChangeBuilder& changes) {
  std::vector<ValueDecoder*> columns;
  for (const std::string& name : header.names) columns.push_back(changes.rows().FindMember(name));
  return [columns, &block, &header, &changes](size_t record) {
    ValueDecoder& row = changes.rows();
    row.BeginStruct();
    size_t count = 0;
    const std::string_view text = absl::StripSuffix(absl::StripSuffix(block.records[record].value, "\n"), "\r");
    bool has_surplus_value = false;
    bool ends_in_value = false;
    for (CsvCells cells(text, header); cells.Next(); ++count) {
      ends_in_value = !cells.text().empty();
      if (count >= columns.size()) {
        has_surplus_value |= ends_in_value;
      } else if (columns[count] != nullptr) {
        AppendCsvCell(cells, header, header.names[count], row.BeginMember(*columns[count]));
      }
    }
    // If rows end in a delimiter, a row with one cell fewer may lack that delimiter, which is fine, or a value.
    const bool fits = count == columns.size() + header.trailing_delimiters ||
                      (count == columns.size() && (ends_in_value || header.text.ends_with(header.delimiter)));
    if (!fits || has_surplus_value) {
      throw Error(fmt::format("the row has {}, and there are {}", Counted(static_cast<int64_t>(count), "value"),
                              Counted(std::ssize(columns), "column")),
                  {Remedy::EditInput(), Remedy::Advice("Check --delimiter.")});
    }
    row.EndStruct();
    changes.AcceptRow();
  };
}

RowReader ArrowReader(const Block& block, ChangeBuilder& changes) {
  changes.layout().RequireKnown(Hash64(block.rows->schema()->ToString()));
  return [read = BindMembers(block.rows->schema()->fields(), block.rows->columns(), changes.rows()),
          &changes](size_t record) {
    read(static_cast<int64_t>(record));
    changes.AcceptRow();
  };
}

RowReader RawReader(const Block& block, ChangeBuilder& changes) {
  ValueDecoder& row = changes.rows();
  std::vector<std::pair<ValueDecoder*, std::function<void(ValueDecoder&, const Record&)>>> columns;
  const auto add = [&](std::string_view name, auto append) {
    if (ValueDecoder* column = row.FindMember(name)) columns.emplace_back(column, append);
  };
  add("topic", [&](ValueDecoder& to, const Record&) {
    to.AppendString(block.location.empty() ? block.topic_or_stream() : block.location);
  });
  add("partition", [&](ValueDecoder& to, const Record&) { to.AppendInt64(block.partition); });
  add("offset", [](ValueDecoder& to, const Record& record) { to.AppendInt64(record.offset); });
  add("timestamp", [](ValueDecoder& to, const Record& record) {
    if (record.timestamp_ms < 0) return to.AppendNull();
    to.AppendTime(record.timestamp_ms, kMillisecond);
  });
  add("key", [](ValueDecoder& to, const Record& record) { AppendBytesOrNull(to, record.key); });
  add("value", [](ValueDecoder& to, const Record& record) { AppendBytesOrNull(to, record.value); });
  add("headers", [](ValueDecoder& to, const Record& record) { AppendHeaders(to, record.headers); });
  return [columns, &block, &row, &changes](size_t record) {
    row.BeginStruct();
    for (const auto& [column, append] : columns) append(row.BeginMember(*column), block.records[record]);
    row.EndStruct();
    changes.AcceptRow();
  };
}

}  // namespace meltrun::ingest
