#include "optimize/clean/data_expiry.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/time/time.h>
#include <fmt/format.h>

#include "base/datetime.h"
#include "iceberg/arrow_types.h"
#include "iceberg/pruning.h"
#include "optimize/history.h"
#include "table/read/scan.h"

namespace meltrun::optimize {
namespace {

using namespace iceberg;

constexpr const char* kLastWriteProperty = "meltrun.last-write-ms";

const Snapshot* LastWrite(const TableMetadata& table) {
  for (const Snapshot* snapshot : table.Ancestry()) {
    if (!snapshot->summary.contains(kOptimizeSummaryKey) && TextProperty(snapshot->summary, "operation") != "replace")
      return snapshot;
  }
  return nullptr;
}

std::optional<int64_t> LastWriteMs(const TableMetadata& table) {
  if (const Snapshot* snapshot = LastWrite(table)) return snapshot->timestamp_ms;
  return table.properties.contains(kLastWriteProperty) ? std::optional(table.IntegerProperty(kLastWriteProperty, 0))
                                                       : std::nullopt;
}

// A time as the field would hold it.
Literal ValueAt(const Field& field, const DataExpiry& expiry, int64_t time_ms) {
  if (field.type.is_timestamp() || field.type.id == TypeId::kDate) {
    const auto units = FloorDivide<Int128>(Int128{time_ms} * kMillisecond, field.type.time_unit());
    return static_cast<int64_t>(std::max<Int128>(units, INT64_MIN));
  }
  if (field.type.id == TypeId::kLong) return FloorDivide(time_ms, expiry.number_unit_ms);
  if (field.type.id == TypeId::kString)
    return absl::FormatTime(expiry.text_format, absl::FromUnixMillis(time_ms), absl::UTCTimeZone());
  throw Error(fmt::format("column {} is of type {}", expiry.field, ToString(field.type)),
              "It must be a timestamp, a date, a long or a string.");
}

// Numbers that would be times before 1980 are something else, like 20261231, 202612312359, a count of days or an id.
constexpr int64_t kPlausibleSecondsMin = 315'532'800;

bool IsWrittenLike(std::string_view text, std::string_view example) {
  const auto is_alike = [](char a, char b) { return a == b || (absl::ascii_isdigit(a) && absl::ascii_isdigit(b)); };
  return text >= "19" && std::ranges::equal(text.substr(0, example.size()), example, is_alike);
}

// Whether a text that is written like the pattern is a time in it. 20122026 is not, as yyyyMMdd.
bool IsTimeInPattern(std::string_view text, const Cutoff& cutoff) {
  const auto& example = std::get<std::string>(cutoff.value);
  if (!IsWrittenLike(text, example)) return false;
  std::string format = cutoff.policy.text_format;
  absl::StrReplaceAll({{"%Y", "%E4Y"}}, &format);  // %Y would take all the digits that follow.
  absl::Time time;
  return absl::ParseTime(format, text.substr(0, example.size()), &time, nullptr);
}

// A value in another format than the properties say would seem old when it is not.
Age AgeOfValue(const Literal& value, const Cutoff& cutoff) {
  if (IsNull(value) || std::is_gteq(Compare(value, cutoff.value))) return Age::kNotExpired;
  bool is_time = true;
  if (cutoff.column.type.id == TypeId::kString) is_time = IsTimeInPattern(std::get<std::string>(value), cutoff);
  if (cutoff.column.type.id == TypeId::kLong)
    is_time = std::get<int64_t>(value) >= kPlausibleSecondsMin * 1000 / cutoff.policy.number_unit_ms;
  return is_time ? Age::kExpired : Age::kUnknownFormat;
}

// Refuses a column of numbers whose greatest is too small to be a time in either unit.
void RequireTimes(const Field& column, const std::vector<FilePtr>& files) {
  std::optional<int64_t> greatest;
  for (const FilePtr& file : files) {
    const Literal upper = Range::Of(column, *file).upper;
    if (const auto* number = std::get_if<int64_t>(&upper)) greatest = std::max(greatest.value_or(*number), *number);
  }
  if (!greatest || *greatest >= kPlausibleSecondsMin) return;
  throw Error(fmt::format("the numbers in column {} are neither seconds nor milliseconds since 1970", column.name),
              fmt::format("The greatest is {}, and no data has expired. Choose a timestamp, date or string column, or "
                          "set data-expire.enabled=false.",
                          *greatest));
}

Cutoff CutoffAt(const TableMetadata& table, const std::vector<FilePtr>& files, const DataExpiry& expiry,
                int64_t time_ms) try {
  const Field& column = *PathNamed(table.schema().row, expiry.field).field;
  if (column.type.id == TypeId::kLong) RequireTimes(column, files);
  return {column, ValueAt(column, expiry, time_ms), expiry};
} catch (const Error& error) {
  throw error.As(ErrorKind::kFailed).At("data-expire.field");  // A bad property is not a usage error.
}

}  // namespace

Age AgeOfRows(const table::Table& table, const FilePtr& file, const Cutoff& cutoff) {
  const Type columns = Select(table.metadata().schema().row, {cutoff.column.id});
  const FieldPath path = PathOf(columns, cutoff.column.id);
  table::Scan scan(table, {table::FileTask{file}}, {.columns = columns});
  Literal last_expired;
  for (table::Scan::Cursor cursor(scan); const auto rows = cursor.Next();) {
    const ArrayPtr times = ColumnAt(*rows->LiveRows(), path);
    for (int64_t row = 0; row < times->length(); ++row) {
      Literal value = LiteralAt(cutoff.column.type, *times, row);
      if (!IsNull(value) && value == last_expired) continue;
      if (const Age age = AgeOfValue(value, cutoff); age != Age::kExpired) return age;
      last_expired = std::move(value);
    }
  }
  return Age::kExpired;
}

ExpiredData PlanDataExpiry(const TableMetadata& table, const std::vector<FilePtr>& files, const DataExpiry& expiry,
                           int64_t now_ms, const std::function<Age(const FilePtr&, const Cutoff&)>& age_of) {
  using Op = Predicate::Op;
  const std::optional<int64_t> from_ms = expiry.counts_from_last_commit ? LastWriteMs(table) : now_ms;
  const Cutoff cutoff = CutoffAt(table, files, expiry, from_ms.value_or(0) - expiry.retention.count());
  if (!from_ms) return {.notice = "no data expires until the next write, as the snapshot of the last one has expired"};
  const int id = cutoff.column.id;
  const auto must_stay = table::MayHoldMatches(
      table, Predicate::Join(Op::kOr, {{Op::kGreaterOrEqual, id, {cutoff.value}}, {Op::kIsNull, id}}));

  std::vector<FilePtr> nominated;
  std::set<Partition> staying;
  for (const FilePtr& file : files) {
    if (!must_stay(*file)) {
      nominated.push_back(file);
    } else if (expiry.by_partition) {
      staying.insert(file->partition);
    }
  }
  ExpiredData expired;
  for (const FilePtr& file : nominated) {
    if (staying.contains(file->partition)) continue;
    const Age age = age_of(file, cutoff);
    if (age == Age::kExpired) {
      expired.files.push_back(file);
      continue;
    }
    if (expiry.by_partition) staying.insert(file->partition);
    expired.notice =
        age == Age::kUnknownFormat
            ? fmt::format("some data does not expire, as column {} is not in the format of data-expire.datetime-*",
                          expiry.field)
            : fmt::format("{} does not expire, as it has later rows than its manifest says; see meltrun verify",
                          file->path);
  }
  std::erase_if(expired.files, [&](const FilePtr& file) { return staying.contains(file->partition); });
  return expired;
}

void KeepLastWriteTime(const TableMetadata& table, TableMetadata& next) {
  const Snapshot* last = LastWrite(table);
  if (last != nullptr && LastWrite(next) == nullptr)
    next.properties[kLastWriteProperty] = std::to_string(last->timestamp_ms);
}

}  // namespace meltrun::optimize
