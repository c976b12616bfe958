#include "cli/items.h"

#include "cli/terminal.h"

namespace meltrun::cli {

std::string Shown(const std::string& name, const Json& value) {
  if (value.is_null()) return "";
  if (value.is_string()) return value;
  if (value.is_boolean()) return value == true ? "yes" : "";
  if (value.is_number())
    return name.ends_with("bytes") ? FormatBytes(value) : name.ends_with("id") ? value.dump() : FormatCount(value);
  std::vector<std::string> parts;
  for (const auto& [key, item] : value.items())
    parts.push_back((value.is_object() ? key + "=" : "") + Shown(key, item));
  return fmt::to_string(fmt::join(parts, ", "));
}

void PrintItems(const Session& session, const Json& items, const std::vector<std::string>& columns) {
  if (session.wants_json()) return PrintJson(items);
  std::vector<TextTable::Column> headings;
  for (const std::string& name : columns) headings.push_back({name, !items.empty() && items[0][name].is_number()});
  TextTable table(headings);
  for (const Json& item : items) {
    std::vector<std::string> cells;
    for (const std::string& name : columns) cells.push_back(Shown(name, item[name]));
    table.Add(cells);
  }
  table.Flush();
}

void Confirm(const Session& session, const catalog::TableName& name, const std::string& words, Json facts) {
  facts["table"] = name.ToString();
  if (session.wants_json()) return PrintJson(facts);
  Print(fmt::format("{}: {}\n", name.ToString(), words));
}

}  // namespace meltrun::cli
