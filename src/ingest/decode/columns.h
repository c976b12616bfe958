#pragma once

#include <map>
#include <string>
#include <string_view>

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
  enum class Encoding { kDefault, kText, kBase64, kHex, kSeconds, kMillis, kMicros, kNanos, kUnscaled, kVariableScale };

  Origin origin = Origin::kFixed;
  Encoding encoding = Encoding::kDefault;
  int scale = 0;  // Of kUnscaled: a decimal as base64 bytes.

  bool operator==(const Note&) const = default;
};

// A row type with notes on its primitive fields. Field ids play no part.
struct Columns {
  iceberg::Type row = iceberg::Type::Struct({});
  std::map<std::string, Note> notes;  // By path.

  // The notes are kept in a table property, so that a later run reads values as this one did.
  static Columns Of(const iceberg::TableMetadata& table);
  // Stores only those that differ from `loaded`, since another process may have stored newer ones meanwhile.
  void StoreNotes(const Columns& loaded, Properties& properties) const;

  // Reads --schema: "id long, price decimal(10,2) base64, at timestamp millis". Throws a usage error.
  static Columns Declared(std::string_view text);

  Note NoteAt(const std::string& path) const;
  bool operator==(const Columns&) const = default;
};

// "address.city", in lower case. The path of the row itself is empty.
std::string ChildPath(const std::string& parent, std::string_view name);

}  // namespace meltrun::ingest
