#include "catalog/catalog.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"

namespace meltrun::catalog {

TableName TableName::Parse(std::string_view text) {
  const size_t dot = text.rfind('.');
  // Names become folders, so none may lead out of the warehouse or be mistaken for part of a URL.
  const auto is_unsafe = [](unsigned char c) {
    return c < ' ' || std::string_view("/\\?#%:{}").contains(static_cast<char>(c));
  };
  if (dot == std::string_view::npos || text.starts_with('.') || text.ends_with('.') || text.contains("..") ||
      std::ranges::any_of(text, is_unsafe)) {
    throw Error::Usage(fmt::format("\"{}\" is not a table name", text),
                       "Write it as namespace.table, like shop.orders, without any of / \\ ? # % : { }.");
  }
  return {std::string(text.substr(0, dot)), std::string(text.substr(dot + 1))};
}

std::set<std::string> Catalog::Namespaces() {
  std::set<std::string> spaces;
  for (const TableName& name : ListTables(std::nullopt)) spaces.insert(name.space);
  return spaces;
}

std::vector<TableName> Catalog::AllTables() {
  std::vector<TableName> names = ListTables(std::nullopt);
  std::erase_if(names, IsInternal);
  return names;
}

std::optional<StoredView> Catalog::CommitView(const TableName& name, const std::optional<StoredView>&,
                                              iceberg::ViewMetadata) {  // NOLINT(performance-unnecessary-value-param)
  throw NoViews(name);
}

bool Catalog::HasView(const TableName& name) { return std::ranges::contains(ListViews(name.space), name); }

Error Catalog::NoViews(const TableName& name) {
  return Error(fmt::format("cannot create the view {}, as this catalog does not support views", name.ToString()),
               "Use a catalog that does, or CREATE TEMP VIEW for a view that lasts until the session ends.");
}

}  // namespace meltrun::catalog
