#include "decode/mysql_events.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include "base/hash.h"
#include "decode/source_table.h"

namespace meltrun::ingest {
namespace {

using iceberg::Type;
using simdjson::ondemand::json_type;
using namespace iceberg::type_ids;

// The members of an event of Canal or Maxwell.
struct MysqlEvent {
  std::string type;
  bool is_ddl = false;
  bool drops_database = false;
  SourceName source;
  std::string_view key_names;
  std::string_view mysql_types;
  std::vector<std::string_view> rows;  // Kept as JSON text, since the event's type may come after them.
  std::vector<std::string_view> old_rows;
};

// Canal has an array of rows where Maxwell has one.
std::vector<std::string_view> RowsIn(simdjson::ondemand::value& value) {
  if (value.is_null()) return {};
  if (value.type() != json_type::array) return {value.raw_json()};
  std::vector<std::string_view> rows;
  for (simdjson::ondemand::value row : value.get_array()) rows.push_back(row.raw_json());
  return rows;
}

void AppendMembersOf(std::string_view row, ValueDecoder& decoder, bool only_missing = false) {
  thread_local simdjson::ondemand::parser parser;
  if (!row.starts_with('{'))
    throw Error(fmt::format("a row is not a JSON object: {}", Excerpt(row)), {Remedy::EditInput()});
  simdjson::ondemand::document document = parser.iterate(row.data(), row.size(), row.size() + kRecordPadding);
  decoder.AppendMembers(document.get_object(), only_missing);
}

// Debezium's letter for the event's type. It is "m" for an event that changes no row.
std::string_view OperationOf(const MysqlEvent& event) {
  static const std::map<std::string, std::string_view> kOperations = {
      {"insert", "c"}, {"init", "r"}, {"bootstrap-insert", "r"}, {"update", "u"}, {"delete", "d"}, {"truncate", "t"}};
  if (const auto known = kOperations.find(event.type); known != kOperations.end()) return known->second;
  if (!event.type.empty() &&
      (event.is_ddl || event.rows.empty() || event.type.starts_with("bootstrap-") || event.type == "heartbeat"))
    return "m";
  throw Error(fmt::format("the event's type is not a type of change to rows: \"{}\"", Excerpt(event.type)),
              {Remedy::EditInput()});
}

Type TypeOfMysql(const std::string& text) {
  static const RE2 kForm(R"((\w*)\s*(?:\(\s*(\d{1,3})\s*(?:,\s*(\d{1,3}))?\s*\))?)");
  std::string name;
  std::string size;
  std::string scale;
  RE2::PartialMatch(text, kForm, &name, &size, &scale);
  const auto is = [&](std::initializer_list<std::string_view> names) { return std::ranges::contains(names, name); };
  const bool is_unsigned = text.contains("unsigned");
  if (is({"tinyint", "smallint", "mediumint", "year"})) return {kInt};
  if (is({"int", "integer"})) return {is_unsigned ? kLong : kInt};
  if (is({"bigint", "bit"})) return is_unsigned || (name == "bit" && size == "64") ? Type::Decimal(20, 0) : Type{kLong};
  if (is({"decimal", "numeric"})) {
    const int digits = scale.empty() ? 0 : std::stoi(scale);
    // TiDB's events leave out the precision and the scale.
    if (size.empty() || digits > kDecimalPrecisionMax) return {kString};
    const int precision = std::max({std::stoi(size), digits, 1});
    return precision > kDecimalPrecisionMax ? WideDecimal(digits) : Type::Decimal(precision, digits);
  }
  if (is({"datetime", "timestamp"})) return {kTimestamp};
  if (is({"double", "real"})) return {kDouble};
  if (name.ends_with("blob") || name.ends_with("binary")) return {kBinary};
  return {name == "float" ? kFloat : name == "date" ? kDate : name == "time" ? kTime : kString};
}

}  // namespace

void ReadMysqlEvent(const simdjson::ondemand::object& object, ChangeBuilder& changes) {
  MysqlEvent event;
  Members(object).ForEach([&](std::string_view name, simdjson::ondemand::value& value) {
    if (name == "type" && value.type() == json_type::string)
      event.type = absl::AsciiStrToLower(value.get_string().value());
    if ((name == "database" || name == "table") && value.type() == json_type::string)
      (name == "table" ? event.source.table : event.source.database) = value.get_string().value();
    if (name == "pkNames" || name == "primary_key_columns") event.key_names = value.raw_json();
    if (name == "isDdl") event.is_ddl = value.get_bool();
    if (name == "sql" && value.type() == json_type::string) {
      const std::string_view sql = value.get_string();
      event.drops_database = !sql.empty() && DropsDatabase(sql);
    }
    if (name == "mysqlType") event.mysql_types = value.raw_json();
    if (name == "data") event.rows = RowsIn(value);
    if (name == "old") event.old_rows = RowsIn(value);
  });
  const std::string_view operation = OperationOf(event);
  if (event.type == "erase" || event.type == "table-drop") return changes.EmptySourceTable(event.source);
  if (operation == "m" && event.drops_database && !event.source.database.empty())
    return changes.EmptySourceTable({.database = event.source.database});
  if (operation == "m") return changes.ApplyOperation(operation);
  if (changes.layout().checks_source()) {
    changes.AddSourceNamePart("database", event.source.database);
    changes.AddSourceNamePart("table", event.source.table);
  }
  if (operation == "t") return changes.ApplyOperation(operation);
  if (!event.key_names.empty() && changes.upserts()) changes.layout().RequireKnown(Hash64(event.key_names));
  if (event.rows.empty()) throw Error("the event has no row in \"data\"", {Remedy::EditInput()});
  if (!event.mysql_types.empty()) changes.RequireRowSchema(Hash64(event.mysql_types));

  for (size_t i = 0; i < event.rows.size(); ++i) {
    const bool has_old_row = operation == "u" && i < event.old_rows.size() && !event.old_rows[i].starts_with("null");
    if (changes.upserts() && (operation == "d" || has_old_row)) {
      changes.keys().BeginStruct();
      if (has_old_row) AppendMembersOf(event.old_rows[i], changes.keys());
      AppendMembersOf(event.rows[i], changes.keys(), /*only_missing=*/true);
      changes.keys().EndStruct();
      changes.AcceptOldKey();
    }
    if (!changes.TakesOnlyKey(operation)) {
      changes.rows().BeginStruct();
      AppendMembersOf(event.rows[i], changes.rows());
      changes.rows().EndStruct();
      changes.AcceptRow();
    }
    changes.ApplyOperation(operation);
    changes.EndChange();
  }
}

Columns ColumnsOfMysqlTypes(const Json& types) {
  Columns columns;
  for (const auto& [name, text] : types.items()) {
    const Type type = TypeOfMysql(absl::AsciiStrToLower(text.get<std::string>()));
    columns.row.fields.push_back({.name = name, .type = type});
    columns.traits_by_path[ChildPath("", name)] = {.encoding = type.id == kBinary ? ColumnTraits::Encoding::kLatin1
                                                                                  : ColumnTraits::Encoding::kText};
  }
  return columns;
}

}  // namespace meltrun::ingest
