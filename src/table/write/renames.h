#pragma once

#include <algorithm>
#include <map>
#include <ranges>
#include <string>

#include "iceberg/type.h"

namespace meltrun::table {

// New names for some columns, by their old names.
using Renames = std::map<std::string, std::string>;

inline std::string NameAfter(const Renames& renames, const std::string& name) {
  const auto found = renames.find(name);
  return found == renames.end() ? name : found->second;
}

// Whether another column takes this name, and the column that has it gets no new one. That column is then gone.
inline bool IsDisplaced(const Renames& renames, const std::string& name) {
  return !renames.contains(name) && std::ranges::contains(renames | std::views::values, name);
}

// The new names of the columns of `row`, by field id.
inline std::map<int, std::string> NewNamesById(const iceberg::Type& row, const Renames& renames) {
  std::map<int, std::string> names;
  for (const iceberg::Field& field : row.fields) {
    if (renames.contains(field.name)) names[field.id] = renames.at(field.name);
  }
  return names;
}

// Renames the keys of a map that is by column name.
template <class T>
std::map<std::string, T> WithNewNames(std::map<std::string, T> by_name, const Renames& renames) {
  std::map<std::string, T> renamed;
  for (auto& [name, value] : by_name) {
    if (!IsDisplaced(renames, name)) renamed[NameAfter(renames, name)] = std::move(value);
  }
  return renamed;
}

}  // namespace meltrun::table
