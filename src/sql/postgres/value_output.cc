#include "sql/postgres/value_output.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <charconv>
#include <duckdb/common/vector_operations/vector_operations.hpp>

#include "base/datetime.h"
#include "base/text.h"
#include "iceberg/json_value.h"
#include "pgwire/messages.h"

namespace meltrun::sql::postgres {
namespace {

using duckdb::idx_t;
using duckdb::Interval;
using duckdb::LogicalType;
using Id = duckdb::LogicalTypeId;

// The fewest digits that give the value back, with an exponent only where PostgreSQL writes one.
template <std::floating_point T>
void AppendFloat(std::string& out, T value) {
  if (!std::isfinite(value)) {
    out += std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
    return;
  }
  constexpr T kFixedEnd = sizeof(T) == 4 ? T{1e6F} : static_cast<T>(1e15);
  const bool is_fixed = value == 0 || (std::abs(value) >= static_cast<T>(1e-4) && std::abs(value) < kFixedEnd);
  std::array<char, 32> text{};
  const auto format = is_fixed ? std::chars_format::fixed : std::chars_format::scientific;
  out.append(text.begin(), std::to_chars(text.begin(), text.end(), value, format).ptr);
}

// Like "03:04:05.25". The hours may be more than 24.
void AppendClock(std::string& out, uint64_t micros) {
  const uint64_t seconds = micros / Interval::MICROS_PER_SEC;
  absl::StrAppend(&out, absl::Dec(seconds / 3600, absl::kZeroPad2), ":", absl::Dec(seconds / 60 % 60, absl::kZeroPad2),
                  ":", absl::Dec(seconds % 60, absl::kZeroPad2));
  if (micros % Interval::MICROS_PER_SEC == 0) return;
  absl::StrAppend(&out, ".", absl::Dec(micros % Interval::MICROS_PER_SEC, absl::kZeroPad6));
  out.erase(out.find_last_not_of('0') + 1);
}

// Like "+02" or "-03:30".
void AppendOffset(std::string& out, int seconds) {
  out += seconds < 0 ? '-' : '+';
  AppendClock(out, std::abs(seconds) * Interval::MICROS_PER_SEC);
  for (int part = 0; part < 2 && out.ends_with(":00"); ++part) out.resize(out.size() - 3);
}

// Appends a date, then calls `append_time`, and then appends the era if it is needed.
void AppendDay(std::string& out, int64_t days, const auto& append_time) {
  const absl::CivilDay day = kEpochDay + days;
  absl::StrAppend(&out, absl::Dec(day.year() > 0 ? day.year() : 1 - day.year(), absl::kZeroPad4), "-",
                  absl::Dec(day.month(), absl::kZeroPad2), "-", absl::Dec(day.day(), absl::kZeroPad2));
  append_time();
  if (day.year() <= 0) out += " BC";
}

// DuckDB's infinities are the ends of an integer's range.
template <class T>
bool IsInfinite(T value) {
  return value == std::numeric_limits<T>::max() || value <= -std::numeric_limits<T>::max();
}

template <class T>
T SinceMillennium(T value, T epoch) {
  if (value == std::numeric_limits<T>::max()) return value;
  return value <= std::numeric_limits<T>::min() + epoch ? std::numeric_limits<T>::min() : value - epoch;
}

// `zone` is null for a timestamp without one.
void AppendTimestamp(std::string& out, int64_t micros, const absl::TimeZone* zone) {
  const int offset = zone != nullptr ? zone->At(absl::FromUnixMicros(micros)).offset : 0;
  const Int128 local = Int128{micros} + Int128{offset} * Interval::MICROS_PER_SEC;
  const auto days = FloorDivide<Int128>(local, Interval::MICROS_PER_DAY);
  AppendDay(out, static_cast<int64_t>(days), [&] {
    AppendClock(out += ' ', static_cast<uint64_t>(local - days * Interval::MICROS_PER_DAY));
    if (zone != nullptr) AppendOffset(out, offset);
  });
}

// Like "1 year -2 mons +3 days 04:05:06". A positive part has a sign if the one before it is negative.
void AppendInterval(std::string& out, duckdb::interval_t interval) {
  const size_t start = out.size();
  bool follows_negative = false;
  for (const auto& [count, unit] : {std::pair(interval.months / 12, "year"), std::pair(interval.months % 12, "mon"),
                                    std::pair(interval.days, "day")}) {
    if (count == 0) continue;
    absl::StrAppend(&out, out.size() > start ? " " : "", follows_negative && count > 0 ? "+" : "", count, " ", unit,
                    count == 1 ? "" : "s");
    follows_negative = count < 0;
  }
  if (interval.micros == 0 && out.size() > start) return;
  absl::StrAppend(&out, out.size() > start ? " " : "", interval.micros < 0 ? "-" : follows_negative ? "+" : "");
  const auto micros = static_cast<uint64_t>(interval.micros);
  AppendClock(out, interval.micros < 0 ? -micros : micros);
}

Decimal DecimalOf(duckdb::hugeint_t value, const LogicalType& type) {
  return {Int128{value.upper} * (Int128{1} << 64U) + value.lower,
          type.id() == Id::DECIMAL ? duckdb::DecimalType::GetScale(type) : 0};
}

// The binary numeric: digits in base 10,000, the power of the first, the sign, and how many decimal places to show.
void AppendBinaryNumeric(std::string& out, const Decimal& value) {
  constexpr uint16_t kNegative = 0x4000;
  const std::string text = value.ToString();
  auto [whole, fraction] = std::pair<std::string, std::string>(absl::StrSplit(absl::StripPrefix(text, "-"), '.'));
  whole.insert(0, (4 - whole.size() % 4) % 4, '0');
  fraction.append((4 - fraction.size() % 4) % 4, '0');
  const std::string all = whole + fraction;
  const size_t first = std::min(all.size(), all.find_first_not_of('0')) / 4;
  const size_t end = value.unscaled == 0 ? first : all.find_last_not_of('0') / 4 + 1;
  AppendBig(out, static_cast<int16_t>(end - first));
  AppendBig(out, static_cast<int16_t>(end == first ? 0 : whole.size() / 4 - 1 - first));
  AppendBig<uint16_t>(out, value.unscaled < 0 ? kNegative : 0);
  AppendBig(out, static_cast<int16_t>(value.scale));
  for (size_t i = first; i < end; ++i) {
    int16_t digit = 0;
    std::from_chars(all.data() + 4 * i, all.data() + 4 * i + 4, digit);
    AppendBig(out, digit);
  }
}

// DuckDB flips a UUID's first bit, so that it sorts as a signed integer.
std::string UuidBytes(duckdb::hugeint_t value) {
  std::string bytes;
  AppendBig(bytes, static_cast<uint64_t>(value.upper) ^ uint64_t{1} << 63U);
  AppendBig(bytes, value.lower);
  return bytes;
}

std::string_view BytesIn(const duckdb::string_t& value) { return {value.GetData(), value.GetSize()}; }

bool NeedsQuotesInArray(std::string_view text) {
  return text.empty() || absl::EqualsIgnoreCase(text, "null") ||
         text.find_first_of("\"\\{}, \t\n\r\v\f") != std::string_view::npos;
}

}  // namespace

ColumnEncoder::ColumnEncoder(duckdb::ClientContext& context, const LogicalType& type, bool is_binary,
                             absl::TimeZone zone)
    : context_(context), oid_(ColumnOf("", type).type), is_binary_(is_binary), zone_(zone), held_type_(type) {
  if (FindElementType(oid_) != nullptr) {
    elements_ = std::make_unique<ColumnEncoder>(context, duckdb::ListType::GetChildType(type), is_binary, zone);
  } else if (oid_ == kNumericOid) {
    held_type_ = type.id() == Id::DECIMAL
                     ? LogicalType::DECIMAL(kDecimalPrecisionMax, duckdb::DecimalType::GetScale(type))
                     : LogicalType::HUGEINT;
  } else if (type.id() != Id::TIMESTAMP_NS) {
    held_type_ = FindType(oid_)->held_as;
  }
  if (oid_ == kJsonOid && type.IsNested())
    nested_ = std::make_unique<ChunkExporter>(context, duckdb::vector<LogicalType>{type},
                                              duckdb::vector<std::string>{"value"});
}

void ColumnEncoder::Load(duckdb::Vector& values, idx_t count) {
  if (nested_) return LoadAsJson(values, count);
  values_ = std::make_unique<duckdb::Vector>(held_type_, std::max<idx_t>(count, 1));
  duckdb::VectorOperations::Cast(context_, values, *values_, count);
  values_->Flatten(count);
  if (elements_) elements_->Load(duckdb::ListVector::GetEntry(*values_), duckdb::ListVector::GetListSize(*values_));
}

// The JSON is that of `meltrun sql --format jsonl`, which loses no digits.
void ColumnEncoder::LoadAsJson(duckdb::Vector& values, idx_t count) {
  duckdb::DataChunk chunk;
  chunk.InitializeEmpty({values.GetType()});
  chunk.data[0].Reference(values);
  chunk.SetCardinality(count);
  const ArrayPtr column = nested_->Export(chunk)->column(0);
  const iceberg::Type type = nested_->RowType().fields[0].type;
  values_ = std::make_unique<duckdb::Vector>(LogicalType::VARCHAR, std::max<idx_t>(count, 1));
  for (int64_t row = 0; row < column->length(); ++row) {
    std::string json;
    iceberg::AppendAsJson(json, type, *column, row);
    duckdb::FlatVector::GetData<duckdb::string_t>(*values_)[row] = duckdb::StringVector::AddString(*values_, json);
    duckdb::FlatVector::SetNull(*values_, row, column->IsNull(row));
  }
}

bool ColumnEncoder::Append(idx_t row, std::string& out) const {
  if (duckdb::FlatVector::IsNull(*values_, row)) return false;
  if (is_binary_) {
    AppendBinary(row, out);
  } else {
    AppendText(row, out);
  }
  return true;
}

// Nanoseconds are rounded down, as PostgreSQL's timestamp has none.
int64_t ColumnEncoder::MicrosAt(idx_t row) const {
  const int64_t value = At<int64_t>(row);
  return held_type_.id() == Id::TIMESTAMP_NS && !IsInfinite(value) ? FloorDivide(value, kMicrosecond) : value;
}

void ColumnEncoder::AppendText(idx_t row, std::string& out) const {
  const auto append_infinity = [&](int64_t value) { out += value > 0 ? "infinity" : "-infinity"; };
  switch (held_type_.id()) {
    case Id::BOOLEAN: out += At<bool>(row) ? 't' : 'f'; return;
    case Id::SMALLINT: return absl::StrAppend(&out, At<int16_t>(row));
    case Id::INTEGER: return absl::StrAppend(&out, At<int32_t>(row));
    case Id::UINTEGER: return absl::StrAppend(&out, At<uint32_t>(row));
    case Id::BIGINT: return absl::StrAppend(&out, At<int64_t>(row));
    case Id::FLOAT: return AppendFloat(out, At<float>(row));
    case Id::DOUBLE: return AppendFloat(out, At<double>(row));
    case Id::HUGEINT:
    case Id::DECIMAL: out += DecimalOf(At<duckdb::hugeint_t>(row), held_type_).ToString(); return;
    case Id::DATE:
      if (IsInfinite(At<int32_t>(row))) return append_infinity(At<int32_t>(row));
      return AppendDay(out, At<int32_t>(row), [] {});
    case Id::TIME: return AppendClock(out, At<int64_t>(row));
    case Id::TIME_TZ:
      AppendClock(out, At<duckdb::dtime_tz_t>(row).time().micros);
      return AppendOffset(out, At<duckdb::dtime_tz_t>(row).offset());
    case Id::TIMESTAMP:
    case Id::TIMESTAMP_NS:
    case Id::TIMESTAMP_TZ:
      if (IsInfinite(MicrosAt(row))) return append_infinity(MicrosAt(row));
      return AppendTimestamp(out, MicrosAt(row), held_type_.id() == Id::TIMESTAMP_TZ ? &zone_ : nullptr);
    case Id::INTERVAL: return AppendInterval(out, At<duckdb::interval_t>(row));
    case Id::UUID: out += FormatUuid(UuidBytes(At<duckdb::hugeint_t>(row))); return;
    case Id::BLOB: return absl::StrAppend(&out, "\\x", absl::BytesToHexString(BytesIn(At<duckdb::string_t>(row))));
    case Id::LIST: return AppendTextArray(At<duckdb::list_entry_t>(row), out);
    default: out += BytesIn(At<duckdb::string_t>(row));
  }
}

void ColumnEncoder::AppendBinary(idx_t row, std::string& out) const {
  switch (held_type_.id()) {
    case Id::BOOLEAN: return AppendLittle(out, At<bool>(row));
    case Id::SMALLINT: return AppendBig(out, At<int16_t>(row));
    case Id::INTEGER:
    case Id::UINTEGER: return AppendBig(out, At<int32_t>(row));
    case Id::FLOAT: return AppendBig(out, std::bit_cast<int32_t>(At<float>(row)));
    case Id::DOUBLE: return AppendBig(out, std::bit_cast<int64_t>(At<double>(row)));
    case Id::BIGINT:
    case Id::TIME: return AppendBig(out, At<int64_t>(row));
    case Id::HUGEINT:
    case Id::DECIMAL: return AppendBinaryNumeric(out, DecimalOf(At<duckdb::hugeint_t>(row), held_type_));
    case Id::DATE: return AppendBig(out, SinceMillennium(At<int32_t>(row), kEpochDays));
    case Id::TIME_TZ:
      AppendBig(out, At<duckdb::dtime_tz_t>(row).time().micros);
      return AppendBig<int32_t>(out, -At<duckdb::dtime_tz_t>(row).offset());
    case Id::TIMESTAMP:
    case Id::TIMESTAMP_NS:
    case Id::TIMESTAMP_TZ: return AppendBig(out, SinceMillennium(MicrosAt(row), kEpochMicros));
    case Id::INTERVAL:
      AppendBig(out, At<duckdb::interval_t>(row).micros);
      AppendBig(out, At<duckdb::interval_t>(row).days);
      return AppendBig(out, At<duckdb::interval_t>(row).months);
    case Id::UUID: out += UuidBytes(At<duckdb::hugeint_t>(row)); return;
    case Id::LIST: return AppendBinaryArray(At<duckdb::list_entry_t>(row), out);
    default: out += BytesIn(At<duckdb::string_t>(row));
  }
}

void ColumnEncoder::AppendTextArray(duckdb::list_entry_t items, std::string& out) const {
  out += '{';
  std::string text;
  for (idx_t i = 0; i < items.length; ++i) {
    if (i > 0) out += ',';
    text.clear();
    if (!elements_->Append(items.offset + i, text)) {
      out += "NULL";
    } else if (NeedsQuotesInArray(text)) {
      absl::StrAppend(&out, "\"", absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}}), "\"");
    } else {
      out += text;
    }
  }
  out += '}';
}

void ColumnEncoder::AppendBinaryArray(duckdb::list_entry_t items, std::string& out) const {
  const auto rows = std::views::iota(items.offset, items.offset + items.length);
  const auto is_null = [&](idx_t row) { return duckdb::FlatVector::IsNull(*elements_->values_, row); };
  AppendBig<int32_t>(out, items.length == 0 ? 0 : 1);  // The number of dimensions.
  AppendBig<int32_t>(out, std::ranges::any_of(rows, is_null) ? 1 : 0);
  AppendBig(out, elements_->oid_);
  if (items.length == 0) return;
  AppendBig(out, static_cast<int32_t>(items.length));
  AppendBig<int32_t>(out, 1);  // The first index.
  for (const idx_t row : rows) {
    AppendBig<int32_t>(out, -1);
    const size_t start = out.size();
    if (elements_->Append(row, out)) pgwire::MessageWriter::StoreLength(out, start - 4, out.size() - start);
  }
}

}  // namespace meltrun::sql::postgres
