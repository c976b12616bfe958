#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/ranges.h>

#include <duckdb/main/extension/extension_loader.hpp>
#include <duckdb/planner/expression/bound_constant_expression.hpp>

#include "base/text.h"
#include "pgwire/lexer.h"
#include "sql/json_rows.h"
#include "sql/postgres/formatting.h"
#include "sql/postgres/functions.h"
#include "sql/postgres/parameters.h"
#include "sql/postgres/session_state.h"
#include "sql/postgres/system_catalog.h"
#include "sql/table_scan.h"

namespace meltrun::sql::postgres {
namespace {

using duckdb::ClientContext;
using duckdb::LogicalType;
using duckdb::Value;
using Values = duckdb::vector<Value>;

const Relations& RelationsIn(ClientContext& context) { return SessionState::Of(context).relations(context); }

Json TextOrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }
std::string CommentOn(const iceberg::Field& column) {
  return OptionalMember<std::string>(column.attributes, "doc").value_or("");
}

Json NamespaceRows(ClientContext& context) {
  Json rows = Json::array();
  for (const auto& [name, oid] : RelationsIn(context).namespaces()) rows.push_back({{"oid", oid}, {"name", name}});
  return rows;
}

Json RelationRows(ClientContext& context) {
  const Relations& relations = RelationsIn(context);
  Json rows = Json::array();
  for (const Relation& relation : relations.all()) {
    const Outline& outline = relations.OutlineOf(relation);
    Json key = Json::array();
    for (const int index : outline.key_columns) key.push_back(index + 1);
    rows.push_back({{"oid", relation.oid},
                    {"namespace", relations.namespaces().at(relation.name.space)},
                    {"space", relation.name.space},
                    {"name", relation.name.table},
                    {"kind", relation.is_view ? "v" : "r"},
                    {"key", key},
                    {"column_count", outline.row.fields.size()},
                    {"row_count", outline.row_count},
                    {"bytes", outline.bytes},
                    {"comment", TextOrNull(outline.comment)}});
  }
  return rows;
}

Json ColumnRows(ClientContext& context) {
  const Relations& relations = RelationsIn(context);
  Json rows = Json::array();
  for (const Relation& relation : relations.all()) {
    const Outline& outline = relations.OutlineOf(relation);
    const duckdb::vector<LogicalType> types = SqlTypes(context, outline.row);
    for (const auto& [i, field] : std::views::enumerate(outline.row.fields)) {
      const pgwire::Column column = ColumnOf(field.name, types[i]);
      const auto in_key = std::ranges::find(outline.key_columns, i);
      const bool is_key = in_key != outline.key_columns.end();
      rows.push_back({{"relation", relation.oid},
                      {"number", i + 1},
                      {"name", column.name},
                      {"type", column.type},
                      {"length", column.length},
                      {"modifier", column.modifier},
                      {"is_array", FindElementType(column.type) != nullptr},
                      {"is_required", field.required},
                      {"key_position", is_key ? in_key - outline.key_columns.begin() + 1 : 0},
                      {"comment", TextOrNull(CommentOn(field))}});
    }
  }
  return rows;
}

Json TypeRows(ClientContext&) {
  Json rows = Json::array();
  const auto add = [&](Oid oid, const std::string& name, int length, char category, Oid element, Oid array_type) {
    rows.push_back({{"oid", oid},
                    {"name", name},
                    {"length", length},
                    {"category", std::string(1, category)},
                    {"element", element},
                    {"array_type", array_type}});
  };
  for (const BuiltinType& type : BuiltinTypes()) {
    add(type.oid, type.name, type.length, type.category, 0, type.array_oid);
    add(type.array_oid, std::string("_") + type.name, -1, 'A', type.oid, 0);
  }
  return rows;
}

Json SettingRows(ClientContext& context) {
  const pgwire::Settings settings = SessionState::Of(context).settings();
  Json rows = Json::array();
  for (const auto& one : pgwire::Settings::Definitions())
    rows.push_back({{"name", one.name}, {"setting", settings.Get(one.name)}});
  return rows;
}

std::string FullNameOf(const Relation& relation) {
  return QuotedIfNeeded(relation.name.space) + "." + QuotedIfNeeded(relation.name.table);
}

std::optional<Oid> FindOid(ClientContext& context, const std::string& type, const std::string& text) {
  // The system tables that clients name to say what kind of object they mean.
  static const std::map<std::string, Oid> kSystemOids = {
      {"pg_type", 1247},      {"pg_attribute", 1249},  {"pg_proc", 1255},    {"pg_class", 1259},
      {"pg_database", 1262},  {"pg_tablespace", 1213}, {"pg_attrdef", 2604}, {"pg_constraint", 2606},
      {"pg_namespace", 2615}, {"pg_rewrite", 2618},    {"pg_trigger", 2620}, {"pg_extension", 3079}};
  if (Oid oid = 0; absl::SimpleAtoi(text, &oid)) return oid;
  if (type == "regtype") return FindTypeNamed(absl::AsciiStrToLower(Unquoted(text)));
  std::vector<std::string> parts;
  pgwire::Lexer words(text);
  do {
    parts.push_back(words.Next().Value());
  } while (words.Take("."));
  const std::string space = parts.size() > 1 ? parts[parts.size() - 2] : "";
  if (type == "regnamespace") {
    const auto& namespaces = RelationsIn(context).namespaces();
    return namespaces.contains(parts.back()) ? std::optional(namespaces.at(parts.back())) : std::nullopt;
  }
  if ((space.empty() || space == "pg_catalog") && kSystemOids.contains(parts.back()))
    return kSystemOids.at(parts.back());
  const Relation* relation = RelationsIn(context).Find(space, parts.back());
  return relation != nullptr ? std::optional(relation->oid) : std::nullopt;
}

// meltrun_oid_of(type, name, must_exist), where the type is regclass, regtype or regnamespace.
Value OidOf(ClientContext& context, const Values& arguments) {
  const std::string type = arguments[0].ToString();
  const std::optional<Oid> oid = FindOid(context, type, arguments[1].ToString());
  if (oid || !arguments[2].GetValue<bool>()) return oid ? Value::UINTEGER(*oid) : Value();
  throw pgwire::SqlError(type == "regclass" ? pgwire::state::kUndefinedTable : pgwire::state::kUndefinedObject,
                         fmt::format("{} \"{}\" does not exist", type == "regclass" ? "relation" : type.substr(3),
                                     Excerpt(arguments[1].ToString())));
}

// meltrun_name_of(type, oid), the reverse of OidOf.
Value NameOf(ClientContext& context, const Values& arguments) {
  const auto oid = arguments[1].GetValue<Oid>();
  if (arguments[0] == "regtype") return FormatType(oid, -1);
  for (const auto& [name, other] : RelationsIn(context).namespaces()) {
    if (other == oid) return QuotedIfNeeded(name);
  }
  const Relation* relation = RelationsIn(context).Find(oid);
  if (relation == nullptr) return std::to_string(oid);
  return FullNameOf({{relation->name.space, relation->name.table + (oid == relation->oid ? "" : "_pkey")}});
}

// meltrun_describe(aspect, oid, number) gives one fact of an object as text. The number is a type's modifier, a
// column's number, or 0.
Value DescribeObject(ClientContext& context, const Values& arguments) {
  const std::string aspect = arguments[0].ToString();
  const auto oid = arguments[1].GetValue<Oid>();
  const auto number = arguments[2].GetValue<int32_t>();
  if (aspect == "type") return FormatType(oid, number);
  const Relation* relation = RelationsIn(context).Find(oid);
  if (relation == nullptr) return Value();
  if (aspect == "is_visible") return relation->is_visible ? "true" : "false";
  const Outline& outline = RelationsIn(context).OutlineOf(*relation);
  if (aspect == "bytes") return std::to_string(oid == relation->oid ? outline.bytes : 0);
  std::vector<std::string> key;
  for (const int index : outline.key_columns) key.push_back(QuotedIfNeeded(outline.row.fields[index].name));
  std::string text;
  if (oid == relation->oid) {
    if (aspect == "view") text = outline.definition;
    if (aspect == "comment" && number == 0) text = outline.comment;
    if (aspect == "comment" && number > 0 && number <= std::ssize(outline.row.fields))
      text = CommentOn(outline.row.fields[number - 1]);
  } else if (aspect == "constraint") {
    text = fmt::format("PRIMARY KEY ({})", fmt::join(key, ", "));
  } else if (aspect == "index") {
    text = number > 0 && number <= std::ssize(key) ? key[number - 1]
                                                   : fmt::format("CREATE UNIQUE INDEX {} ON {} USING btree ({})",
                                                                 QuotedIfNeeded(relation->name.table + "_pkey"),
                                                                 FullNameOf(*relation), fmt::join(key, ", "));
  }
  return text.empty() ? Value() : Value(AsUtf8(text));
}

// meltrun_setting(name, may_be_missing)
Value SettingOf(ClientContext& context, const Values& arguments) {
  const pgwire::Settings settings = SessionState::Of(context).settings();
  const std::string name = arguments[0].ToString();
  return arguments[1].GetValue<bool>() && !settings.Find(name) ? Value() : Value(settings.Get(name));
}

// meltrun_set_config(name, value, is_local)
Value SetConfig(ClientContext& context, const Values& arguments) {
  if (arguments[2].GetValue<bool>())
    throw pgwire::SqlError(pgwire::state::kFeatureNotSupported, "set_config() cannot make a local setting",
                           "Use SET LOCAL.");
  SessionState::Of(context).Change(arguments[0].ToString(), arguments[1].ToString());
  return arguments[1];
}

// DuckDB's own pg_sleep() cannot be interrupted.
Value Sleep(ClientContext& context, const Values& arguments) {
  const auto start = std::chrono::steady_clock::now();
  while (std::chrono::steady_clock::now() - start < std::chrono::duration<double>(arguments[0].GetValue<double>())) {
    if (context.interrupted) throw duckdb::InterruptException();
    std::this_thread::sleep_for(Millis(5));
  }
  return "";
}

Value SearchPath(ClientContext& context, const Values&) {
  const std::vector<std::string>& path = RelationsIn(context).search_path();
  return Value::LIST(LogicalType::VARCHAR, Values(path.begin(), path.end()));
}

duckdb::ScalarFunction RowFunction(const char* name, duckdb::vector<LogicalType> parameters, const LogicalType& type,
                                   RowComputation compute) {
  duckdb::ScalarFunction function(name, std::move(parameters), type, ComputeRowByRow(std::move(compute)));
  function.SetFallible();
  return function;
}

duckdb::ScalarFunction TypeOfFunction() {
  duckdb::ScalarFunction function("meltrun_typeof", {LogicalType::ANY}, LogicalType::VARCHAR, nullptr);
  function.SetNullHandling(duckdb::FunctionNullHandling::SPECIAL_HANDLING);
  function.SetBindExpressionCallback(
      [](duckdb::FunctionBindExpressionInput& call) -> duckdb::unique_ptr<duckdb::Expression> {
        return duckdb::make_uniq<duckdb::BoundConstantExpression>(
            FormatType(ColumnOf("", call.children[0]->return_type).type, -1));
      });
  return function;
}

}  // namespace

void RegisterSystemFunctions(duckdb::DatabaseInstance& database) {
  const LogicalType oid = LogicalType::UINTEGER;
  const LogicalType text = LogicalType::VARCHAR;
  const LogicalType flag = LogicalType::BOOLEAN;
  const LogicalType small = LogicalType::SMALLINT;
  const LogicalType large = LogicalType::BIGINT;
  const auto add_table = [&](const char* name, Json (*rows)(ClientContext&),
                             duckdb::child_list_t<LogicalType> columns) {
    RegisterJsonRows(database, name, {}, std::move(columns), [rows](ClientContext& context, const Values&) {
      return std::bind_front(rows, std::ref(context));
    });
  };
  add_table("meltrun_namespaces", NamespaceRows, {{"oid", oid}, {"name", text}});
  add_table("meltrun_relations", RelationRows,
            {{"oid", oid},
             {"namespace", oid},
             {"space", text},
             {"name", text},
             {"kind", text},
             {"key", LogicalType::LIST(small)},
             {"column_count", large},
             {"row_count", large},
             {"bytes", large},
             {"comment", text}});
  add_table("meltrun_columns", ColumnRows,
            {{"relation", oid},
             {"number", small},
             {"name", text},
             {"type", oid},
             {"length", small},
             {"modifier", LogicalType::INTEGER},
             {"is_array", flag},
             {"is_required", flag},
             {"key_position", small},
             {"comment", text}});
  add_table(
      "meltrun_types", TypeRows,
      {{"oid", oid}, {"name", text}, {"length", small}, {"category", text}, {"element", oid}, {"array_type", oid}});
  add_table("meltrun_settings", SettingRows, {{"name", text}, {"setting", text}});

  duckdb::ExtensionLoader loader(database, "meltrun");
  loader.RegisterFunction(RowFunction("meltrun_oid_of", {text, text, flag}, oid, OidOf));
  loader.RegisterFunction(RowFunction("meltrun_name_of", {text, oid}, text, NameOf));
  loader.RegisterFunction(RowFunction("meltrun_describe", {text, large, large}, text, DescribeObject));
  loader.RegisterFunction(RowFunction("meltrun_setting", {text, flag}, text, SettingOf));
  loader.RegisterFunction(RowFunction("meltrun_search_path", {}, LogicalType::LIST(text), SearchPath));
  loader.RegisterFunction(RowFunction("meltrun_quote_ident", {text}, text, [](ClientContext&, const Values& arguments) {
    return Value(QuotedIfNeeded(arguments[0].ToString()));
  }));
  for (duckdb::ScalarFunction function : {RowFunction("meltrun_set_config", {text, text, flag}, text, SetConfig),
                                          RowFunction("meltrun_sleep", {LogicalType::DOUBLE}, text, Sleep)}) {
    function.SetVolatile();
    loader.RegisterFunction(function);
  }
  loader.RegisterFunction(TypeOfFunction());
  ParameterInference::RegisterFunction(database);
}

}  // namespace meltrun::sql::postgres
