#include "optimize/clean/policy.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "optimize/policy.h"
#include "table/write/table_writer.h"

namespace meltrun::optimize {
namespace {

using namespace std::chrono_literals;

constexpr Millis kForEver(INT64_MAX / 4);

// From the largest unit to the smallest.
constexpr auto kTimeFields = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"yyyy", "%Y"}, {"MM", "%m"}, {"dd", "%d"}, {"HH", "%H"}, {"mm", "%M"}, {"ss", "%S"}, {"SSS", "%E3f"}});

// Turns a pattern of Java's, like 'tag-'yyyyMMdd, into one of strftime's. If `must_sort`, later times must give texts
// that sort later.
std::string TimeFormat(const Properties& properties, std::string_view name, std::string_view fallback, bool must_sort) {
  const std::string pattern = TextProperty(properties, name, fallback);
  std::string format;
  bool is_quoted = false;
  size_t fields = 0;
  for (std::string_view rest = pattern; !rest.empty();) {
    size_t length = 1;
    if (rest[0] == '\'') {
      is_quoted = !is_quoted;
    } else if (is_quoted || !absl::ascii_isalpha(rest[0])) {
      format.append(rest[0] == '%' ? 2 : 1, rest[0]);
    } else {
      length = std::min(rest.find_first_not_of(rest[0]), rest.size());
      const auto* field =
          std::ranges::find(kTimeFields, rest.substr(0, length), &decltype(kTimeFields)::value_type::first);
      if (field == kTimeFields.end() || (must_sort && field != &kTimeFields[fields])) {
        fields = 0;
        break;
      }
      format += field->second;
      ++fields;
    }
    rest.remove_prefix(length);
  }
  if (fields > 0 && !is_quoted) return format;
  throw WrongProperty(properties, name,
                      fmt::format("It takes yyyy, MM, dd, HH, mm, ss and SSS{}, with other letters in single quotes.",
                                  must_sort ? " in that order" : ""));
}

Millis MinutesProperty(const Properties& properties, std::string_view name, int64_t fallback, int64_t least) {
  return std::chrono::minutes(std::min<int64_t>(IntegerProperty(properties, name, fallback, least), INT32_MAX));
}

Retention RetentionOf(const Properties& properties) {
  const auto either = [&](const char* amoro, const char* iceberg) {
    return properties.contains(amoro) ? amoro : iceberg;
  };
  const std::string_view age = either("snapshot.keep.duration", "history.expire.max-snapshot-age-ms");
  const bool is_short = BooleanProperty(properties, table::kShortHistoryProperty, false) && !properties.contains(age);
  const int64_t count_max = IntegerProperty(properties, "snapshot.keep.max-count", is_short ? 1000 : -1);
  return {
      .age_max = DurationProperty(properties, age, is_short ? 12h : 5 * 24h, age.ends_with("-ms") ? 1ms : 1min)
                     .value_or(kForEver),
      .count_min =
          IntegerProperty(properties, either("snapshot.keep.min-count", "history.expire.min-snapshots-to-keep"), 1, 0),
      .count_max = count_max > 0 ? std::optional(count_max) : std::nullopt,
      .age_min = DurationProperty(properties, "snapshot.keep.min-duration", 10min).value_or(0ms),
      .ref_age_max = DurationProperty(properties, "history.expire.max-ref-age-ms", std::nullopt),
      .checkpoint_age_max = DurationProperty(properties, "snapshot.keep.flink.checkpoint-retention", 7 * 24h),
      .age_limit = PurgeInterval(properties),
  };
}

std::optional<DataExpiry> DataExpiryOf(const Properties& properties) {
  DataExpiry expiry{
      .field = TextProperty(properties, "data-expire.field"),
      .retention = DurationProperty(properties, "data-expire.retention-time", std::nullopt).value_or(0ms),
      .by_partition = WordProperty(properties, "data-expire.level", {"partition", "file"}) == 0,
      .counts_from_last_commit =
          WordProperty(properties, "data-expire.base-on-rule", {"LAST_COMMIT_TIME", "CURRENT_TIME"}) == 0,
      .number_unit_ms =
          WordProperty(properties, "data-expire.datetime-number-format", {"TIMESTAMP_MS", "TIMESTAMP_S"}) == 0 ? 1
                                                                                                               : 1000,
      .text_format = TimeFormat(properties, "data-expire.datetime-string-pattern", "yyyy-MM-dd", /*must_sort=*/true),
  };
  // Taking a bare 30 for milliseconds would empty the table.
  if (const std::string time = TextProperty(properties, "data-expire.retention-time");
      !time.empty() && !absl::ascii_isalpha(time.back())) {
    throw WrongProperty(properties, "data-expire.retention-time", "Give its unit, like 30d or 12h.");
  }
  if (!BooleanProperty(properties, "data-expire.enabled", false)) return std::nullopt;
  if (expiry.field.empty() || expiry.retention == 0ms) {
    throw Error("data-expire.enabled needs data-expire.field, and a data-expire.retention-time above 0",
                "Set them together, like data-expire.field=created_at data-expire.retention-time=30d.");
  }
  return expiry;
}

std::optional<Tagging> TaggingOf(const Properties& properties) {
  const auto name = [](const char* rest) { return std::string("tag.auto-create.") + rest; };
  const size_t period = WordProperty(properties, name("trigger.period"), {"daily", "hourly", "monthly"});
  constexpr std::array kFormats = {"'tag-'yyyyMMdd", "'tag-'yyyyMMddHH", "'tag-'yyyyMM"};
  const Millis delay_max = MinutesProperty(properties, name("trigger.max-delay.minutes"), 60, -1);
  const std::optional<Millis> age_max = DurationProperty(properties, name("max-age-ms"), std::nullopt);
  const Tagging tagging{
      .period = static_cast<Tagging::Period>(period),
      .offset = MinutesProperty(properties, name("trigger.offset.minutes"), 0, INT32_MIN),
      .delay_max = delay_max > 0ms ? std::optional(delay_max) : std::nullopt,
      .name_format = TimeFormat(properties, name("tag-format"), kFormats.at(period), /*must_sort=*/false),
      .age_max = age_max > 0ms ? age_max : std::nullopt,
  };
  return BooleanProperty(properties, name("enabled"), false) ? std::optional(tagging) : std::nullopt;
}

}  // namespace

CleaningPolicy CleaningPolicy::Of(const Properties& properties) {
  return {
      .expires_in_background = BooleanProperty(properties, "table-expire.enabled", true),
      .retention = RetentionOf(properties),
      .deletes_old_metadata = BooleanProperty(properties, "write.metadata.delete-after-commit.enabled", true),
      .drops_dangling_deletes = BooleanProperty(properties, "clean-dangling-delete-files.enabled", true),
      .deletes_orphans = BooleanProperty(properties, "clean-orphan-file.enabled", false),
      .orphan_age = MinutesProperty(properties, "clean-orphan-file.min-existing-time-minutes", 3L * 24 * 60, 0),
      .data_expiry = DataExpiryOf(properties),
      .tagging = TaggingOf(properties),
  };
}

Millis CleaningPolicy::Interval() const {
  const Millis shortest =
      std::min({retention.age_max, retention.age_limit.value_or(kForEver),
                retention.count_max ? retention.age_min : kForEver, data_expiry ? data_expiry->retention : kForEver});
  return std::clamp<Millis>(shortest / 10, 1s, 5min);
}

}  // namespace meltrun::optimize
