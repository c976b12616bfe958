#pragma once

#include "iceberg/metadata.h"

// The contents of a view's metadata file, and the rules by which it changes. In each struct, `others` holds the JSON
// members that meltrun does not interpret, so that they are written back unchanged.
namespace meltrun::iceberg {

// The view property that lets a new version lack a dialect that the one before it has.
inline constexpr const char* kDropDialectProperty = "replace.drop-dialect.allowed";

// One definition of a view. It never changes once it is stored.
struct ViewVersion {
  int id = 1;
  int schema_id = 0;
  int64_t timestamp_ms = 0;
  Properties summary;
  Json representations = Json::array();        // Each is a SqlRepresentation, or of a type that meltrun only keeps.
  std::vector<std::string> default_namespace;  // The levels of the namespace in which unqualified names are found.
  Json others = Json::object();

  // The dialects in which the query is given, in lower case.
  std::vector<std::string> Dialects() const;
  // The query's text in `dialect`, which is in lower case, or nothing if it is not given in that dialect.
  std::optional<std::string> Sql(std::string_view dialect) const;

  bool operator==(const ViewVersion&) const = default;
};

// Records when a version became the current one.
struct ViewLogEntry {
  int64_t timestamp_ms = 0;
  int version_id = 0;
};

// A view with its recent versions.
struct ViewMetadata {
  std::string uuid;
  std::string location;
  int current_version_id = 0;
  std::vector<Schema> schemas;
  std::vector<ViewVersion> versions;
  std::vector<ViewLogEntry> version_log;
  Properties properties;
  Json others = Json::object();

  // These return the current version and its schema. They throw a usage error if it does not exist.
  const ViewVersion& version() const;
  const Schema& schema() const;

  std::string comment() const { return TextProperty(properties, "comment"); }
  std::string MetadataFolder() const { return TextProperty(properties, "write.metadata.path", location + "/metadata"); }
};

// The representation of a view's query as SQL text.
Json SqlRepresentation(std::string_view sql, std::string_view dialect);

// Adds `version` to the view and returns its id, which is raised above those that the view has. If the view has a
// version with the same definition already, returns that one's id. Throws a usage error if the version is invalid.
int AddVersion(ViewMetadata& view, ViewVersion version);
// Makes a version the current one, and logs that. Throws a usage error if the view has no such version.
void SetCurrentVersion(ViewMetadata& view, int version_id, int64_t now_ms);
// Forgets the oldest versions beyond the number that the view's properties allow, but never the current one.
void ExpireVersions(ViewMetadata& view);
// The dialects that `base` has and `next` lacks, unless the properties of `next` allow that. A change must lose none.
std::vector<std::string> LostDialects(const ViewMetadata& base, const ViewMetadata& next);

// Parses a view's metadata file, plain or gzipped.
ViewMetadata ParseViewMetadata(std::string_view file);
ViewMetadata ViewMetadataFromJson(const Json& json);
ViewVersion ViewVersionFromJson(const Json& json);
Json ToJson(const ViewMetadata& view);
Json ToJson(const ViewVersion& version);

}  // namespace meltrun::iceberg
