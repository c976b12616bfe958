#include "optimize/clean/data_expiry.h"

#include <absl/strings/ascii.h>
#include <absl/time/time.h>
#include <fmt/format.h>

#include "base/datetime.h"
#include "iceberg/pruning.h"
#include "optimize/history.h"
#include "table/read/plan.h"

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

// A bound may be cut short, with its last character raised.
bool IsWrittenLike(std::string_view bound, std::string_view example) {
  constexpr size_t kCutLength = 16;
  if (bound.size() == kCutLength && example.size() > kCutLength) example = example.substr(0, kCutLength - 1);
  const auto is_alike = [](char a, char b) { return a == b || (absl::ascii_isdigit(a) && absl::ascii_isdigit(b)); };
  return bound >= "19" && std::ranges::equal(bound.substr(0, example.size()), example, is_alike);
}

// Values in another format than the properties say would seem old when they are not.
bool HasExpectedFormat(const TableMetadata& table, const DataFile& file, const Field& field, const DataExpiry& expiry) {
  Literal newest = Range::Of(field, file).upper;
  for (size_t i = 0; const PartitionField& part : table.SpecById(file.partition.spec_id).fields) {
    if (part.source_id == field.id && part.transform.kind == Transform::Kind::kIdentity)
      newest = file.partition.values[i];
    ++i;
  }
  if (field.type.id == TypeId::kString)
    return !IsNull(newest) &&
           IsWrittenLike(std::get<std::string>(newest), std::get<std::string>(ValueAt(field, expiry, 0)));
  if (field.type.id != TypeId::kLong || expiry.number_unit_ms > 1 || IsNull(newest)) return true;
  // As milliseconds these fall in early 1970, and as seconds from 2001 on.
  return std::get<int64_t>(newest) < 1'000'000'000 || std::get<int64_t>(newest) >= 10'000'000'000;
}

}  // namespace

ExpiredData PlanDataExpiry(const TableMetadata& table, const std::vector<FilePtr>& files, const DataExpiry& expiry,
                           int64_t now_ms) try {
  using Op = Predicate::Op;
  const Field& field = *PathNamed(table.schema().row, expiry.field).field;
  const std::optional<int64_t> from_ms = expiry.counts_from_last_commit ? LastWriteMs(table) : now_ms;
  const Literal cutoff = ValueAt(field, expiry, from_ms.value_or(0) - expiry.retention.count());
  if (!from_ms) return {.notice = "no data expires until the next write, as the snapshot of the last one has expired"};
  const auto must_stay = table::MayHoldMatches(
      table, Predicate::Join(Op::kOr, {{Op::kGreaterOrEqual, field.id, {cutoff}}, {Op::kIsNull, field.id}}));

  ExpiredData expired;
  std::set<Partition> staying;
  for (const FilePtr& file : files) {
    const bool seems_old = !must_stay(*file);
    if (seems_old && HasExpectedFormat(table, *file, field, expiry)) {
      expired.files.push_back(file);
      continue;
    }
    if (expiry.by_partition) staying.insert(file->partition);
    if (seems_old)
      expired.notice = fmt::format(
          "some data does not expire, as column {} is not in the format of data-expire.datetime-*", expiry.field);
  }
  std::erase_if(expired.files, [&](const FilePtr& file) { return staying.contains(file->partition); });
  return expired;
} catch (const Error& error) {
  throw Error(error.what(), error.hint()).At("data-expire.field");  // It is no fault of the command line.
}

void KeepLastWriteTime(const TableMetadata& table, TableMetadata& next) {
  const Snapshot* last = LastWrite(table);
  if (last != nullptr && LastWrite(next) == nullptr)
    next.properties[kLastWriteProperty] = std::to_string(last->timestamp_ms);
}

}  // namespace meltrun::optimize
