#pragma once

#include <set>

#include "ingest/postgres/shape.h"

namespace meltrun::ingest::postgres {

// The schema and the name that tables had while a route left them, or some of their columns, out by that name.
using RestrictedTables = std::map<Oid, std::pair<std::string, std::string>>;

// What a mirror stores about itself, in the same table property as the Shape of its source.
struct MirrorNotes {
  std::set<std::string> numbers_as_text;  // `numeric` columns that stay strings until a resnapshot.
  std::map<std::string, int> key_ends;    // ColumnState::ends, for the key's columns that have any.
  bool omits_children = false;            // As in a Pairing.
  RestrictedTables restricted;            // Of the whole pipeline. Only a few of its tables store them.

  // Nothing if the table is no mirror, or if a release that stored no notes wrote it last.
  static std::optional<MirrorNotes> In(const Properties& properties);
  // After Shape::Store.
  void Store(Properties& properties) const;
};

}  // namespace meltrun::ingest::postgres
