#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "cli/session.h"

// Reports that are JSON with --json, and otherwise text.
namespace meltrun::cli {

// A report's value as people read it. Its name tells its unit.
std::string Shown(const std::string& name, const Json& value);

// `items` is an array of objects. As text, only the members named in `columns` are shown.
void PrintItems(const Session& session, const Json& items, const std::vector<std::string>& columns);

// Tells what a command did to a table.
void Confirm(const Session& session, const catalog::TableName& name, const std::string& words, Json facts);

}  // namespace meltrun::cli
