#include "avro/schema.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <map>

#include "base/error.h"
#include "base/memo.h"

namespace meltrun::avro {
namespace {

using Kind = Node::Kind;

Node Leaf(Kind kind, DataTypePtr type) { return {.kind = kind, .field = arrow::field("", std::move(type), false)}; }

DataTypePtr LongType(const std::string& logical, const Json& schema) {
  if (logical == "time-micros") return arrow::time64(arrow::TimeUnit::MICRO);
  if (!logical.contains("timestamp-")) return arrow::int64();
  const auto unit = logical.ends_with("millis")  ? arrow::TimeUnit::MILLI
                    : logical.ends_with("nanos") ? arrow::TimeUnit::NANO
                                                 : arrow::TimeUnit::MICRO;
  const Json* adjusted = FindMember(schema, "adjust-to-utc");
  const bool utc = adjusted ? *adjusted == true || *adjusted == "true" : !logical.starts_with("local-");
  return arrow::timestamp(unit, utc ? "UTC" : "");
}

class Compiler {
 public:
  Node Value(const Json& schema) {
    constexpr int kDepthMax = 400;  // A level of columns takes up to four.
    if (++depth_ > kDepthMax) throw Error("the Avro schema is nested too deeply");
    const absl::Cleanup leave = [&] { --depth_; };
    if (schema.is_array()) return Union(schema);
    if (schema.is_string()) return Value({{"type", schema}});
    if (!schema.at("type").is_string()) return Value(schema.at("type"));
    const std::string outer_space = std::exchange(space_, SpaceOf(schema));
    Node node = Typed(schema.at("type").get<std::string>(), schema);
    node.meaning = schema.value("connect.name", schema.value("logicalType", node.meaning));
    const auto name = OptionalMember<std::string>(schema, "name");
    if (name && (node.kind == Kind::kRecord || node.kind == Kind::kEnum || node.size > 0)) {
      named_[name->contains('.') ? *name : space_ + "." + *name] = named_[ShortName(*name)] = Copied(node);
    }
    space_ = outer_space;
    return node;
  }

 private:
  static std::string ShortName(const std::string& name) { return name.substr(name.rfind('.') + 1); }

  // Names can double a schema with every line of it.
  void CountCopy(const Node& node) {
    constexpr int64_t kPartsMax = 500'000;
    parts_copied_ += 1 + std::ssize(node.symbols) / 4;
    if (parts_copied_ > kPartsMax) throw Error("the Avro schema is too large once its named types are spelled out");
    for (const Node& child : node.children) CountCopy(child);
  }

  Node Copied(const Node& node) {
    CountCopy(node);
    return node;
  }

  std::string SpaceOf(const Json& schema) const {
    const std::string name = OptionalMember<std::string>(schema, "name").value_or("");
    if (name.contains('.')) return name.substr(0, name.rfind('.'));
    return OptionalMember<std::string>(schema, "namespace").value_or(space_);
  }

  Node Member(const Json& schema, const std::string& name, const Json& owner, std::string_view id_key) {
    Node node = Value(schema);
    node.field = node.field->WithName(name);
    node.id = OptionalMember<int>(owner, id_key).value_or(-1);
    if (node.id >= 0) node.field = WithFieldId(node.field, node.id);
    return node;
  }

  Node Union(const Json& branches) {
    const auto null = std::ranges::find(branches, Json("null"));
    const bool optional = null != branches.end();
    if (branches.empty()) throw Error("an Avro union has no types");
    if (branches.size() > (optional ? 2 : 1)) return Choice(branches);
    Node node = Value(null == branches.begin() ? branches.back() : branches.front());
    node.branches = static_cast<int>(branches.size());
    node.null_branch = optional ? static_cast<int>(null - branches.begin()) : -1;
    node.field = node.field->WithNullable(optional);
    return node;
  }

  Node Choice(const Json& branches) {
    Node node{.kind = Kind::kUnion};
    arrow::FieldVector members;
    for (const Json& branch : branches) {
      const Json& name = branch.is_object() ? branch.at(branch.contains("name") ? "name" : "type") : branch;
      const Node& child = node.children.emplace_back(Member(branch, ShortName(name), {}, ""));
      if (child.kind != Kind::kNull) members.push_back(child.field->WithNullable(true));
    }
    node.field = arrow::field("", arrow::struct_(members));
    return node;
  }

  Node Typed(const std::string& type, const Json& schema) {
    const std::string logical = schema.value("logicalType", "");
    if (type == "null") return {.field = arrow::field("", arrow::null())};
    if (type == "boolean") return Leaf(Kind::kBoolean, arrow::boolean());
    if (type == "int" && logical == "time-millis") return Leaf(Kind::kInt, arrow::time32(arrow::TimeUnit::MILLI));
    if (type == "int") return Leaf(Kind::kInt, logical == "date" ? arrow::date32() : arrow::int32());
    if (type == "long") return Leaf(Kind::kLong, LongType(logical, schema));
    if (type == "float") return Leaf(Kind::kFloat, arrow::float32());
    if (type == "double") return Leaf(Kind::kDouble, arrow::float64());
    if (type == "string") return Leaf(Kind::kBytes, arrow::utf8());
    if (type == "bytes") return Binary(0, schema);
    if (type == "fixed") {
      const int size = schema.at("size");
      if (size < 1) throw Error(fmt::format("an Avro fixed type has a size of {}", size));
      return Binary(size, schema);
    }
    if (type == "enum") {
      Node node = Leaf(Kind::kEnum, arrow::utf8());
      schema.at("symbols").get_to(node.symbols);
      return node;
    }
    if (type == "record") return Record(schema);
    if (type == "map") {
      return Map({Member("string", "key", schema, "key-id"), Member(schema.at("values"), "value", schema, "value-id")});
    }
    if (type == "array") {
      Node element = Member(schema.at("items"), "element", schema, "element-id");
      if (logical == "map" && element.kind == Kind::kRecord && element.children.size() == 2) {
        return Map(std::move(element.children));
      }
      Node node = Leaf(Kind::kArray, arrow::list(element.field));
      node.children.push_back(std::move(element));
      return node;
    }
    auto named = named_.find(type.contains('.') ? type : space_ + "." + type);
    if (named == named_.end()) named = named_.find(ShortName(type));  // Some writers are loose with namespaces.
    if (named == named_.end()) throw Error(fmt::format("the Avro type \"{}\" is undefined or contains itself", type));
    return Copied(named->second);
  }

  static Node Binary(int size, const Json& schema) {
    const std::string logical = schema.value("logicalType", "");
    Node node = size > 0 ? Leaf(Kind::kFixed, arrow::fixed_size_binary(size)) : Leaf(Kind::kBytes, arrow::binary());
    if (logical == "decimal") {
      // Kafka Connect says 64 digits where it does not know.
      const int precision = std::min(schema.at("precision").get<int>(), kDecimalPrecisionMax);
      node = Leaf(Kind::kDecimal, Unwrap(arrow::Decimal128Type::Make(precision, schema.value("scale", 0))));
      node.precision = schema.at("precision");
    }
    if (logical == "uuid" && size == 16) node.field = MarkedAsUuid(node.field);
    node.size = size;
    return node;
  }

  Node Record(const Json& schema) {
    Node node{.kind = Kind::kRecord};
    arrow::FieldVector fields;
    for (const Json& member : schema.at("fields")) {
      node.children.push_back(Member(member.at("type"), member.at("name"), member, "field-id"));
      node.children.back().default_value = member.value("default", Json());
      fields.push_back(node.children.back().field);
    }
    node.field = arrow::field("", arrow::struct_(fields), false);
    return node;
  }

  static Node Map(std::vector<Node> key_and_value) {
    Node node = Leaf(Kind::kMap, std::make_shared<arrow::MapType>(key_and_value[0].field, key_and_value[1].field));
    node.children = std::move(key_and_value);
    return node;
  }

  std::map<std::string, Node> named_;
  std::string space_;
  int depth_ = 0;
  int64_t parts_copied_ = 0;
};

// Avro names hold only letters, digits and underscores. Readers go by field id, so nothing is lost.
std::string LegalName(const std::string& name) {
  std::string legal = !name.empty() && absl::ascii_isdigit(name[0]) ? "_" : "";
  for (const char c : name) {
    legal += absl::ascii_isalnum(c) || c == '_' ? std::string(1, c) : fmt::format("_x{:X}", static_cast<uint8_t>(c));
  }
  return legal;
}

class Describer {
 public:
  Json Record(const arrow::FieldVector& fields, const std::string& name) {
    Json members = Json::array();
    for (const FieldPtr& field : fields) {
      Json member = {{"name", LegalName(field->name())}, {"type", Value(*field)}};
      if (field->nullable()) member["default"] = nullptr;
      members.push_back(WithId(std::move(member), "field-id", *field));
    }
    return {{"type", "record"}, {"name", name}, {"fields", members}};
  }

 private:
  static Json WithId(Json json, const char* key, const arrow::Field& field) {
    if (const auto id = FieldIdOf(field)) json[key] = *id;
    return json;
  }

  // Avro wants every record and fixed type to have a name of its own.
  std::string NameFor(const arrow::Field& field) {
    const auto id = FieldIdOf(field);
    return id ? fmt::format("r{}", *id) : fmt::format("t{}", ++unnamed_);
  }

  Json Fixed(const arrow::Field& field, int size) {
    return {{"type", "fixed"}, {"name", NameFor(field)}, {"size", size}};
  }

  Json Value(const arrow::Field& field) {
    if (field.type()->id() == arrow::Type::NA) return "null";
    return field.nullable() ? Json::array({"null", Required(field)}) : Required(field);
  }

  Json Required(const arrow::Field& field) {
    const arrow::DataType& type = *field.type();
    switch (type.id()) {
      case arrow::Type::BOOL: return "boolean";
      case arrow::Type::INT32: return "int";
      case arrow::Type::INT64: return "long";
      case arrow::Type::FLOAT: return "float";
      case arrow::Type::DOUBLE: return "double";
      case arrow::Type::STRING: return "string";
      case arrow::Type::BINARY: return "bytes";
      case arrow::Type::DATE32: return {{"type", "int"}, {"logicalType", "date"}};
      case arrow::Type::TIME64: return {{"type", "long"}, {"logicalType", "time-micros"}};
      case arrow::Type::TIMESTAMP: {
        const auto& timestamp = As<arrow::TimestampType>(type);
        return {{"type", "long"},
                {"logicalType", timestamp.unit() == arrow::TimeUnit::NANO ? "timestamp-nanos" : "timestamp-micros"},
                {"adjust-to-utc", !timestamp.timezone().empty()}};
      }
      case arrow::Type::FIXED_SIZE_BINARY: {
        Json fixed = Fixed(field, type.byte_width());
        if (IsUuid(field)) fixed["logicalType"] = "uuid";
        return fixed;
      }
      case arrow::Type::DECIMAL128: {
        const auto& decimal = As<arrow::DecimalType>(type);
        Json fixed = Fixed(field, arrow::DecimalType::DecimalSize(decimal.precision()));
        fixed.update({{"logicalType", "decimal"}, {"precision", decimal.precision()}, {"scale", decimal.scale()}});
        return fixed;
      }
      case arrow::Type::STRUCT: {
        Json record = Record(type.fields(), NameFor(field));
        if (IsVariant(field)) record["logicalType"] = "variant";
        return record;
      }
      case arrow::Type::LIST:
        return WithId({{"type", "array"}, {"items", Value(*type.field(0))}}, "element-id", *type.field(0));
      case arrow::Type::MAP: return Map(field);
      default: throw Error(fmt::format("Avro cannot hold column {} of type {}", field.name(), type.ToString()));
    }
  }

  Json Map(const arrow::Field& field) {
    const auto& map = As<arrow::MapType>(*field.type());
    if (map.key_type()->id() == arrow::Type::STRING) {
      const Json json = {{"type", "map"}, {"values", Value(*map.item_field())}};
      return WithId(WithId(json, "key-id", *map.key_field()), "value-id", *map.item_field());
    }
    return {{"type", "array"}, {"logicalType", "map"}, {"items", Record(map.value_type()->fields(), NameFor(field))}};
  }

  int unnamed_ = 0;
};

}  // namespace

Node Compile(const Json& schema, const std::vector<Json>& referenced) {
  Compiler compiler;
  for (const Json& other : referenced) compiler.Value(other);
  Node node = compiler.Value(schema);
  if (node.kind != Kind::kRecord) throw Error("the Avro schema is not that of a record");
  return node;
}

std::shared_ptr<const Node> CompileShared(const std::string& schema) {
  static Memo<std::string, std::shared_ptr<const Node>> by_text;
  return by_text.Get(schema, [&] { return std::make_shared<const Node>(Compile(Json::parse(schema))); });
}

SchemaPtr ArrowSchema(const Node& record) { return arrow::schema(record.field->type()->fields()); }

Json SchemaFor(const arrow::Schema& schema, const std::string& record_name) {
  return Describer().Record(schema.fields(), record_name);
}

}  // namespace meltrun::avro
