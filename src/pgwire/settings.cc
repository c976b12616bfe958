#include "pgwire/settings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include <array>

#include "base/text.h"
#include "pgwire/sql_error.h"

namespace meltrun::pgwire {
namespace {

using Definition = Settings::Definition;
using enum Definition::Kind;

constexpr bool kReported = true;
constexpr const char* kAnyLevel = "serializable|repeatable read|read committed|read uncommitted";

constexpr auto kDefinitions = std::to_array<Definition>({
    {kApplicationName, "", kText, kReported},
    {"bytea_output", "hex", kLimited, !kReported, "hex"},
    {"client_encoding", "UTF8", kLimited, kReported, "'?(utf[-_]?8|unicode|sql_ascii)'?"},
    {"client_min_messages", "notice"},
    {"DateStyle", "ISO, MDY", kLimited, kReported, "((iso|mdy|dmy|ymd|us|european)[, ]*)+"},
    {"default_table_access_method", "heap"},
    {"default_tablespace", ""},
    {"default_transaction_isolation", "repeatable read", kLimited, !kReported, kAnyLevel},
    {"default_transaction_read_only", "off", kBoolean, kReported},
    {"extra_float_digits", "1"},
    {"idle_in_transaction_session_timeout", "0", kDuration},
    {"in_hot_standby", "off", kFixed, kReported},
    {"integer_datetimes", "on", kFixed, kReported},
    {"IntervalStyle", "postgres", kLimited, kReported, "postgres"},
    {"is_superuser", "off", kFixed, kReported},
    {"jit", "off", kBoolean},
    {"lc_collate", "C", kFixed},
    {"lc_ctype", "C.UTF-8", kFixed},
    {"lc_messages", "C"},
    {"lc_monetary", "C"},
    {"live", "on", kBoolean},
    {"lock_timeout", "0", kDuration},
    {"max_identifier_length", "63", kFixed},
    {"max_index_keys", "32", kFixed},
    {kDatabaseName, "meltrun", kFixed},
    {"role", "none", kLimited, !kReported, "none"},
    {kSearchPath, "\"$user\", public"},
    {"server_encoding", "UTF8", kFixed, kReported},
    {"server_version", "16.0", kFixed, kReported},
    {"server_version_num", "160000", kFixed},
    {kUserName, "meltrun", kFixed, kReported},
    {"standard_conforming_strings", "on", kLimited, kReported, "on|true"},
    {"statement_timeout", "0", kDuration},
    {"sync", "off", kBoolean},
    {kTimeZone, "UTC", kText, kReported},
    {"transaction_isolation", "repeatable read", kLimited, !kReported, kAnyLevel},
    {"transaction_read_only", "off", kBoolean},
});

const Definition* FindDefinition(std::string_view name) {
  const auto* found = FindNamed(kDefinitions, name, &Definition::name);
  return found == kDefinitions.end() ? nullptr : found;
}

// Whether the name is an application's own, or that of a setting of PostgreSQL's that cannot change a result here.
bool IsIgnoredSetting(std::string_view name) {
  static const RE2 kIgnored(
      R"((?i)\w+\.[\w.]+|(enable|max_parallel|parallel|log|tcp|jit|lc)_\w+|\w+_(mem|cost|timeout)|)"
      "synchronous_commit|row_security|check_function_bodies|escape_string_warning|geqo|"
      "plan_cache_mode|synchronize_seqscans|xmloption|cursor_tuple_fraction");
  return RE2::FullMatch(name, kIgnored);
}

SqlError UnknownSetting(std::string_view name) {
  return {state::kUndefinedObject, fmt::format("unrecognized configuration parameter \"{}\"", Excerpt(name)),
          "SHOW ALL lists those that there are."};
}

SqlError InvalidValue(std::string_view name, std::string_view value, std::string advice) {
  return {state::kInvalidParameterValue,
          fmt::format(R"(invalid value for parameter "{}": "{}")", Excerpt(name), Excerpt(value)), std::move(advice)};
}

Millis ParseTimeout(std::string_view name, const std::string& text) {
  static const RE2 kForm(R"( *(\d{1,9}(?:\.\d*)?) *(ms|s|min|h|d|) *)");
  static const std::map<std::string, double> kUnitsMs = {{"", 1},       {"ms", 1},    {"s", 1e3},
                                                         {"min", 60e3}, {"h", 3.6e6}, {"d", 86.4e6}};
  double count = 0;
  std::string unit;
  if (!RE2::FullMatch(text, kForm, &count, &unit)) throw InvalidValue(name, text, "Write it like 500ms, 30s or 5min.");
  return Millis(std::llround(std::min<double>(count * kUnitsMs.at(unit), INT32_MAX)));
}

}  // namespace

std::span<const Definition> Settings::Definitions() { return kDefinitions; }

std::optional<std::string> Settings::Find(std::string_view name) const {
  if (const auto found = changed_.find(SettingName(name)); found != changed_.end()) return found->second;
  if (SettingName(name) == "transaction_read_only") return Find("default_transaction_read_only");
  const Definition* definition = FindDefinition(name);
  return definition ? std::optional<std::string>(definition->usual) : std::nullopt;
}

std::string Settings::Get(std::string_view name) const {
  std::optional<std::string> value = Find(name);
  if (!value) throw UnknownSetting(name);
  return *std::move(value);
}

void Settings::Set(std::string_view name, const std::string& value) {
  constexpr size_t kLengthMax = 1'000;
  constexpr size_t kCountMax = 100;
  const Definition* definition = FindDefinition(name);
  if (definition == nullptr && !IsIgnoredSetting(name)) throw UnknownSetting(name);
  if (name.size() + value.size() > kLengthMax || (definition == nullptr && changed_.size() > kCountMax))
    throw SqlError(state::kProgramLimitExceeded,
                   fmt::format("a session may have {} settings of {} bytes each", kCountMax, kLengthMax));
  switch (definition ? definition->kind : kText) {
    case kFixed: throw SqlError(state::kCannotChangeParameter, fmt::format("parameter \"{}\" cannot be changed", name));
    case kLimited:
      if (RE2::FullMatch(absl::AsciiStrToLower(value), definition->accepted)) return;
      throw InvalidValue(name, value, fmt::format("This server supports only {}.", definition->usual));
    case kBoolean: changed_[SettingName(name)] = ParseBoolean(name, value) ? "on" : "off"; return;
    case kDuration: ParseTimeout(name, value); [[fallthrough]];
    case kText: changed_[SettingName(name)] = value;
  }
}

void Settings::Restore(std::string_view name, const Settings& other) {
  if (FindDefinition(name) == nullptr && !IsIgnoredSetting(name)) throw UnknownSetting(name);
  changed_.erase(SettingName(name));
  if (const auto found = other.changed_.find(SettingName(name)); found != other.changed_.end()) changed_.insert(*found);
}

Millis Settings::Duration(std::string_view name) const { return ParseTimeout(name, Get(name)); }

std::vector<std::string> Settings::SearchPath() const {
  std::vector<std::string> schemas;
  for (const std::string& item : SplitList(Get(kSearchPath))) {
    const std::string name = item.starts_with('"') ? std::string(Unquoted(item)) : absl::AsciiStrToLower(item);
    if (!name.empty()) schemas.push_back(name == "$user" ? Get(kUserName) : name);
  }
  return schemas;
}

std::string SettingName(std::string_view name) {
  const Definition* definition = FindDefinition(name);
  return definition ? std::string(definition->name) : absl::AsciiStrToLower(name);
}

bool ParseBoolean(std::string_view setting, const std::string& text) {
  bool value = absl::EqualsIgnoreCase(text, "on");
  if (value || absl::EqualsIgnoreCase(text, "off") || absl::SimpleAtob(text, &value)) return value;
  throw InvalidValue(setting, text, "It is on or off.");
}

}  // namespace meltrun::pgwire
