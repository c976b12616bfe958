#include "ingest/decode/fitter.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "base/error.h"
#include "base/text.h"
#include "iceberg/arrow_types.h"
#include "ingest/decode/connect_schema.h"
#include "ingest/decode/decoder.h"
#include "table/write/table_writer.h"

namespace meltrun::ingest {
namespace {

using iceberg::Field;
using iceberg::Type;

constexpr int kDepthMax = 64;

[[noreturn]] void FailToParse(std::string_view record, const Json::exception& error) {
  const std::string_view what = error.what();
  if (record.starts_with('[') || record == "{") {
    throw Error(
        "the input is not one JSON object a line",
        "Reshape it on the way in: jq -c 'if type == \"array\" then .[] else . end' FILE | meltrun ingest - ...");
  }
  const auto* syntax = dynamic_cast<const Json::parse_error*>(&error);
  if (syntax != nullptr && syntax->byte > record.size() && record.starts_with('{')) {
    throw Error("the line is cut off",
                "If the file is still being written, run the command again later. Otherwise mend or remove the line.");
  }
  if (record.contains("}\r{")) {
    throw Error("the lines end in a carriage return alone",
                "Convert them on the way in: tr '\\r' '\\n' < FILE | meltrun ingest - ...");
  }
  if (syntax != nullptr && syntax->byte <= record.size() &&
      (record.substr(syntax->byte - 1).starts_with("NaN") || record.substr(syntax->byte - 1).starts_with("Infinity"))) {
    throw Error("the line has a bare NaN or Infinity, which JSON does not allow",
                "Put it in quotes, and declare the column as double in --schema.");
  }
  if (what.contains("UTF-8"))
    throw Error("the line is not valid UTF-8", "Convert the file to UTF-8, for instance with iconv.");
  throw Error(syntax ? fmt::format("the line is not valid JSON at byte {}: {}", syntax->byte, Excerpt(record))
                     : "the line has a number that is out of range",
              "Each line must be one JSON object. Mend or remove this one.");
}

Json Parse(std::string_view record) {
  try {
    Json json = Json::parse(record, [](int depth, Json::parse_event_t, Json&) {
      if (depth <= kDepthMax) return true;
      throw Error(fmt::format("the record is nested over {} levels deep", kDepthMax), "Mend or remove the line.");
    });
    if (json.is_object() || json.is_null()) return json;
  } catch (const Json::exception& error) {
    FailToParse(record, error);
  }
  throw Error(fmt::format("the line is not a JSON object: {}", Excerpt(record)),
              "Each line must be one JSON object. For an array of them, use: jq -c '.[]' FILE | meltrun ingest - ...");
}

bool IsEnvelope(const Json& payload) {
  return payload.contains("op") && (payload.contains("after") || payload.contains("before") ||
                                    (payload.contains("source") && payload["source"].contains("connector")));
}

bool IsFlattened(const Json& payload) { return payload.contains("__op") || payload.contains("__deleted"); }

bool IsWrapped(const Json& value) {
  if (!value.contains("payload")) return false;
  const Json* schema = FindMember(value, "schema");
  const bool has_schema = schema != nullptr && schema->contains("type") && schema->contains("fields");
  return (value.size() == 2 && (has_schema || (value.contains("schema") && schema == nullptr))) ||
         (value.size() == 1 && IsEnvelope(value["payload"]));
}

const Json* RowSchemaIn(const Json& envelope_schema) {
  for (const Json& member : envelope_schema.at("fields")) {
    if (member.is_object() && member.value("field", Json()) == "after" && member.contains("fields")) return &member;
  }
  return nullptr;
}

// Read as plain rows, these would fill a table with the wrong thing and no error.
void RefuseOtherEvents(const Json& payload, bool with_keys) {
  const auto has = [&](std::initializer_list<const char*> names) {
    return std::ranges::all_of(names, [&](const char* name) { return payload.contains(name); });
  };
  if (has({"database", "table", "type", "data", "ts"})) {
    throw Error(fmt::format("this is a {} event, which this version does not read",
                            payload.contains("isDdl") ? "Canal" : "Maxwell"),
                "To store the events as they are, use --input-format json.");
  }
  if (!with_keys && has({"key", "value"}) && (IsEnvelope(payload["value"]) || IsWrapped(payload["value"]))) {
    throw Error("this line is a Kafka record with a key and a value", "Add --with-keys.");
  }
}

void RequireKey(Layout& layout) {
  for (std::string& name : layout.key) {
    Field* column = layout.columns.row.Child(name);
    if (column == nullptr) {
      throw Error(fmt::format("there is no column {} to be the key", name),
                  "Check --key. " + SuggestAmong(name, layout.columns.row.ChildNames(), "columns"));
    }
    if (column->type.is_nested() || column->type.is_floating()) {
      throw Error(
          fmt::format("the key column {} would be of type {}, which cannot be a key", name, ToString(column->type)),
          fmt::format("Mend the line, choose another --key, or declare the column: --schema \"{} {}\".", name,
                      column->type.is_nested() ? "string" : "long"));
    }
    name = column->name;
    column->required = true;
  }
}

// Other engines could not open a table with such columns.
void RequireUsableNames(const Type& row) {
  std::set<std::string> taken = {iceberg::RowIdField().name, iceberg::LastUpdatedField().name};
  for (const iceberg::FieldPath& path : AllPaths(row)) {
    if (taken.insert(absl::AsciiStrToLower(path.name)).second) continue;
    throw Error(path.name + (path.name.contains('.') ? " would name both a column and a member of a struct"
                                                     : " is a name that Iceberg reserves"),
                "Rename it on the way in, for instance with jq.");
  }
}

void Compile(Layout& layout) {
  RequireKey(layout);
  Type key = Type::Struct({});
  for (const std::string& name : layout.key) {
    key.fields.push_back(*layout.columns.row.Child(name));
    key.fields.back().required = false;  // An old row may lack it.
  }
  layout.row_schema = ToArrow(layout.columns.row);
  layout.key_schema = ToArrow(key);
}

}  // namespace

// Each is null if the record has none.
struct Fitter::Parts {
  const Json* key = nullptr;
  const Json* schema = nullptr;
  const Json* payload = nullptr;
};

Layout Fitter::Start(const iceberg::TableMetadata* table) const {
  Layout layout{.with_keys = options_.with_keys};
  if (options_.write_mode == WriteMode::kAppend && !options_.key.empty()) {
    throw Error::Usage("--key has no use with --write-mode append", "Leave out one of the two.");
  }
  if (table != nullptr) {
    layout.columns = Columns::Of(*table);
    layout.skips_unknown_members = options_.schema_changes == SchemaChanges::kIgnore;
    At("--schema", [&] { MergeColumns(layout.columns, options_.declared, SchemaChanges::kEvolve); });
    std::set<std::string> identifiers;
    for (const int id : table->schema().identifier_ids) identifiers.insert(PathOf(table->schema().row, id).name);
    for (const std::string& name : options_.key) layout.key.push_back(PathNamed(table->schema().row, name).name);
    if (layout.key.empty() && options_.write_mode != WriteMode::kAppend) layout.key = table::KeyColumns(*table);
    if (!identifiers.empty() && !layout.key.empty() && identifiers != std::set(std::from_range, layout.key)) {
      throw Error::Usage(
          fmt::format("the table's key is {}, not {}", fmt::join(identifiers, ", "), fmt::join(layout.key, ", ")),
          "Leave out --key, or ingest into another table.");
    }
  }
  Compile(layout);
  return layout;
}

Layout Fitter::Fit(Layout layout, std::string_view record) const {
  const Json json = Parse(record);
  const Json* value = layout.with_keys ? FindMember(json, "value") : json.is_null() ? nullptr : &json;
  Parts parts{.key = layout.with_keys ? FindMember(json, "key") : nullptr, .payload = value};
  if (parts.key != nullptr && IsWrapped(*parts.key)) parts.key = FindMember(*parts.key, "payload");
  if (value != nullptr) layout.wrapped = IsWrapped(*value);
  if (value != nullptr && layout.wrapped) {
    parts.schema = FindMember(*value, "schema");
    parts.payload = FindMember(*value, "payload");
  }

  const bool creating = layout.columns.row.fields.empty();
  const Type row_before = layout.columns.row;
  if (parts.payload != nullptr && parts.payload->is_object()) {
    DecideShape(layout, *parts.payload);
    LearnColumns(layout, parts, creating);
  }
  while (true) {
    Compile(layout);
    try {
      Examine(layout, record);
      break;
    } catch (const Misfit& misfit) {
      if (const auto* type = std::get_if<Misfit::NewType>(&misfit.request)) {
        Infer(layout.columns, *type, creating ? SchemaChanges::kEvolve : options_.schema_changes);
      } else if (const auto* note = std::get_if<Misfit::NewNote>(&misfit.request)) {
        layout.columns.notes[note->path] = note->note;
      } else {
        layout.known_schemas.insert(std::get<Misfit::NewSchema>(misfit.request).hash);
      }
    }
  }
  if (layout.columns.row != row_before) RequireUsableNames(layout.columns.row);
  layout.skips_unknown_members =
      options_.schema_changes == SchemaChanges::kIgnore && !layout.columns.row.fields.empty();
  return layout;
}

void Fitter::DecideShape(Layout& layout, const Json& payload) const {
  layout.shape = layout.known_shape();
  if (layout.shape == Shape::kEnvelope) return;
  if (options_.format == InputFormat::kJson) {
    layout.shape = Shape::kPlain;
    return;
  }
  const bool flattened = IsFlattened(payload) || options_.format == InputFormat::kDebezium;
  const Shape seen = IsEnvelope(payload) ? Shape::kEnvelope : flattened ? Shape::kFlattened : Shape::kPlain;
  if (layout.shape == Shape::kUndecided) {
    if (seen != Shape::kEnvelope) RefuseOtherEvents(payload, layout.with_keys);
    layout.shape = seen;
  } else if (seen != Shape::kPlain && seen != layout.shape) {
    throw Error("this is a change event of another kind than the records before it",
                "Keep each kind in its own file. If all of them are plain rows, use --input-format json.");
  }
}

void Fitter::LearnColumns(Layout& layout, const Parts& parts, bool creating) const {
  const Json* row = parts.payload;
  const Json* schema = parts.schema;
  if (layout.shape == Shape::kEnvelope) {
    row = FindMember(*parts.payload, FindMember(*parts.payload, "after") ? "after" : "before");
    if (schema != nullptr) schema = RowSchemaIn(*schema);
  }
  const auto is_metadata = [&](std::string_view name) {
    return layout.shape == Shape::kFlattened && name.starts_with("__");
  };
  Columns described =
      schema ? At("the record's schema", [&] { return ColumnsOfConnectSchema(*schema, format_version_); }) : Columns();
  std::erase_if(described.row.fields, [&](const Field& field) { return is_metadata(field.name); });

  if (creating) {
    // The columns take the record's order, whichever way each gets its type.
    std::vector<std::string> names = described.row.ChildNames();
    if (schema == nullptr && row != nullptr && row->is_object()) {
      for (const auto& member : row->items()) names.push_back(member.key());
    }
    if (names.empty() && layout.shape == Shape::kEnvelope && parts.payload->value("op", Json()) != "d") return;
    if (names.empty() && options_.declared.row.fields.empty()) {
      throw Error("the first record has no columns to make a table from",
                  "Remove the line, or declare the columns with --schema.");
    }
    for (const std::string& name : names) {
      if (!is_metadata(name)) Infer(layout.columns, {{name}}, SchemaChanges::kEvolve);
    }
    MergeColumns(layout.columns, options_.declared, SchemaChanges::kEvolve);
  }
  const auto notes_before = layout.columns.notes;
  MergeColumns(layout.columns, described, creating ? SchemaChanges::kEvolve : options_.schema_changes);
  if (schema != nullptr && layout.columns.notes != notes_before) layout.known_schemas.clear();
  if (layout.key.empty()) DecideKey(layout, parts.key);
}

void Fitter::DecideKey(Layout& layout, const Json* message_key) const {
  layout.key = options_.key;
  const bool upserts =
      options_.write_mode == WriteMode::kUpsert || (options_.write_mode == WriteMode::kAuto && layout.has_changes());
  if (layout.key.empty() && upserts && message_key != nullptr && message_key->is_object()) {
    for (const auto& member : message_key->items()) layout.key.push_back(member.key());
  }
  if (layout.key.empty() && upserts) {
    throw Error::Usage("these records change rows, but no key says which",
                       "Name the primary key, like --key id. To keep every event as a row, use --write-mode append.");
  }
  if (layout.key.empty() && layout.has_changes()) {
    MergeColumns(layout.columns, {Type::Struct({{.name = kOperationColumn, .type = {iceberg::TypeId::kString}}})},
                 SchemaChanges::kEvolve);
  }
}

}  // namespace meltrun::ingest
