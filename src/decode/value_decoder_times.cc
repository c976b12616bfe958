// The part of ValueDecoder for columns of dates, times and timestamps.
#include <fmt/format.h>
#include <re2/re2.h>

#include <array>

#include "base/datetime.h"
#include "base/text.h"
#include "decode/value_decoder.h"
#include "iceberg/literal.h"

namespace meltrun::ingest {
namespace {

using namespace iceberg::type_ids;

// PostgreSQL's infinities become the ends of SQL's range of years.
constexpr Int128 kEndOfYear9999 = Int128{253402300800} * kSecond - kMicrosecond;
constexpr Int128 kStartOfYear1 = Int128{-62135596800} * kSecond;

// Debezium sends an infinite timestamp as one of these numbers, in whichever unit, or as the end of a long.
constexpr int64_t kPositiveInfinity = 9223372036825200000;
constexpr int64_t kNegativeInfinity = -9223372036832400000;

// Whether the day stands for infinity (true) or for -infinity (false). Empty for an ordinary one.
std::optional<bool> InfiniteDay(int64_t day) {
  // Before version 3.7, Debezium sends infinity as the day before its -infinity.
  if (day == 2146033979 || day == -2147472692) return true;
  if (day == -2147472691) return false;
  // Debezium's snapshots used to cut the day of the infinite timestamps to 32 bits, in their machine's time zone.
  if (std::abs(day + 622191234) <= 2) return true;
  if (std::abs(day + 625821272) <= 2) return false;
  return std::nullopt;
}

// The same for text: PostgreSQL's words, or Debezium's numbers written in ISO 8601.
std::optional<bool> InfiniteText(std::string_view text) {
  constexpr std::array kPositive = {"infinity", "+5877611-", "-5877611-06-21", "+292278994-", "+294247-01-10T04:00:"};
  constexpr std::array kNegative = {"-infinity", "-5877611-06-22", "+292269055-", "-292275055-",
                                    "-290308-12-21T19:59:"};
  const auto starts = [&](const char* start) { return text.starts_with(start); };
  if (!starts("+") && !starts("-") && !starts("i")) return std::nullopt;
  if (std::ranges::any_of(kPositive, starts)) return true;
  return std::ranges::any_of(kNegative, starts) ? std::optional(false) : std::nullopt;
}

// Parses a MySQL TIME, like "-838:59:59.5", to nanoseconds.
std::optional<int64_t> ParseClock(std::string_view text) {
  static const RE2 kClock(R"((-?)(\d{2,3})(:.*))");
  std::string sign;
  std::string rest;
  int64_t hours = 0;
  const auto nanos = RE2::FullMatch(text, kClock, &sign, &hours, &rest) ? ParseTime("00" + rest) : std::nullopt;
  return nanos ? std::optional((hours * kHour + *nanos) * (sign.empty() ? 1 : -1)) : std::nullopt;
}

}  // namespace

void ValueDecoder::AppendTime(int64_t count, int64_t unit) {
  const bool is_time_as_text = traits_.adapts && type_->id == kString;
  if (!IsTemporal(*type_) && !is_time_as_text) return AppendInt64(count);
  const bool is_finite = count < kPositiveInfinity && count > kNegativeInfinity;
  if (type_->is_timestamp() && unit == type_->time_unit() && is_finite)
    return iceberg::AppendInteger(type_->id, count, *builder_);
  if (unit == 0 && type_->id == kDate) unit = kDay;
  if (unit == 0) {
    Refuse(fmt::format("{}, as its unit is not known", count),
           {SchemaRemedy("read it as milliseconds", ToString(*type_) + " millis"),
            Remedy::Advice("The other units are seconds, micros and nanos.")});
  }
  if (type_->id == kDate || type_->is_timestamp()) {
    // Debezium also divides the infinite microseconds to send them as milliseconds.
    if (!is_finite ||
        (unit == kMillisecond && (count >= kPositiveInfinity / 1000 || count <= kNegativeInfinity / 1000)))
      return AppendInfinity(count > 0);
    if (const auto is_positive = unit == kDay ? InfiniteDay(count) : std::nullopt) return AppendInfinity(*is_positive);
  }
  const fmt::format_int shown(count);
  AppendNanos(Int128{count} * unit, {shown.data(), shown.size()});
}

void ValueDecoder::AppendInfinity(bool is_positive) {
  // A column of nanoseconds reaches only from the year 1677 to 2262.
  const Int128 count = FloorDivide(is_positive ? kEndOfYear9999 : kStartOfYear1, type_->time_unit());
  iceberg::AppendInteger(type_->id, static_cast<int64_t>(std::clamp<Int128>(count, -INT64_MAX + 1, INT64_MAX - 1)),
                         *builder_);
}

void ValueDecoder::AppendTemporalText(std::string_view text) {
  if (type_->id == kDate || type_->is_timestamp()) {
    if (const auto is_positive = InfiniteText(text)) return AppendInfinity(*is_positive);
    if (const auto time = ParseTimestamp(text)) return AppendNanos(time->nanos, text);
    if (text.starts_with("0000-00-00")) return AppendNull();  // MySQL's zero date.
  } else if (const auto nanos = ParseTime(text).or_else([&] { return ParseClock(text); })) {
    return AppendNanos(*nanos, text);
  }
  Refuse(fmt::format("\"{}\"", Excerpt(text)),
         {Remedy::Advice("Dates and times must be written as in 2024-03-01T12:30:00Z."), Remedy::EditInput()});
}

void ValueDecoder::AppendNanos(Int128 nanos, std::string_view shown) {
  const bool is_time_as_text = traits_.adapts && type_->id == kString;
  if (!IsTemporal(*type_) && !is_time_as_text) Refuse("a time");
  const int64_t unit = is_time_as_text ? kMicrosecond : type_->time_unit();
  const Int128 count = FloorDivide(nanos, unit);
  if (count * unit != nanos) {
    if (type_->id == kDate) Refuse(shown);
    // A key column is never truncated, since two keys could become one.
    const bool may_cut = traits_.adapts && !std::ranges::contains(layout_->key, names_[0]);
    if (!may_cut && traits_.origin != ColumnTraits::Origin::kDeclared)
      Refuse(shown, {SchemaRemedy("drop what is finer than a microsecond", ToString(*type_))});
  }
  const Int128 limit = type_->id == kDate ? INT32_MAX : INT64_MAX;
  if (count > limit || count < -limit) Refuse(shown);
  if (type_->id == kTime || is_time_as_text) return AppendTimeOfDay(static_cast<int64_t>(count), shown);
  iceberg::AppendInteger(type_->id, static_cast<int64_t>(count), *builder_);
}

// MySQL's TIME also holds durations. A column that meets one becomes text, which keeps every value exact.
void ValueDecoder::AppendTimeOfDay(int64_t micros, std::string_view shown) {
  constexpr int64_t kMicrosInDay = kDay / kMicrosecond;
  if (type_->id == kString) return AppendBytes((micros < 0 ? "-" : "") + FormatTime(std::abs(micros), kMicrosecond));
  if (micros >= 0 && micros < kMicrosInDay) return iceberg::AppendInteger(kTime, micros, *builder_);
  // In PostgreSQL, 24:00 is the end of the day.
  if (micros == kMicrosInDay && (layout_->may_be_postgres || !traits_.adapts))
    return iceberg::AppendInteger(kTime, kMicrosInDay - 1, *builder_);
  if (traits_.adapts) RequestType({kString});
  Refuse(shown, {Remedy::Advice("It is no time of day."), SchemaRemedy("keep it as text, in a new table", "string")});
}

}  // namespace meltrun::ingest
