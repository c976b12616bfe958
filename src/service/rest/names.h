#pragma once

#include "catalog/sql_catalog.h"
#include "service/http/route.h"

// The names of namespaces, tables and views in the REST catalog's requests, and the errors about them. Java's clients
// and tests recognize those by their first words.
namespace meltrun::service {

using NameKind = catalog::SqlCatalog::Kind;

// The width of the SQL catalog's columns for names.
inline constexpr size_t kNameBytesMax = 255;

// A namespace with dots between its levels, from a part of a path or from a JSON list, and back to such a list.
std::string SpaceIn(const std::string& path);
std::string SpaceOf(const Json& levels);
Json LevelsOf(const std::string& space);
// The table or view that a request's path names, or that a JSON identifier does.
catalog::TableName NameIn(const RoutedRequest& request);
catalog::TableName NameOf(const Json& identifier);

// Throws a usage error unless `name` can be that of a table, a view or one level of a namespace.
void RequireName(const std::string& name);
// Returns `space`, and throws if the catalog has no such namespace.
std::string RequireNamespace(catalog::SqlCatalog& catalog, std::string space);
bool Exists(catalog::SqlCatalog& catalog, NameKind kind, const catalog::TableName& name);
// Returns `name`, and throws unless a new table or view can have it.
catalog::TableName RequireFree(catalog::SqlCatalog& catalog, NameKind kind, catalog::TableName name);

// "Table" or "View".
const char* NounFor(NameKind kind);
HttpError NotFound(NameKind kind, const catalog::TableName& name);
// The error for a new table or view, as `wanted` says, whose name one of the kind `found` has.
HttpError AlreadyExists(NameKind wanted, NameKind found, const catalog::TableName& name);

}  // namespace meltrun::service
