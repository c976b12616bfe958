#include "iceberg/view_metadata.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <climits>
#include <ranges>
#include <set>

#include "base/error.h"
#include "base/text.h"

namespace meltrun::iceberg {
namespace {

constexpr int kViewFormatVersion = 1;

bool IsSql(const Json& representation) {
  return absl::EqualsIgnoreCase(representation.at("type").get<std::string>(), "sql");
}

std::string DialectOf(const Json& representation) {
  return absl::AsciiStrToLower(representation.at("dialect").get<std::string>());
}

const ViewVersion& VersionById(const ViewMetadata& view, int id) {
  const auto found = std::ranges::find(view.versions, id, &ViewVersion::id);
  if (found == view.versions.end()) throw Error::Usage(fmt::format("the view has no version {}", id));
  return *found;
}

const Schema& ViewSchemaById(const ViewMetadata& view, int id) {
  const auto found = std::ranges::find(view.schemas, id, &Schema::id);
  if (found == view.schemas.end()) throw Error::Usage(fmt::format("the view has no schema {}", id));
  return *found;
}

}  // namespace

std::vector<std::string> ViewVersion::Dialects() const {
  return {std::from_range, representations | std::views::filter(IsSql) | std::views::transform(DialectOf)};
}

std::optional<std::string> ViewVersion::Sql(std::string_view dialect) const {
  for (const Json& representation : representations) {
    if (IsSql(representation) && DialectOf(representation) == dialect)
      return representation.at("sql").get<std::string>();
  }
  return std::nullopt;
}

const ViewVersion& ViewMetadata::version() const { return VersionById(*this, current_version_id); }

const Schema& ViewMetadata::schema() const { return ViewSchemaById(*this, version().schema_id); }

Json SqlRepresentation(std::string_view sql, std::string_view dialect) {
  return {{"type", "sql"}, {"sql", sql}, {"dialect", dialect}};
}

int AddVersion(ViewMetadata& view, ViewVersion version) {
  ViewSchemaById(view, version.schema_id);
  if (version.representations.empty()) throw Error::Usage("a view's version needs a query");
  for (std::set<std::string> seen; const std::string& dialect : version.Dialects()) {
    // Java's tests of a catalog expect these words.
    if (!seen.insert(dialect).second)
      throw Error::Usage("Invalid view version: Cannot add multiple queries for dialect " + Excerpt(dialect));
  }
  int highest_id = 0;
  for (ViewVersion other : view.versions) {
    const int other_id = std::exchange(other.id, version.id);
    other.timestamp_ms = version.timestamp_ms;
    if (other == version) return other_id;
    highest_id = std::max(highest_id, other_id);
  }
  if (highest_id == INT_MAX) throw Error::Usage("the view has run out of version ids");
  version.id = std::max(version.id, highest_id + 1);
  return view.versions.emplace_back(std::move(version)).id;
}

void SetCurrentVersion(ViewMetadata& view, int version_id, int64_t now_ms) {
  const ViewVersion& version = VersionById(view, version_id);
  if (std::exchange(view.current_version_id, version_id) == version_id) return;
  const bool was_current = std::ranges::contains(view.version_log, version_id, &ViewLogEntry::version_id);
  view.version_log.push_back({was_current ? now_ms : version.timestamp_ms, version_id});
}

void ExpireVersions(ViewMetadata& view) {
  constexpr const char* kProperty = "version.history.num-entries";
  const int64_t kept = IntegerProperty(view.properties, kProperty, 10);
  if (kept < 1) throw Error::Usage(fmt::format("{} must be at least 1", kProperty));
  std::ranges::stable_sort(view.versions, {}, &ViewVersion::id);
  int64_t excess = std::ssize(view.versions) - kept;
  for (auto version = view.versions.begin(); excess > 0 && version != view.versions.end();) {
    if (version->id == view.current_version_id) {
      ++version;
    } else {
      version = view.versions.erase(version);
      --excess;
    }
  }
  // A gap in the log would be taken for the version before it.
  auto& log = view.version_log;
  const auto is_gone = [&](const ViewLogEntry& entry) {
    return !std::ranges::contains(view.versions, entry.version_id, &ViewVersion::id);
  };
  log.erase(log.begin(), std::ranges::find_if(log | std::views::reverse, is_gone).base());
}

std::vector<std::string> LostDialects(const ViewMetadata& base, const ViewMetadata& next) {
  if (BooleanProperty(next.properties, kDropDialectProperty, false)) return {};
  std::vector<std::string> lost = base.version().Dialects();
  std::erase_if(lost, [&](const std::string& dialect) { return next.version().Sql(dialect).has_value(); });
  return lost;
}

ViewVersion ViewVersionFromJson(const Json& json) {
  ViewVersion version{
      .id = json.at("version-id"),
      .schema_id = json.at("schema-id"),
      .timestamp_ms = json.at("timestamp-ms"),
      .summary = PropertiesIn(json, "summary"),
      .representations = json.at("representations").get<Json::array_t>(),
      .default_namespace = json.at("default-namespace"),
      .others = OtherMembers(
          json, {"version-id", "schema-id", "timestamp-ms", "summary", "representations", "default-namespace"}),
  };
  for (const Json& representation : version.representations) {
    if (IsSql(representation) && (DialectOf(representation).empty() || !representation.at("sql").is_string()))
      throw Error::Usage("a view's query lacks its text or its dialect");
  }
  return version;
}

Json ToJson(const ViewVersion& version) {
  Json json = {{"version-id", version.id},
               {"schema-id", version.schema_id},
               {"timestamp-ms", version.timestamp_ms},
               {"summary", version.summary},
               {"representations", version.representations},
               {"default-namespace", version.default_namespace}};
  json.update(version.others);
  return json;
}

ViewMetadata ParseViewMetadata(std::string_view file) { return ViewMetadataFromJson(ParseMetadataJson(file)); }

ViewMetadata ViewMetadataFromJson(const Json& json) {
  ViewMetadata view{
      .uuid = json.at("view-uuid"),
      .location = json.at("location"),
      .current_version_id = json.at("current-version-id"),
      .properties = PropertiesIn(json, "properties"),
      .others = OtherMembers(json, {"view-uuid", "format-version", "location", "current-version-id", "properties",
                                    "schemas", "versions", "version-log"}),
  };
  if (const int format_version = json.at("format-version"); format_version != kViewFormatVersion) {
    throw Error(fmt::format("Iceberg view format version {} is not supported", format_version),
                "meltrun reads version 1.");
  }
  while (view.location.ends_with('/')) view.location.pop_back();
  for (const Json& schema : json.at("schemas")) view.schemas.push_back(SchemaFromJson(schema));
  for (const Json& version : json.at("versions")) view.versions.push_back(ViewVersionFromJson(version));
  for (const Json& entry : json.at("version-log"))
    view.version_log.push_back({entry.at("timestamp-ms"), entry.at("version-id")});
  for (const Schema& schema : view.schemas) {
    if (schema.row.id != TypeId::kStruct) throw Error("a schema of the view is not a struct");
  }
  view.schema();  // Throws unless the current version and its schema exist.
  return view;
}

Json ToJson(const ViewMetadata& view) {
  Json json = {{"view-uuid", view.uuid},        {"format-version", kViewFormatVersion},
               {"location", view.location},     {"current-version-id", view.current_version_id},
               {"properties", view.properties}, {"schemas", Json::array()},
               {"versions", Json::array()},     {"version-log", Json::array()}};
  for (const Schema& schema : view.schemas) json["schemas"].push_back(ToJson(schema));
  for (const ViewVersion& version : view.versions) json["versions"].push_back(ToJson(version));
  for (const auto& [time_ms, id] : view.version_log)
    json["version-log"].push_back({{"timestamp-ms", time_ms}, {"version-id", id}});
  json.update(view.others);
  return json;
}

}  // namespace meltrun::iceberg
