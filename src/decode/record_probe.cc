#include "decode/record_probe.h"

#include <fmt/format.h>

#include "decode/connect_schema.h"
#include "decode/decoder.h"
#include "decode/json_reader.h"
#include "decode/mongo_documents.h"
#include "decode/mysql_events.h"
#include "decode/raw.h"
#include "iceberg/arrow_types.h"

namespace meltrun::ingest {
namespace {

constexpr int kDepthMax = 64;
constexpr const char* kOneObjectHint = "Each line must be one JSON object. Fix or remove this one.";

// Words a JSON parse error for the user. `noun` is what the message calls the text, like "the line".
Error ParseError(std::string_view text, std::string_view noun, const Json::exception& cause) {
  const auto* syntax = dynamic_cast<const Json::parse_error*>(&cause);
  if (syntax != nullptr && syntax->byte > text.size() && text.starts_with('{')) {
    return Error(fmt::format("{} is cut off", noun),
                 {Remedy::EditInput("If the file is still being written, run the command again later."),
                  Remedy::EditInput("Otherwise fix or remove the line.")});
  }
  const std::string_view rest = syntax != nullptr && syntax->byte <= text.size() ? text.substr(syntax->byte - 1) : "";
  if (rest.starts_with("NaN") || rest.starts_with("Infinity")) {
    return Error(fmt::format("{} has a bare NaN or Infinity, which JSON does not allow", noun),
                 {Remedy::EditInput("Put it in quotes, and declare the column as double in --schema.")});
  }
  if (std::string_view(cause.what()).contains("UTF-8"))
    return Error(fmt::format("{} is not valid UTF-8", noun), {Remedy::EditInput(kEncodingHint)});
  const Error error(syntax ? fmt::format("{} is not valid JSON at byte {}: {}", noun, syntax->byte, Excerpt(text))
                           : fmt::format("{} has a number that is out of range", noun),
                    {Remedy::EditInput(kOneObjectHint)});
  return text.starts_with('{') ? error : error.With(Remedy::SetOption("read CSV", "--input-format", "csv"));
}

// Parses `record`, keeping at most kMembersMax members of each object. The JSON library takes quadratic time for an
// object's members, and with a callback also for an array's objects. The members that are left out here are still found
// when the record is decoded.
Json ParseInBoundedTime(std::string_view record) {
  constexpr int kMembersMax = 10'000;
  std::array<int, kDepthMax + 2> members{};
  bool is_too_wide = false;
  const auto keeps = [&](int depth, Json::parse_event_t event, const Json&) {
    if (depth > kDepthMax)
      throw Error(fmt::format("the record is nested over {} levels deep", kDepthMax), {Remedy::EditInput()});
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

// Parses a JSON object or null. `noun` is what an error calls the text.
Json ParseObject(std::string_view text, std::string_view noun) try {
  Json json = ParseInBoundedTime(text);
  if (json.is_object() || json.is_null()) return json;
  throw Error(fmt::format("{} is not a JSON object: {}", noun, Excerpt(text)), {Remedy::EditInput(kOneObjectHint)});
} catch (const Json::exception& cause) {
  throw ParseError(text, noun, cause);
}

bool IsEnvelope(const Json& payload) {
  return payload.contains("op") && (payload.contains("after") || payload.contains("before") ||
                                    (payload.contains("source") && payload["source"].contains("connector")));
}

bool IsFlattened(const Json& payload) { return payload.contains("__op") || payload.contains("__deleted"); }

// Whether `value` is Kafka Connect's {"schema": ..., "payload": ...}.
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

// The style that `payload` has, judged without the records before it.
RecordStyle StyleOfPayload(const Json& payload, InputFormat format) {
  const auto has = [&](std::initializer_list<const char*> names) {
    return std::ranges::all_of(names, [&](const char* name) { return payload.contains(name); });
  };
  if (format == InputFormat::kJson) return RecordStyle::kPlain;
  if (format == InputFormat::kCanal) return RecordStyle::kCanal;
  if (format == InputFormat::kMaxwell) return RecordStyle::kMaxwell;
  if (IsEnvelope(payload)) return RecordStyle::kEnvelope;
  if (IsFlattened(payload) || format == InputFormat::kDebezium) return RecordStyle::kFlattened;
  if (has({"database", "table", "type", "data", "isDdl"})) return RecordStyle::kCanal;
  const bool is_maxwell = has({"database", "table", "type", "data", "ts"}) || has({"database", "type", "sql", "ts"});
  return is_maxwell ? RecordStyle::kMaxwell : RecordStyle::kPlain;
}

// The style to read `payload` in. A stream keeps the style of its first record.
RecordStyle DecideStyle(const Layout& layout, const Json& payload) {
  const RecordStyle known = layout.dialect.known_style();
  if (known == RecordStyle::kEnvelope || IsMysqlStyle(known)) return known;
  const RecordStyle found = StyleOfPayload(payload, layout.format);
  if (known == RecordStyle::kUndecided || layout.format == InputFormat::kJson) return found;
  if (found != known && (found == RecordStyle::kEnvelope || found == RecordStyle::kFlattened)) {
    throw Error("this is a change event of another kind than the records before it",
                {Remedy::Advice("Keep each kind in its own file or topic."),
                 Remedy::SetOption("read all of them as plain rows", "--input-format", "json")});
  }
  return known;
}

std::vector<std::string> MemberNames(const Json* object) {
  if (object == nullptr || !object->is_object()) return {};
  return {std::from_range, object->get_ref<const Json::object_t&>() | std::views::keys};
}

std::vector<std::string> KeyNamesIn(const Json* key) {
  if (key != nullptr && key->is_string()) {
    const Json inner = Json::parse(key->get<std::string>(), nullptr, /*allow_exceptions=*/false);
    return inner.is_object() ? KeyNamesIn(&inner) : std::vector<std::string>();
  }
  return MemberNames(key != nullptr && IsWrapped(*key) ? FindMember(*key, "payload") : key);
}

// The default values in a Kafka Connect schema, which writes them just as records write their values.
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
bool IsStatusMessage(const Layout& layout, const RecordProbe& probe, const std::vector<std::string>& members,
                     bool has_schema) {
  if (probe.facts.status == EventFacts::Status::kNone || layout.format == InputFormat::kJson) return false;
  if (layout.dialect.has_status_messages || layout.dialect.has_changes() || layout.format == InputFormat::kDebezium)
    return true;
  const auto is_column = [&](const std::string& name) { return layout.columns.row.Child(name) != nullptr; };
  if (std::ranges::all_of(members, is_column)) return false;
  if (layout.dialect.known_style() == RecordStyle::kPlain && !layout.is_keyed) return false;
  return probe.facts.status != EventFacts::Status::kHeartbeat || has_schema || layout.is_keyed ||
         std::ranges::contains(probe.key, "serverName");
}

void ProbeStatusMessage(RecordProbe& probe) {
  probe.dialect.has_status_messages = true;
  probe.key.clear();
}

// Probes a MongoDB event. `document` is its new document, or else its old one, and is absent if it has neither.
void ProbeDocument(std::string_view document, RecordProbe& probe) {
  probe.dialect.style = RecordStyle::kEnvelope;
  probe.key = {kDocumentKey};
  const Json members = IsAbsent(document) ? Json() : ParseObject(document, "the document");
  probe.columns = IsAbsent(document) ? probe.key : MemberNames(&members);
}

void ProbeMysqlEvent(const Json& event, RecordProbe& probe) {
  const Json* row = FindMember(event, "data");
  if (row != nullptr && row->is_array()) row = row->empty() ? nullptr : &row->front();
  probe.columns = MemberNames(row);
  probe.needs_table = probe.has_new_row = !probe.columns.empty() && event.value("type", Json()) != "heartbeat";
  probe.truncates = event.value("type", Json()) == "TRUNCATE" || event.value("type", Json()) == "truncate";
  if (!probe.needs_table) probe.columns.clear();
  const Json* types = FindMember(event, "mysqlType");
  if (types != nullptr && probe.needs_table)
    probe.schema = At("mysqlType", [&] { return ColumnsOfMysqlTypes(*types); });
  // Maxwell's message key names the database and the table too.
  std::erase_if(probe.key, [](const std::string& name) { return !name.starts_with("pk."); });
  for (std::string& name : probe.key) name.erase(0, 3);
  for (const char* member : {"pkNames", "primary_key_columns"}) {
    if (const Json* names = FindMember(event, member)) At(member, [&] { names->get_to(probe.key); });
  }
}

void ProbeJson(const Layout& layout, const Json* value, RecordProbe& probe) {
  if (value == nullptr || !value->is_object()) return;
  const bool is_wrapped = IsWrapped(*value);
  const Json* schema = is_wrapped ? FindMember(*value, "schema") : nullptr;
  const Json* payload = is_wrapped ? FindMember(*value, "payload") : value;
  if (IsStatusMessage(layout, probe, MemberNames(payload), schema != nullptr)) return ProbeStatusMessage(probe);
  probe.dialect.wrapped = is_wrapped;
  if (payload == nullptr || !payload->is_object()) return;
  probe.has_value = probe.has_new_row = true;
  const RecordStyle style = probe.dialect.style = DecideStyle(layout, *payload);
  if (IsMysqlStyle(style)) return ProbeMysqlEvent(*payload, probe);

  // A dumped Kafka record that is read as a plain row would silently give a table the wrong columns.
  const bool may_be_dump = !layout.with_keys && layout.format != InputFormat::kJson &&
                           layout.dialect.known_style() == RecordStyle::kUndecided;
  if (may_be_dump && payload->contains("key") && payload->contains("value") &&
      (IsEnvelope((*payload)["value"]) || IsWrapped((*payload)["value"]))) {
    throw Error("the record looks like a dumped Kafka record, with a key and a value",
                {Remedy::EditInput("Add --with-keys."),
                 Remedy::SetOption("store it as a plain row", "--input-format", "json")});
  }

  const Json* row = payload;
  if (style == RecordStyle::kEnvelope) {
    probe.has_new_row = FindMember(*payload, "after") != nullptr;
    probe.needs_table = payload->value("op", Json()) == "d";
    row = FindMember(*payload, probe.has_new_row ? "after" : "before");
    if (probe.facts.has_documents)
      return ProbeDocument(row && row->is_string() ? row->get_ref<const std::string&>() : std::string_view(), probe);
    if (schema != nullptr) schema = RowSchemaIn(*schema);
  }
  probe.columns = MemberNames(row);
  if (schema == nullptr) return;
  At("the record's schema", [&] {
    probe.schema = ColumnsOfConnectSchema(*schema);
    probe.schema->MarkAdaptive(/*includes_times=*/true);
    probe.defaults = DefaultsOfConnectSchema(*schema);
  });
}

// Probes an Avro or Protobuf message. Its style is judged from a JSON object with the same member names.
void ProbeTypedMessage(const Layout& layout, const MessageType& type, std::string_view message, RecordProbe& probe) {
  Json outline = Json::object();
  for (const auto& [name, inner] : type.members) {
    if (inner || probe.facts.has_documents || (name != "before" && name != "after")) outline[name];
  }
  if (IsStatusMessage(layout, probe, MemberNames(&outline), /*has_schema=*/true)) return ProbeStatusMessage(probe);
  probe.has_value = probe.has_new_row = true;
  probe.dialect.style = DecideStyle(layout, outline);
  if (probe.dialect.style == RecordStyle::kEnvelope && probe.facts.has_documents && type.IndexOf("after") >= 0) {
    std::vector<std::string_view> parts(type.members.size());
    type.Split(message, parts, nullptr);
    probe.has_new_row = !IsAbsent(parts[type.IndexOf("after")]);
    return ProbeDocument(parts[type.IndexOf("after")], probe);
  }
  const MessageType* row = &type;
  if (probe.dialect.style == RecordStyle::kEnvelope)
    row = type.IndexOf("after") < 0 ? nullptr : type.members[type.IndexOf("after")].type.get();
  if (row == nullptr) return;
  probe.schema = row->Describe();
  probe.defaults = row->DefaultValues();
}

void ProbeMessage(const Layout& layout, const Block& block, const Record& record, Unframer& unframer,
                  RecordProbe& probe) {
  try {
    const std::optional<Unframed> key = IsAbsent(record.key) ? std::nullopt : unframer.Key(record);
    if (key && key->type == nullptr) {
      const Json json = Json::parse(key->body, nullptr, /*allow_exceptions=*/false);
      probe.key = KeyNamesIn(&json);
    } else if (key && !key->type->is_bare) {
      probe.key = key->type->Describe().row.ChildNames();
    }
  } catch (const Error& error) {
    // The key of a plain row may be any bytes, also some that look like a schema's id.
    if (error.kind() != ErrorKind::kFailed) throw;
  }
  if (IsAbsent(record.value)) return;
  const auto [type, body] = unframer.Value(record);
  if (type != nullptr) return ProbeTypedMessage(layout, *type, body, probe);
  if (body.empty()) throw Error("the record is empty");
  const Json value = ParseObject(body, block.record_noun());
  ProbeJson(layout, &value, probe);
}

}  // namespace

RecordProbe ProbeRecord(const Layout& layout, const Block& block, uint32_t record) {
  RecordProbe probe{layout.dialect};
  const CsvHeader* csv = CsvHeaderOf(layout, block);
  if (block.rows || csv != nullptr || layout.format == InputFormat::kRaw) {
    probe.dialect.style = RecordStyle::kPlain;
    probe.has_value = probe.has_new_row = true;
    if (csv != nullptr) probe.columns = csv->names;
    if (csv == nullptr)
      probe.schema = Columns::Described(block.rows ? iceberg::FromArrow(*block.rows->schema()) : RawRow());
    if (probe.schema && block.table)
      probe.schema->traits_by_path =
          Columns::Of(*block.table, block.table->schema().row, /*is_derived=*/[](const std::string&) {
            return false;
          }).traits_by_path;
  } else {
    Unframer unframer(*layout.schemas, /*may_fetch=*/true, block.topic);
    probe.facts = FactsOf(block, block.records[record], layout.with_keys, unframer);
    if (block.has_messages()) {
      ProbeMessage(layout, block, block.records[record], unframer, probe);
    } else {
      const Json line = ParseObject(block.records[record].value, block.record_noun());
      if (layout.with_keys) probe.key = KeyNamesIn(FindMember(line, "key"));
      ProbeJson(layout, layout.with_keys ? FindMember(line, "value") : &line, probe);
    }
  }
  if (probe.schema) probe.schema->MarkAdaptive(/*includes_times=*/probe.dialect.has_changes());
  const auto is_wanted = [&](const std::string& name) {
    return probe.dialect.style != RecordStyle::kFlattened || !name.starts_with("__");
  };
  if (probe.schema) probe.schema->Keep(is_wanted);
  if (probe.schema) probe.columns = probe.schema->row.ChildNames();
  std::erase_if(probe.columns, std::not_fn(is_wanted));
  return probe;
}

}  // namespace meltrun::ingest
