#include "decode/mongo_documents.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include "base/datetime.h"
#include "decode/json_reader.h"

namespace meltrun::ingest {
namespace {

using iceberg::Type;
using namespace iceberg::type_ids;

constexpr std::array<std::string_view, 8> kExtendedTags = {
    "$oid", "$symbol", "$numberInt", "$numberLong", "$numberDouble", "$numberDecimal", "$date", "$binary"};

// The name of the first member of the object that starts at `json`, if it is one of kExtendedTags.
std::string_view TagAt(const char* json) {
  do {
    ++json;
  } while (absl::ascii_isspace(*json));
  if (json[0] != '"' || json[1] != '$') return {};
  const std::string_view name(json + 1, kRecordPadding / 2);
  const auto* tag = std::ranges::find(kExtendedTags, name.substr(0, name.find('"')));
  return tag == kExtendedTags.end() ? std::string_view() : *tag;
}

[[noreturn]] void RefuseExtended(const Json& value) {
  throw Error("the document has a malformed value: " + Excerpt(JsonText(value)));
}

// Appends the value of "$date": milliseconds as a number or as {"$numberLong": ...}, or else ISO 8601 text.
void AppendMongoDate(const Json& value, ValueDecoder& column) {
  if (value.is_string()) return column.AppendString(value.get<std::string>());
  int64_t millis = value.is_number() ? value.get<int64_t>() : 0;
  if (!value.is_number() && !absl::SimpleAtoi(value.value("$numberLong", ""), &millis)) RefuseExtended(value);
  column.AppendTime(millis, kMillisecond);
}

}  // namespace

void AppendDocument(std::string_view text, ValueDecoder& row) {
  simdjson::ondemand::document document = IterateInnerJson(text);
  row.AppendStruct(document.get_object());
}

void ReadDocumentKey(std::string_view text, ChangeBuilder& changes) {
  const std::string document = std::string("{\"") + kDocumentKey + "\":" + std::string(text) + "}";
  AppendDocument(document, changes.keys());
  changes.AcceptOldKey();
  changes.RequireOldKey();
  if (!changes.lacks_document()) return;
  AppendDocument(document, changes.rows());
  changes.AcceptRow();
}

bool AppendExtendedJson(simdjson::ondemand::value& object, ValueDecoder& column) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it reads on past the token, in a padded record.
  const std::string_view tag = TagAt(object.raw_json_token().data());
  if (tag.empty()) return false;
  const Json value = Json::parse(object.raw_json().value()).at(tag);
  if (tag == "$date") {
    if (!column.RequestTypeIfUntyped({kTimestampTz})) AppendMongoDate(value, column);
    return true;
  }
  const std::string text = value.is_object() ? value.value("base64", "") : value.get<std::string>();
  if (tag == "$binary") {
    if (!column.RequestTypeIfUntyped({kBinary})) column.AppendString(text);
  } else if (tag == "$numberDouble") {
    double number = 0;
    if (!absl::SimpleAtod(text, &number)) RefuseExtended(value);
    if (!column.RequestTypeIfUntyped({kDouble})) column.AppendDouble(number);
  } else if (tag == "$numberDecimal") {
    const std::optional<Decimal> number = Decimal::Parse(text);
    if (column.RequestTypeIfUntyped(Type::Decimal(kDecimalPrecisionMax, 0))) return true;
    if (number) column.AppendExact(*number);
    if (!number) column.AppendUntypedText(text, /*may_infer=*/false);
  } else {
    column.AppendUntypedText(text, /*may_infer=*/tag.starts_with("$number"));
  }
  return true;
}

}  // namespace meltrun::ingest
