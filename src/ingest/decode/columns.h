#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "base/decimal.h"
#include "iceberg/metadata.h"

namespace meltrun::ingest {

// What decoding knows about a column beyond its type.
struct Note {
  // Where the type came from, which decides whether values may change it.
  enum class Origin {
    kFixed,     // From a schema: the events' own, or the table's.
    kUntyped,   // Only nulls so far. It is a string column until a value arrives.
    kInferred,  // From values.
    kDeclared,  // From --schema. Values are converted to it where nothing is lost.
  };
  // How JSON carries its values, where the type leaves that open.
  enum class Encoding {
    kDefault,
    kText,
    kBase64,
    kHex,
    kSeconds,
    kMillis,
    kMicros,
    kNanos,
    kUnscaled,
    kVariableScale,
    kLatin1
  };

  Origin origin = Origin::kFixed;
  Encoding encoding = Encoding::kDefault;
  int scale = 0;  // Of kUnscaled: a decimal as base64 bytes.
  // Set if the records' schema gives the column a type with values that Iceberg's lacks. The column then adapts: a
  // decimal's scale grows, a time past 24:00 makes it text, and digits finer than a microsecond are dropped.
  // Each run learns this from the schema, so it is not stored.
  bool adapts = false;

  bool operator==(const Note&) const = default;
};

// In nanoseconds; 0 if the encoding is not a unit of time.
int64_t UnitOf(Note::Encoding encoding);

// A row type with notes on its primitive fields. Field ids play no part.
struct Columns {
  iceberg::Type row = iceberg::Type::Struct({});
  std::map<std::string, Note> notes;  // By path.

  // The notes are kept in a table property, so that a later run reads values as this one did.
  // So are the columns that are read but not stored. With `inputs_only`, those are all that it gives.
  static Columns Of(const iceberg::TableMetadata& table, bool inputs_only);
  // Stores only those that differ from `loaded`, since another process may have stored newer ones meanwhile.
  void StoreNotes(const Columns& loaded, const std::vector<std::string>& unstored, Properties& properties) const;

  // Reads --schema: "id long, price decimal(10,2) base64, at timestamp millis". Throws a usage error.
  static Columns Declared(std::string_view text);

  // Those that a schema of this type gives: optional, and without members that have no values.
  static Columns Described(iceberg::Type row);

  // Keeps only the top-level columns that `wants`, by their names.
  void Keep(const std::function<bool(const std::string&)>& wants);
  // Adds one of `other`, unless it has one of that name or `other` has none.
  void Borrow(const Columns& other, std::string_view name);
  // Sets Note::adapts for the decimals of WideDecimal and, if asked, for the times and timestamps.
  void MarkAdaptive(bool includes_times);
  Note NoteAt(const std::string& path) const;
  bool operator==(const Columns&) const = default;
};

// Stands in a schema for a decimal with no fixed scale, or with over 38 digits, until Columns::MarkAdaptive.
inline iceberg::Type WideDecimal(int declared_scale = 0) {
  return iceberg::Type::Decimal(0, FirstScale(declared_scale));
}

// False for a type that Described leaves out, such as a struct without members.
bool HoldsValues(iceberg::Type type);

// "address.city", in lower case. The path of the row itself is empty.
std::string ChildPath(const std::string& parent, std::string_view name);

}  // namespace meltrun::ingest
