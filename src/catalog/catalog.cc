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

std::vector<TableName> Catalog::AllTables() {
  std::vector<TableName> names = ListTables(std::nullopt);
  std::erase_if(names, IsInternal);
  return names;
}

}  // namespace meltrun::catalog
