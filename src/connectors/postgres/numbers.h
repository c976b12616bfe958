#pragma once

#include "connectors/postgres/scope.h"

// Chooses the types of TableMapping::scaled_columns: the `numeric` columns that declare no precision, or more digits
// than an Iceberg decimal has. Their scale depends on their values. See ScaleToHold.
namespace meltrun::ingest::postgres {

// Returns the element type within all levels of lists. `Type` may be const.
template <class Type>
Type& ItemTypeOf(Type& type) {
  Type* item = &type;
  while (item->id == iceberg::TypeId::kList) item = &item->fields[0].type;
  return *item;
}

// Gives the scaled columns the scales that they have in `stored_row`, the existing Iceberg table's row type. A new
// column gets one that holds its default. The columns in `as_text` become strings.
void KeepNumberTypes(TableMapping& mapping, const iceberg::Type& stored_row, const std::set<std::string>& as_text);

// Sets the scales of the scaled columns that `scales` names.
void SetScales(TableMapping& mapping, const std::map<std::string, int>& scales);

// The scales of the scaled columns that are decimals.
std::map<std::string, int> ScalesOf(const TableMapping& mapping);

// Gives the scaled columns scales that hold all the values in a sample of the table, which has this `share` of its
// pages. It reads nothing unless there is such a column. Throws UnfitValue if no decimal holds all of a column's
// values.
void FitScales(TableMapping& mapping, Database& database, double share);

}  // namespace meltrun::ingest::postgres
