#include "service/rest/names.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include "base/text.h"

namespace meltrun::service {

using catalog::TableName;

std::string SpaceIn(const std::string& path) {
  constexpr const char* kLevelSeparator = "\x1f";
  return absl::StrReplaceAll(path, {{kLevelSeparator, "."}});
}
std::string SpaceOf(const Json& levels) { return absl::StrJoin(levels.get<std::vector<std::string>>(), "."); }
Json LevelsOf(const std::string& space) { return std::vector<std::string>(absl::StrSplit(space, '.')); }
TableName NameIn(const RoutedRequest& request) { return {SpaceIn(request.names[0]), request.names[1]}; }
TableName NameOf(const Json& identifier) { return {SpaceOf(identifier.at("namespace")), identifier.at("name")}; }

// The SQL catalog joins levels with dots, and names become folders.
void RequireName(const std::string& name) {
  if (name.empty() || name.size() > kNameBytesMax || name.find_first_of("./\\?#%:{}") != std::string::npos ||
      std::ranges::any_of(name, [](unsigned char c) { return c < ' '; }))
    throw Error::Usage(fmt::format("\"{}\" cannot be a name", Excerpt(name)), "A name has none of . / \\ ? # % : { }.");
}

std::string RequireNamespace(catalog::SqlCatalog& catalog, std::string space) {
  if (!catalog.Namespaces().contains(space))
    throw HttpError(404, "NoSuchNamespaceException", "Namespace does not exist: " + space);
  return space;
}

bool Exists(catalog::SqlCatalog& catalog, NameKind kind, const TableName& name) {
  return std::ranges::contains(catalog.List(kind, name.space), name);
}

TableName RequireFree(catalog::SqlCatalog& catalog, NameKind kind, TableName name) {
  RequireName(name.table);
  RequireNamespace(catalog, name.space);
  for (const NameKind found : std::array{NameKind::kTable, NameKind::kView}) {
    if (Exists(catalog, found, name)) throw AlreadyExists(kind, found, name);
  }
  return name;
}

const char* NounFor(NameKind kind) { return kind == NameKind::kTable ? "Table" : "View"; }

HttpError NotFound(NameKind kind, const TableName& name) {
  return {404, fmt::format("NoSuch{}Exception", NounFor(kind)),
          fmt::format("{} does not exist: {}", NounFor(kind), name.ToString())};
}

HttpError AlreadyExists(NameKind wanted, NameKind found, const TableName& name) {
  return {409, "AlreadyExistsException",
          fmt::format("{} {}already exists: {}", NounFor(found), found == wanted ? "" : "with same name ",
                      name.ToString())};
}

}  // namespace meltrun::service
