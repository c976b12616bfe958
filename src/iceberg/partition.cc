#include "iceberg/partition.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"

namespace meltrun::iceberg {
namespace {

using Kind = Transform::Kind;

bool IsByTime(const PartitionField& field) {
  return field.transform.kind >= Kind::kYear && field.transform.kind <= Kind::kHour;
}

}  // namespace

PartitionField ParseTerm(std::string_view text, const Type& row, std::string_view verb) {
  std::string column(text);
  Transform transform;
  if (const size_t open = text.find('('); open != std::string_view::npos && text.ends_with(')')) {
    const std::string function = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text.substr(0, open)));
    std::string name(absl::StripSuffix(function, "s"));  // Spark says days(ts).
    std::vector<std::string> arguments = SplitList(text.substr(open + 1, text.size() - open - 2));
    if (int width = 0; arguments.size() == 2) {
      if (absl::SimpleAtoi(arguments[0], &width)) std::swap(arguments[0], arguments[1]);
      name += "[" + arguments[1] + "]";
      arguments.pop_back();
    }
    transform = Transform::Parse(name);
    if (transform.kind == Kind::kUnknown || arguments.size() != 1) {
      throw Error::Usage(fmt::format("\"{}\" is not a way to {}", text, verb),
                         "Use a column, or year(c), month(c), day(c), hour(c), bucket(N, c) or truncate(N, c).");
    }
    column = arguments[0];
  }
  const FieldPath source = PathNamed(row, Unquoted(column));
  if (!transform.Accepts(source.field->type)) {
    throw Error::Usage(
        fmt::format("cannot {} by {}: column {} is of type {}", verb, text, source.name, ToString(source.field->type)),
        verb == "partition" && transform.Accepts({TypeId::kTimestamp}) && !transform.Accepts({TypeId::kLong})
            ? fmt::format(
                  R"(If it holds times, declare it: --schema "{0} timestamptz", or "{0} timestamptz millis" for numbers.)",
                  source.name)
            : "Choose another column or transform.");
  }
  const std::string name = transform.ToString();
  const std::string suffix = transform.kind == Kind::kIdentity   ? ""
                             : transform.kind == Kind::kTruncate ? "_trunc"
                                                                 : "_" + name.substr(0, name.find('['));
  return {.source_id = source.field->id, .name = source.name + suffix, .transform = transform};
}

std::string TermText(const Transform& transform, const std::string& column) {
  const std::string function = transform.ToString().substr(0, transform.ToString().find('['));
  if (transform.kind == Kind::kIdentity) return column;
  if (transform.width > 0) return fmt::format("{}({}, {})", function, transform.width, column);
  return fmt::format("{}({})", function, column);
}

bool PartitionSpec::is_unpartitioned() const {
  return std::ranges::all_of(fields, [](const PartitionField& field) { return field.transform.kind == Kind::kVoid; });
}

std::weak_ordering Partition::operator<=>(const Partition& other) const {
  if (spec_id != other.spec_id) return spec_id <=> other.spec_id;
  return std::lexicographical_compare_three_way(
      values.begin(), values.end(), other.values.begin(), other.values.end(), [](const Literal& a, const Literal& b) {
        const std::weak_ordering order = Compare(a, b);
        if (std::is_neq(order) || a != Literal(0.0)) return order;
        return std::weak_ordering(std::signbit(std::get<double>(b)) <=> std::signbit(std::get<double>(a)));
      });
}

PartitionSpec ParsePartitionSpec(std::string_view text, const Type& row) {
  PartitionSpec spec;
  for (const std::string& part : SplitList(text)) {
    PartitionField field = ParseTerm(part, row, "partition");
    for (const PartitionField& other : spec.fields) {
      if (other.source_id == field.source_id && (other.name == field.name || (IsByTime(other) && IsByTime(field)))) {
        throw Error::Usage(fmt::format("{} repeats an earlier partition field", part), "Keep one of the two.");
      }
    }
    // Only an identity field may share its name with a column.
    while (field.transform.kind != Kind::kIdentity && row.Child(field.name) != nullptr) field.name += "_";
    field.id = kFirstPartitionFieldId + static_cast<int>(spec.fields.size());
    spec.fields.push_back(std::move(field));
  }
  return spec;
}

std::string ToString(const PartitionSpec& spec, const Type& row) {
  std::vector<std::string> parts;
  for (const auto& [source_id, id, name, transform, others] : spec.fields)
    parts.push_back(TermText(transform, FindPath(row, source_id).value_or(FieldPath{.name = name}).name));
  return fmt::to_string(fmt::join(parts, ", "));
}

Json ToJson(const std::vector<PartitionField>& fields) {
  Json json = Json::array();
  for (const PartitionField& field : fields) {
    json.push_back({{"name", field.name}, {"transform", field.transform.ToString()}, {"field-id", field.id}});
    if (field.source_id != kNoFieldId) json.back()["source-id"] = field.source_id;
    json.back().update(field.others);
  }
  return json;
}

std::vector<PartitionField> PartitionFieldsFromJson(const Json& fields) {
  std::vector<PartitionField> parsed;
  for (const Json& field : fields) {
    const Json* sources = FindMember(field, "source-ids");
    const int only_source = sources && sources->size() == 1 ? sources->front().get<int>() : kNoFieldId;
    parsed.push_back({field.value("source-id", only_source),
                      field.value("field-id", kFirstPartitionFieldId + static_cast<int>(parsed.size())),
                      field.at("name"), Transform::Parse(field.at("transform").get<std::string>()),
                      OtherMembers(field, {"source-id", "field-id", "name", "transform"})});
  }
  return parsed;
}

}  // namespace meltrun::iceberg
