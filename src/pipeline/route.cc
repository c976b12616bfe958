#include "pipeline/route.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fnmatch.h>

#include "base/text.h"

namespace meltrun::ingest {
namespace {

constexpr std::string_view kVoucherMark = "\nroute ";

// A dot would start another namespace, and a slash another folder.
std::string AsNamePart(std::string_view text) {
  std::string part = AsUtf8(text);
  std::ranges::replace_if(
      part, [](char c) { return absl::ascii_isascii(c) && !absl::ascii_isalnum(c) && c != '-' && c != '$'; }, '_');
  return part;
}

std::string FilledWith(const std::string& text, std::string_view topic, std::string_view schema,
                       std::string_view table) {
  return absl::StrReplaceAll(text, {{"{topic}", topic}, {"{schema}", schema}, {"{table}", table}});
}

}  // namespace

TableTemplate TableTemplate::Parse(const std::string& text) {
  TableTemplate parsed;
  parsed.text_ = text;
  if (!text.contains('{')) parsed.text_ = catalog::TableName::Parse(text).ToString();
  const std::string sample = FilledWith(text, "topic", "schema", "table");
  if (sample.contains('{'))
    throw Error::Usage(fmt::format("{} has an unknown name in braces", text),
                       "It may hold {topic}, {schema} and {table}.");
  catalog::TableName::Parse(sample);
  return parsed;
}

catalog::TableName TableTemplate::For(const std::string& topic, std::string schema, std::string table) const {
  const std::vector<std::string> parts = absl::StrSplit(topic, '.');
  if (table.empty()) table = parts.back();
  if (schema.empty() && parts.size() > 1) schema = parts[parts.size() - 2];
  for (const auto& [name, value] :
       {std::pair("{topic}", topic), std::pair("{schema}", schema), std::pair("{table}", table)}) {
    if (!value.empty() || !text_.contains(name)) continue;
    throw Error(fmt::format("the record does not say what {} is, so it has no table", name),
                "Change events say it in their source, and Kafka's messages by their topic. Give other records a table "
                "of their own.",
                ErrorKind::kUnsafe);
  }
  return catalog::TableName::Parse(FilledWith(text_, AsNamePart(topic), AsNamePart(schema), AsNamePart(table)));
}

bool TableTemplate::Matches(const catalog::TableName& name) const {
  return fnmatch(FilledWith(text_, "*", "*", "*").c_str(), name.ToString().c_str(), 0) == 0;
}

std::string Route::PositionKey(const std::string& stream) const {
  return owner.empty() ? stream : stream + "\nowner " + owner;
}

std::string Route::VoucherKey(const std::string& stream) const {
  return fmt::format("{}{}{}", PositionKey(stream), kVoucherMark, table.text());
}

std::string StreamOfKey(const std::string& key) { return key.substr(0, key.find('\n')); }

std::string PositionKeyOf(const std::string& voucher_key) {
  return voucher_key.substr(0, voucher_key.find(kVoucherMark));
}

bool IsVoucherKey(const std::string& key) { return key.contains(kVoucherMark); }

}  // namespace meltrun::ingest
