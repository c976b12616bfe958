#include "base/redaction.h"

#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <cerrno>
#include <system_error>

namespace meltrun {
namespace {

// Whether `text` is the system's own wording of an errno, like "No space left on device".
bool IsSystemMessage(std::string_view text) {
  for (int code = 1; code <= EHWPOISON; ++code) {
    if (text == std::generic_category().message(code)) return true;
  }
  return false;
}

}  // namespace

std::string WithoutValues(std::string_view message) {
  // Like "in/a b.csv line 3: ", "orders[0] offset 12: " or "shop.orders: ".
  static const RE2 kPlace(R"((?:[^ "]*[./][^"]*? (?:line|row) \d+|[^ "]+(?: (?:line|row|offset) \d+)?|schema \S+): )");
  static const RE2 kWord(R"((?:[a-z][a-z_.]*|--[a-z-]+|Avro|Confluent|CSV|Debezium|Iceberg|JSON|Kafka|Parquet|)"
                         R"(PostgreSQL|Protobuf|TRUNCATE|UTF-8)(?:'s)?[,;]?)");
  static const RE2 kBeforeName(
      "at|byte|column|field|offset|open|pipeline|publication|read|registry|schema|slot|source|status|table|topic|type|"
      "write");
  static const RE2 kName(R"([\w/][\w$./@:,()\[\]*-]*)");
  static const RE2 kBeforeValue(R"(.*(?:\bhold|\bthe value|\bof the row|:) )");

  std::string_view rest = message;
  while (RE2::Consume(&rest, kPlace)) {
  }
  const size_t start = message.size() - rest.size();
  size_t kept = start;
  std::string_view previous;
  for (const std::string_view word : absl::StrSplit(rest, ' ')) {
    const bool is_name = RE2::FullMatch(previous, kBeforeName) && RE2::FullMatch(word, kName);
    const bool is_word = RE2::FullMatch(word.substr(0, word.size() - (word.ends_with(':') ? 1 : 0)), kWord);
    if ((!is_name && !is_word) || RE2::FullMatch(message.substr(start, kept - start), kBeforeValue)) {
      if (IsSystemMessage(message.substr(kept))) break;
      return std::string(message.substr(0, kept)) + "...";
    }
    kept += word.size() + 1;
    previous = word;
  }
  return std::string(message);
}

std::string WithoutValues(const Error& error) {
  const ErrorKind kind = error.kind();
  const bool involves_no_record = kind == ErrorKind::kOutage || kind == ErrorKind::kDenied ||
                                  kind == ErrorKind::kNotFound || kind == ErrorKind::kUncertain;
  return involves_no_record ? error.what() : WithoutValues(error.what());
}

}  // namespace meltrun
