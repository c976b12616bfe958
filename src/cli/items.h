#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "cli/session.h"

// Prints reports as JSON with --json, and otherwise as text.
namespace meltrun::cli {

// Formats a report's value for people. The end of `name` chooses the form of a number: "bytes", "id" or a count.
std::string Shown(const std::string& name, const Json& value);

// Prints `items`, an array of objects. As text, it is a table of only the members named in `columns`.
void PrintItems(const Session& session, const Json& items, const std::vector<std::string>& columns);

// Prints what a command did to a table: `words` as text, or `facts` as JSON.
void Confirm(const Session& session, const catalog::TableName& name, const std::string& words, Json facts);

}  // namespace meltrun::cli
