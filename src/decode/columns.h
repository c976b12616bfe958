#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "base/decimal.h"
#include "base/text.h"
#include "iceberg/metadata.h"

namespace meltrun::ingest {

// What decoding knows about a primitive field beyond its Iceberg type.
struct ColumnTraits {
  // Where the type came from, which decides whether values may change it.
  enum class Origin {
    kFixed,     // From a schema: the events' own, or the table's.
    kUntyped,   // Only nulls so far. It is a string column until a value arrives.
    kInferred,  // From values.
    kDeclared,  // From --schema. Values are converted to it where nothing is lost.
  };
  // How the field's values are written in JSON or text, where the type leaves that open. kUnscaled is a decimal's
  // unscaled value in base64, and kVariableScale is Debezium's {"scale": ..., "value": ...}.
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
  int scale = 0;  // The scale of kUnscaled values.
  // Set if the source's type has values that the Iceberg type cannot hold. The column then adapts to them: a decimal's
  // scale grows, a time past 24:00 turns it into text, and digits finer than a microsecond are dropped. Each run learns
  // this from the records' schema, so it is not stored.
  bool adapts = false;

  bool operator==(const ColumnTraits&) const = default;
};

// The length of the encoding's unit of time in nanoseconds, or 0 if the encoding is not one.
int64_t UnitOf(ColumnTraits::Encoding encoding);

// A row type, with the traits of its primitive fields. Fields go by name, and field ids play no part.
struct Columns {
  iceberg::Type row = iceberg::Type::Struct({});
  std::map<std::string, ColumnTraits> traits_by_path;  // ChildPath makes the keys.

  // Loads a table's columns. A table property keeps their traits, so that every run reads values in the same way, and
  // also the input columns that a route reads but does not store. `row` has the stored columns to start from. An
  // input takes the place of the one of its name if that `is_derived`.
  static Columns Of(const iceberg::TableMetadata& table, iceberg::Type row,
                    const std::function<bool(const std::string&)>& is_derived);
  // Writes the property that Of reads. `unstored` names the input columns. Only traits that differ from `loaded` are
  // written, since another process may have stored newer ones meanwhile.
  void StoreTraits(const Columns& loaded, const std::vector<std::string>& unstored, Properties& properties) const;

  // Reads --schema: "id long, price decimal(10,2) base64, at timestamp millis". Throws a usage error.
  static Columns Declared(std::string_view text);

  // The columns for records whose schema has the type `row`. They are all optional, and fields that can hold no value
  // are left out.
  static Columns Described(iceberg::Type row);

  // Keeps only the top-level columns for whose names `wants` returns true.
  void Keep(const std::function<bool(const std::string&)>& wants);
  // Copies the top-level column `name` from `other`, with its traits. Does nothing if it is already here, or not there.
  void CopyColumnFrom(const Columns& other, std::string_view name);
  // Sets ColumnTraits::adapts for each WideDecimal, which gets its real precision, and optionally for times and
  // timestamps.
  void MarkAdaptive(bool includes_times);
  // The traits of the field at `path`, or default ones if none are recorded.
  ColumnTraits TraitsAt(const std::string& path) const;
  bool operator==(const Columns&) const = default;
};

// A temporary type for a source's decimal that has no fixed scale, or over 38 digits. Columns::MarkAdaptive replaces
// it.
inline iceberg::Type WideDecimal(int declared_scale = 0) {
  return iceberg::Type::Decimal(0, FirstScale(declared_scale));
}

// False for a type that Columns::Described leaves out, such as a struct without members.
bool HoldsValues(iceberg::Type type);

// Whether `names` contains the column name `name`, ignoring letter case.
inline bool ContainsName(const std::vector<std::string>& names, std::string_view name) {
  return FindNamed(names, name) != names.end();
}

// The top-level columns that dotted names lead into.
inline std::vector<std::string> TopLevelNames(std::vector<std::string> names) {
  for (std::string& name : names) name = name.substr(0, name.find('.'));
  return names;
}

// The path of the member `name` of the field at `parent`, in lower case, like "address.city". The row's path is empty.
std::string ChildPath(const std::string& parent, std::string_view name);

}  // namespace meltrun::ingest
