#include "sql/postgres/formatting.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include <array>
#include <duckdb/common/types/time.hpp>
#include <duckdb/parser/keyword_helper.hpp>

#include "base/text.h"
#include "pgwire/lexer.h"
#include "sql/postgres/errors.h"

namespace meltrun::sql::postgres {
namespace {

using duckdb::Date;
using duckdb::Interval;
using duckdb::Value;

// The patterns of a template for times. A pattern comes before those that it starts with.
constexpr auto kTimePatterns = std::to_array<std::string_view>(
    {"HH24", "HH12",  "HH",   "MI",   "SSSSS", "SSSS", "SS",  "MS",   "US",  "FF3", "FF6", "FF",   "AM",
     "PM",   "A.M.",  "P.M.", "YYYY", "YYY",   "YY",   "Y",   "IYYY", "IYY", "IY",  "IW",  "IDDD", "ID",
     "I",    "MONTH", "MON",  "MM",   "DAY",   "DY",   "DDD", "DD",   "D",   "WW",  "W",   "Q",    "TZH",
     "TZM",  "TZ",    "OF",   "CC",   "J",     "RM",   "BC",  "AD",   "FX",  "TM"});

// A pattern of a template, or one character that stands for itself.
struct TemplatePart {
  std::string_view pattern;  // One of kTimePatterns, or empty.
  std::string_view written;
  bool is_padded = true;
};

bool TakeIgnoringCase(std::string_view& text, std::string_view prefix) {
  if (!absl::StartsWithIgnoreCase(text, prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::vector<TemplatePart> PartsOfTemplate(std::string_view format) {
  std::vector<TemplatePart> parts;
  for (bool is_quoted = false; !format.empty();) {
    if (absl::ConsumePrefix(&format, "\"")) {
      is_quoted = !is_quoted;
      continue;
    }
    TemplatePart part;
    part.is_padded = is_quoted || !TakeIgnoringCase(format, "FM");
    const auto* found = std::ranges::find_if(
        kTimePatterns, [&](std::string_view pattern) { return absl::StartsWithIgnoreCase(format, pattern); });
    if (!is_quoted && found != kTimePatterns.end()) part.pattern = *found;
    part.written = format.substr(0, std::max<size_t>(part.pattern.size(), 1));
    format.remove_prefix(part.written.size());
    if (!part.pattern.empty() && TakeIgnoringCase(format, "TH")) throw NotSupported("the suffix TH in a template");
    parts.push_back(part);
  }
  return parts;
}

pgwire::SqlError UnsupportedPattern(std::string_view pattern) {
  return NotSupported(fmt::format("the pattern {} in this template", pattern));
}

struct TimeFields {
  int32_t year = 1;
  int32_t month = 1;
  int32_t day = 1;
  int64_t micros = 0;                  // Since midnight.
  std::optional<duckdb::date_t> date;  // An interval has none.
  std::string_view zone_name;
  int zone_seconds = 0;
};

TimeFields FieldsOfTime(const Value& time, absl::TimeZone zone) {
  TimeFields fields;
  if (time.type().id() == duckdb::LogicalTypeId::INTERVAL) {
    const duckdb::interval_t interval = duckdb::IntervalValue::Get(time);
    fields.year = interval.months / 12;
    fields.month = interval.months % 12;
    fields.day = interval.days;
    fields.micros = interval.micros;
    return fields;
  }
  duckdb::timestamp_t local(time.GetValueUnsafe<int64_t>());
  if (time.type().id() == duckdb::LogicalTypeId::TIMESTAMP_TZ) {
    const absl::TimeZone::CivilInfo info = zone.At(absl::FromUnixMicros(local.value));
    fields.zone_name = info.zone_abbr;
    fields.zone_seconds = info.offset;
    local.value += info.offset * Interval::MICROS_PER_SEC;
  }
  fields.date = duckdb::Timestamp::GetDate(local);
  Date::Convert(*fields.date, fields.year, fields.month, fields.day);
  fields.micros = duckdb::Timestamp::GetTime(local).micros;
  return fields;
}

std::string PartAsText(const TemplatePart& part, const TimeFields& time) {
  const std::string_view pattern = part.pattern;
  const auto number = [&](int64_t value, int width) {
    return fmt::format("{}{:0{}}", value < 0 ? "-" : "", std::abs(value), part.is_padded ? width : 1);
  };
  // A word takes the letter case of its pattern.
  const auto word = [&](std::string text, int width) {
    if (absl::ascii_islower(part.written[0])) absl::AsciiStrToLower(&text);
    if (absl::ascii_isupper(part.written[1])) absl::AsciiStrToUpper(&text);
    return fmt::format("{:{}}", text, part.is_padded ? width : 1);
  };
  const int64_t seconds = time.micros / Interval::MICROS_PER_SEC;
  const int64_t fraction = std::abs(time.micros % Interval::MICROS_PER_SEC);
  const int64_t hour = seconds / 3600;
  if (pattern == "HH24") return number(hour, 2);
  if (pattern == "HH12" || pattern == "HH") return number((hour + 11) % 12 + 1, 2);
  if (pattern == "MI") return number(seconds / 60 % 60, 2);
  if (pattern == "SS") return number(seconds % 60, 2);
  if (pattern.starts_with("SSSS")) return number(seconds, 1);
  if (pattern == "MS" || pattern == "FF3") return fmt::format("{:03}", fraction / 1000);
  if (pattern == "US" || pattern == "FF6") return fmt::format("{:06}", fraction);
  if (pattern == "AM" || pattern == "PM") return word(hour % 24 < 12 ? "AM" : "PM", 2);
  if (pattern == "YYYY") return number(time.year, 4);
  if (pattern == "YY") return number(time.year % 100, 2);
  if (pattern == "MM") return number(time.month, 2);
  if (pattern == "DD") return number(time.day, 2);
  if (!time.date) throw UnsupportedPattern(pattern);
  const int32_t weekday = Date::ExtractISODayOfTheWeek(*time.date);
  const int32_t day_of_year = Date::ExtractDayOfTheYear(*time.date);
  if (pattern == "MONTH") return word(Date::MONTH_NAMES[time.month - 1].GetString(), 9);
  if (pattern == "MON") return word(Date::MONTH_NAMES_ABBREVIATED[time.month - 1].GetString(), 3);
  if (pattern == "DAY") return word(Date::DAY_NAMES[weekday % 7].GetString(), 9);
  if (pattern == "DY") return word(Date::DAY_NAMES_ABBREVIATED[weekday % 7].GetString(), 3);
  if (pattern == "D") return number(weekday % 7 + 1, 1);
  if (pattern == "ID") return number(weekday, 1);
  if (pattern == "DDD") return number(day_of_year, 3);
  if (pattern == "WW") return number((day_of_year + 6) / 7, 2);
  if (pattern == "W") return number((time.day + 6) / 7, 1);
  if (pattern == "Q") return number((time.month + 2) / 3, 1);
  if (pattern == "IW") return number(Date::ExtractISOWeekNumber(*time.date), 2);
  if (pattern == "IYYY") return number(Date::ExtractISOYearNumber(*time.date), 4);
  if (pattern == "TZ") return time.zone_name.empty() ? "" : word(std::string(time.zone_name), 1);
  std::string zone_hours = (time.zone_seconds < 0 ? "-" : "+") + number(std::abs(time.zone_seconds) / 3600, 2);
  std::string zone_minutes = fmt::format("{:02}", std::abs(time.zone_seconds) / 60 % 60);
  if (pattern == "TZH" || (pattern == "OF" && zone_minutes == "00")) return zone_hours;
  if (pattern == "TZM") return zone_minutes;
  if (pattern == "OF") return zone_hours + ":" + zone_minutes;
  throw UnsupportedPattern(pattern);
}

// Consumes the fields of a time one by one.
class TimeReader {
 public:
  explicit TimeReader(std::string_view text) : unread_(text) {}

  // `is_delimited` says that no other field follows at once, so that a number may have any width.
  void Read(const TemplatePart& part, bool is_delimited) {
    pattern_ = part.pattern;
    is_delimited_ = is_delimited;
    if (!pattern_.empty()) unread_ = absl::StripLeadingAsciiWhitespace(unread_);
    if (unread_.empty()) return;
    if (pattern_.empty()) {
      if (absl::ascii_isalnum(part.written[0]) || !absl::ascii_isalnum(unread_[0])) unread_.remove_prefix(1);
    } else if (pattern_ == "YYYY") {
      year_ = TakeNumber(4);
    } else if (pattern_ == "YY") {
      year_ = TakeNumber(2);
      if (year_ < 100) year_ += year_ < 70 ? 2000 : 1900;
    } else if (pattern_ == "MM") {
      month_ = TakeNumber(2);
    } else if (pattern_ == "MONTH" || pattern_ == "MON") {
      month_ = 1 + TakeName(pattern_ == "MON" ? Date::MONTH_NAMES_ABBREVIATED : Date::MONTH_NAMES);
    } else if (pattern_ == "DAY" || pattern_ == "DY") {
      TakeName(pattern_ == "DY" ? Date::DAY_NAMES_ABBREVIATED : Date::DAY_NAMES);
    } else if (pattern_ == "DD") {
      day_ = TakeNumber(2);
    } else if (pattern_.starts_with("HH")) {
      hour_ = TakeNumber(2);
      if (pattern_ != "HH24" && hour_ == 12) hour_ = 0;
    } else if (pattern_ == "AM" || pattern_ == "PM") {
      is_afternoon_ = TakeName(std::to_array<duckdb::string_t>({"AM", "PM"})) == 1;
    } else if (pattern_ == "MI") {
      minute_ = TakeNumber(2);
    } else if (pattern_ == "SS") {
      second_ = TakeNumber(2);
    } else if (pattern_ == "MS" || pattern_ == "US") {
      is_delimited_ = false;
      const size_t size_before = unread_.size();
      micros_ = TakeNumber(pattern_ == "MS" ? 3 : 6);
      for (size_t digits = size_before - unread_.size(); digits < 6; ++digits) micros_ *= 10;
    } else {
      throw UnsupportedPattern(pattern_);
    }
  }

  duckdb::timestamp_t Finish() const {
    const int hour = hour_ + (is_afternoon_ ? 12 : 0);
    if (!Date::IsValid(year_, month_, day_) || hour > 23 || minute_ > 59 || second_ > 59)
      throw pgwire::SqlError("22008", "date/time field value out of range");
    return duckdb::Timestamp::FromDatetime(Date::FromDate(year_, month_, day_),
                                           duckdb::Time::FromTime(hour, minute_, second_, micros_));
  }

 private:
  int TakeNumber(int width) {
    if (!absl::ascii_isdigit(unread_[0])) Fail();
    int number = 0;
    for (int left = is_delimited_ ? 9 : width; left > 0 && !unread_.empty() && absl::ascii_isdigit(unread_[0]);
         --left) {
      number = number * 10 + (unread_[0] - '0');
      unread_.remove_prefix(1);
    }
    return number;
  }

  // Returns the name's index.
  int TakeName(std::span<const duckdb::string_t> names) {
    for (const auto& [index, name] : std::views::enumerate(names)) {
      if (TakeIgnoringCase(unread_, name.GetString())) return static_cast<int>(index);
    }
    Fail();
  }

  [[noreturn]] void Fail() const {
    throw pgwire::SqlError("22007", fmt::format(R"(invalid value "{}" for "{}")", Excerpt(unread_), pattern_));
  }

  std::string_view unread_;
  std::string_view pattern_;
  bool is_delimited_ = false;
  bool is_afternoon_ = false;
  int year_ = 0, month_ = 1, day_ = 1, hour_ = 0, minute_ = 0, second_ = 0, micros_ = 0;
};

}  // namespace

Value TimeToChar(const Value& time, std::string_view format, absl::TimeZone zone) {
  if (time.type().id() != duckdb::LogicalTypeId::INTERVAL &&
      !Value::IsFinite(duckdb::timestamp_t(time.GetValueUnsafe<int64_t>())))
    return Value();
  const TimeFields fields = FieldsOfTime(time, zone);
  std::string text;
  for (const TemplatePart& part : PartsOfTemplate(format))
    text += part.pattern.empty() ? std::string(part.written) : PartAsText(part, fields);
  return text;
}

Value TimeFromChar(std::string_view text, std::string_view format) {
  const std::vector<TemplatePart> parts = PartsOfTemplate(format);
  TimeReader reader(text);
  for (size_t i = 0; i < parts.size(); ++i)
    reader.Read(parts[i], i + 1 == parts.size() || parts[i + 1].pattern.empty());
  return Value::TIMESTAMP(reader.Finish());
}

std::string NumberToChar(std::string_view digits, std::string_view format) {
  static const RE2 kTemplate(R"((?i)(FM)?([$ ]*)([09][09,G]*)(?:[.D]([09]*))?([% ]*))");
  std::string_view fill_mode, prefix, whole_places, fraction_places, suffix;
  if (!RE2::FullMatch(format, kTemplate, &fill_mode, &prefix, &whole_places, &fraction_places, &suffix) ||
      fraction_places.size() > 18)
    throw NotSupported(fmt::format("the template \"{}\" for a number", Excerpt(format)));
  const bool is_padded = fill_mode.empty();
  const auto scale = static_cast<uint8_t>(fraction_places.size());
  const std::string rounded =
      Value(std::string(digits)).DefaultCastAs(duckdb::LogicalType::DECIMAL(38, scale)).ToString();
  std::string_view whole = std::string_view(rounded).substr(0, rounded.find('.'));
  std::string fraction = rounded.substr(rounded.size() - scale);
  const bool is_negative = absl::ConsumePrefix(&whole, "-");
  if (whole == "0" && scale > 0) whole = "";
  const auto is_place = [](char c) { return absl::ascii_isdigit(c); };
  const bool fits = std::ssize(whole) <= std::ranges::count_if(whole_places, is_place);

  // The places are filled from the right, up to the last digit or the first 0 in the template.
  std::string text;
  for (size_t i = whole_places.size(); i-- > 0;) {
    if (whole.empty() && i < whole_places.find('0')) break;
    const char digit = !fits ? '#' : whole.empty() ? '0' : whole.back();
    text.insert(0, 1, is_place(whole_places[i]) ? digit : ',');
    if (is_place(whole_places[i]) && !whole.empty()) whole.remove_suffix(1);
  }
  if (!fits) fraction.assign(scale, '#');
  while (!is_padded && fraction.ends_with('0') && !fraction_places.substr(fraction.size() - 1).contains('0'))
    fraction.pop_back();
  if (text.empty() && fraction.empty()) text = "0";
  return fmt::format("{}{:>{}}{}{}{}", prefix, (is_negative ? "-" : "") + text, is_padded ? whole_places.size() + 1 : 0,
                     scale == 0 ? "" : ".", fraction, suffix);
}

std::string QuotedIfNeeded(const std::string& name) {
  static const RE2 kPlainName("[a-z_][a-z0-9_]*");
  const bool is_reserved =
      duckdb::KeywordHelper::KeywordCategoryType(name) == duckdb::KeywordCategory::KEYWORD_RESERVED;
  return RE2::FullMatch(name, kPlainName) && !is_reserved ? name : pgwire::QuotedName(name);
}

Value FormatText(std::span<const Value> arguments) {
  if (arguments.empty() || arguments[0].IsNull()) return Value();
  const std::string format = arguments[0].ToString();
  std::string text;
  size_t next = 1;
  for (size_t i = 0; i < format.size(); ++i) {
    const bool is_specifier = format[i] == '%';
    if (is_specifier) ++i;
    if (!is_specifier || format[i] == '%') {
      text += format[i];
      continue;
    }
    if (!std::string_view("sIL").contains(format[i])) throw NotSupported("a specifier other than %s, %I and %L");
    if (next == arguments.size()) throw pgwire::SqlError("22023", "too few arguments for format()");
    const Value& value = arguments[next++];
    if (format[i] == 's') {
      text += value.IsNull() ? "" : value.ToString();
    } else if (format[i] == 'L') {
      text += value.IsNull() ? "NULL" : pgwire::QuotedString(value.ToString());
    } else {
      if (value.IsNull()) throw pgwire::SqlError("22004", "null values cannot be formatted as an SQL identifier");
      text += QuotedIfNeeded(value.ToString());
    }
  }
  return text;
}

}  // namespace meltrun::sql::postgres
