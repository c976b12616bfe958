#include "ingest/decode/sighting.h"

#include <absl/strings/strip.h>
#include <fmt/format.h>

#include <array>

#include "base/error.h"
#include "base/text.h"
#include "iceberg/arrow_types.h"
#include "ingest/decode/connect_schema.h"
#include "ingest/decode/decoder.h"
#include "ingest/decode/json_reader.h"
#include "ingest/decode/mongo_documents.h"
#include "ingest/decode/mysql_events.h"
#include "ingest/decode/schemas.h"
#include "ingest/source/raw.h"

namespace meltrun::ingest {
namespace {

constexpr int kDepthMax = 64;

[[noreturn]] void FailToParse(std::string_view record, const Json::exception& error) {
  const std::string_view what = error.what();
  const auto* syntax = dynamic_cast<const Json::parse_error*>(&error);
  if (syntax != nullptr && syntax->byte > record.size() && record.starts_with('{')) {
    throw Error("the line is cut off",
                "If the file is still being written, run the command again later. Otherwise mend or remove the line.");
  }
  if (syntax != nullptr && syntax->byte <= record.size() &&
      (record.substr(syntax->byte - 1).starts_with("NaN") || record.substr(syntax->byte - 1).starts_with("Infinity"))) {
    throw Error("the line has a bare NaN or Infinity, which JSON does not allow",
                "Put it in quotes, and declare the column as double in --schema.");
  }
  if (what.contains("UTF-8"))
    throw Error("the line is not valid UTF-8", "Name the file's encoding, like --encoding windows-1252.");
  throw Error(syntax ? fmt::format("the line is not valid JSON at byte {}: {}", syntax->byte, Excerpt(record))
                     : "the line has a number that is out of range",
              fmt::format("Each line must be one JSON object. Mend or remove this one.{}",
                          record.starts_with('{') ? "" : " For CSV, give --input-format csv."));
}

// The library takes quadratic time for an object's members, and with a callback also for an array's objects. Members
// that are left out here are still met when the record is decoded.
Json ParseInBoundedTime(std::string_view record) {
  constexpr int kMembersMax = 10'000;
  std::array<int, kDepthMax + 2> members{};
  bool is_too_wide = false;
  const auto keeps = [&](int depth, Json::parse_event_t event, const Json&) {
    if (depth > kDepthMax)
      throw Error(fmt::format("the record is nested over {} levels deep", kDepthMax), "Mend or remove the line.");
    if (event == Json::parse_event_t::object_start) members.at(depth + 1) = 0;
    const bool is_surplus = event == Json::parse_event_t::key && ++members.at(depth) > kMembersMax;
    is_too_wide |= is_surplus;
    return !is_surplus;
  };
  std::ignore = Json::parse(record, [&](int depth, Json::parse_event_t event, Json& value) {
    keeps(depth, event, value);
    return false;
  });
  return is_too_wide ? Json::parse(record, keeps) : Json::parse(record);
}

Json Parse(std::string_view record) {
  try {
    Json json = ParseInBoundedTime(record);
    if (json.is_object() || json.is_null()) return json;
  } catch (const Json::exception& error) {
    FailToParse(record, error);
  }
  throw Error(fmt::format("the line is not a JSON object: {}", Excerpt(record)),
              "Each line must be one JSON object. Mend or remove this one.");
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

Shape ShapeSeenIn(const Json& payload, InputFormat format) {
  const auto has = [&](std::initializer_list<const char*> names) {
    return std::ranges::all_of(names, [&](const char* name) { return payload.contains(name); });
  };
  if (format == InputFormat::kJson) return Shape::kPlain;
  if (format == InputFormat::kCanal) return Shape::kCanal;
  if (format == InputFormat::kMaxwell) return Shape::kMaxwell;
  if (IsEnvelope(payload)) return Shape::kEnvelope;
  if (IsFlattened(payload) || format == InputFormat::kDebezium) return Shape::kFlattened;
  if (has({"database", "table", "type", "data", "isDdl"})) return Shape::kCanal;
  const bool is_maxwell = has({"database", "table", "type", "data", "ts"}) || has({"database", "type", "sql", "ts"});
  return is_maxwell ? Shape::kMaxwell : Shape::kPlain;
}

Shape DecideShape(const Layout& layout, const Json& payload) {
  const Shape known = layout.dialect.known_shape();
  if (known == Shape::kEnvelope || known == Shape::kCanal || known == Shape::kMaxwell) return known;
  const Shape seen = ShapeSeenIn(payload, layout.format);
  if (known == Shape::kUndecided || layout.format == InputFormat::kJson) return seen;
  if (seen != known && (seen == Shape::kEnvelope || seen == Shape::kFlattened)) {
    throw Error("this is a change event of another kind than the records before it",
                "Keep each kind in its own file or topic. If all of them are plain rows, use --input-format json.");
  }
  return known;
}

std::vector<std::string> MemberNames(const Json* object) {
  std::vector<std::string> names;
  if (object == nullptr || !object->is_object()) return names;
  for (const auto& member : object->items()) names.push_back(member.key());
  return names;
}

std::vector<std::string> KeyNamesIn(const Json* key) {
  if (key != nullptr && key->is_string()) {
    const Json inner = Json::parse(key->get<std::string>(), nullptr, /*allow_exceptions=*/false);
    return inner.is_object() ? KeyNamesIn(&inner) : std::vector<std::string>();
  }
  return MemberNames(key != nullptr && IsWrapped(*key) ? FindMember(*key, "payload") : key);
}

// A schema writes a default as the records write their values.
Defaults DefaultsOfConnectSchema(const Json& schema) {
  Defaults defaults;
  for (const Json& member : schema.at("fields")) {
    const Json* value = FindMember(member, "default");
    if (value == nullptr) continue;
    defaults[member.at("field")] = [array = Json::array({*value}).dump()](ValueDecoder& column) {
      simdjson::ondemand::document document = IterateInnerJson(array);
      simdjson::ondemand::value item = document.at(0);
      column.Append(item);
    };
  }
  return defaults;
}

// Whether a record that looks like one of Debezium's status messages is one, and not a plain row.
bool IsStatusMessage(const Layout& layout, const Sighting& seen, const std::vector<std::string>& members,
                     bool has_schema) {
  if (seen.facts.status == EventFacts::Status::kNone || layout.format == InputFormat::kJson) return false;
  if (layout.dialect.has_status_messages || layout.dialect.has_changes() || layout.format == InputFormat::kDebezium)
    return true;
  const auto is_column = [&](const std::string& name) { return layout.columns.row.Child(name) != nullptr; };
  if (std::ranges::all_of(members, is_column)) return false;
  if (layout.dialect.known_shape() == Shape::kPlain && !layout.is_keyed) return false;
  return seen.facts.status != EventFacts::Status::kHeartbeat || has_schema || layout.is_keyed ||
         std::ranges::contains(seen.key, "serverName");
}

void SightStatusMessage(Sighting& seen) {
  seen.dialect.has_status_messages = true;
  seen.key.clear();
}

// `document` is the new or else the old one, and absent if the event has neither.
void SightDocument(std::string_view document, Sighting& seen) {
  seen.dialect.shape = Shape::kEnvelope;
  seen.key = {kDocumentKey};
  const Json members = IsAbsent(document) ? Json() : Parse(document);
  seen.columns = IsAbsent(document) ? seen.key : MemberNames(&members);
}

void SightMysqlEvent(const Json& event, Sighting& seen) {
  const Json* row = FindMember(event, "data");
  if (row != nullptr && row->is_array()) row = row->empty() ? nullptr : &row->front();
  seen.columns = MemberNames(row);
  seen.needs_table = seen.has_new_row = !seen.columns.empty() && event.value("type", Json()) != "heartbeat";
  seen.truncates = event.value("type", Json()) == "TRUNCATE" || event.value("type", Json()) == "truncate";
  if (!seen.needs_table) seen.columns.clear();
  const Json* types = FindMember(event, "mysqlType");
  if (types != nullptr && seen.needs_table) seen.schema = At("mysqlType", [&] { return ColumnsOfMysqlTypes(*types); });
  // Maxwell's message key names the database and the table too.
  std::erase_if(seen.key, [](const std::string& name) { return !name.starts_with("pk."); });
  for (std::string& name : seen.key) name.erase(0, 3);
  for (const char* member : {"pkNames", "primary_key_columns"}) {
    if (const Json* names = FindMember(event, member)) At(member, [&] { names->get_to(seen.key); });
  }
}

void SightJson(const Layout& layout, const Json* value, Sighting& seen) {
  if (value == nullptr || !value->is_object()) return;
  const bool is_wrapped = IsWrapped(*value);
  const Json* schema = is_wrapped ? FindMember(*value, "schema") : nullptr;
  const Json* payload = is_wrapped ? FindMember(*value, "payload") : value;
  if (IsStatusMessage(layout, seen, MemberNames(payload), schema != nullptr)) return SightStatusMessage(seen);
  seen.dialect.wrapped = is_wrapped;
  if (payload == nullptr || !payload->is_object()) return;
  seen.has_value = seen.has_new_row = true;
  const Shape shape = seen.dialect.shape = DecideShape(layout, *payload);
  if (shape == Shape::kCanal || shape == Shape::kMaxwell) return SightMysqlEvent(*payload, seen);

  // Read as a plain row, it would fill a table with the wrong thing and no error.
  const bool may_be_dump =
      !layout.with_keys && layout.format != InputFormat::kJson && layout.dialect.known_shape() == Shape::kUndecided;
  if (may_be_dump && payload->contains("key") && payload->contains("value") &&
      (IsEnvelope((*payload)["value"]) || IsWrapped((*payload)["value"])))
    throw Error("this line is a Kafka record with a key and a value", "Add --with-keys.");

  const Json* row = payload;
  if (shape == Shape::kEnvelope) {
    seen.has_new_row = FindMember(*payload, "after") != nullptr;
    seen.needs_table = payload->value("op", Json()) == "d";
    row = FindMember(*payload, seen.has_new_row ? "after" : "before");
    if (seen.facts.has_documents)
      return SightDocument(row && row->is_string() ? row->get_ref<const std::string&>() : std::string_view(), seen);
    if (schema != nullptr) schema = RowSchemaIn(*schema);
  }
  seen.columns = MemberNames(row);
  if (schema == nullptr) return;
  At("the record's schema", [&] {
    seen.schema = ColumnsOfConnectSchema(*schema);
    seen.schema->MarkAdaptive(/*includes_times=*/true);
    seen.defaults = DefaultsOfConnectSchema(*schema);
  });
}

void SightTyped(const Layout& layout, const MessageType& type, std::string_view message, Sighting& seen) {
  Json outline = Json::object();
  for (const auto& [name, inner] : type.members) {
    if (inner || seen.facts.has_documents || (name != "before" && name != "after")) outline[name];
  }
  if (IsStatusMessage(layout, seen, MemberNames(&outline), /*has_schema=*/true)) return SightStatusMessage(seen);
  seen.has_value = seen.has_new_row = true;
  seen.dialect.shape = DecideShape(layout, outline);
  if (seen.dialect.shape == Shape::kEnvelope && seen.facts.has_documents && type.IndexOf("after") >= 0) {
    std::vector<std::string_view> parts(type.members.size());
    type.Split(message, parts, nullptr);
    seen.has_new_row = !IsAbsent(parts[type.IndexOf("after")]);
    return SightDocument(parts[type.IndexOf("after")], seen);
  }
  const MessageType* row = &type;
  if (seen.dialect.shape == Shape::kEnvelope)
    row = type.IndexOf("after") < 0 ? nullptr : type.members[type.IndexOf("after")].type.get();
  if (row == nullptr) return;
  seen.schema = row->Describe();
  seen.defaults = row->DefaultValues();
}

void SightMessage(const Layout& layout, const Record& record, Unframer& unframer, Sighting& seen) {
  const auto sight_key = [&] {
    const std::optional<Unframed> key = IsAbsent(record.key) ? std::nullopt : unframer.Key(record);
    if (!key || (key->type && key->type->is_bare)) return;
    const Json json = key->type ? Json() : Json::parse(key->body, nullptr, /*allow_exceptions=*/false);
    seen.key = key->type ? key->type->Describe().row.ChildNames() : KeyNamesIn(&json);
  };
  try {
    sight_key();
  } catch (const Error& error) {
    // The key of a plain row may be any bytes, also some that look like a schema's id.
    if (error.kind() != ErrorKind::kFailed) throw;
  }
  if (IsAbsent(record.value)) return;
  const auto [type, body] = unframer.Value(record);
  if (type != nullptr) return SightTyped(layout, *type, body, seen);
  if (body.empty()) throw Error("the record is empty");
  const Json value = Parse(body);
  SightJson(layout, &value, seen);
}

}  // namespace

Sighting Sight(const Layout& layout, const Block& block, uint32_t record) {
  Sighting seen{layout.dialect};
  const CsvHeader* csv = CsvHeaderOf(layout, block);
  if (block.rows || csv != nullptr || layout.format == InputFormat::kRaw) {
    seen.dialect.shape = Shape::kPlain;
    seen.has_value = seen.has_new_row = true;
    if (csv != nullptr) seen.columns = csv->names;
    if (csv == nullptr)
      seen.schema = Columns::Described(block.rows ? iceberg::FromArrow(*block.rows->schema()) : RawRow());
    if (seen.schema && block.table) seen.schema->notes = Columns::Of(*block.table, /*inputs_only=*/false).notes;
  } else {
    Unframer unframer(*layout.schemas, /*may_fetch=*/true, block.topic);
    seen.facts = FactsOf(block, block.records[record], layout.with_keys, unframer);
    if (block.has_messages()) {
      SightMessage(layout, block.records[record], unframer, seen);
    } else {
      const Json line = Parse(block.records[record].value);
      if (layout.with_keys) seen.key = KeyNamesIn(FindMember(line, "key"));
      SightJson(layout, layout.with_keys ? FindMember(line, "value") : &line, seen);
    }
  }
  if (seen.schema) seen.schema->MarkAdaptive(/*includes_times=*/seen.dialect.has_changes());
  const auto is_wanted = [&](const std::string& name) {
    return seen.dialect.shape != Shape::kFlattened || !name.starts_with("__");
  };
  if (seen.schema) seen.schema->Keep(is_wanted);
  if (seen.schema) seen.columns = seen.schema->row.ChildNames();
  std::erase_if(seen.columns, std::not_fn(is_wanted));
  return seen;
}

}  // namespace meltrun::ingest
