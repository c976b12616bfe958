#include "ingest/decode/source_table.h"

#include "ingest/decode/json_reader.h"
#include "ingest/decode/members.h"

namespace meltrun::ingest {
namespace {

using simdjson::ondemand::json_type;

// False if it is no JSON object.
template <class Visit>
bool VisitTopMembers(std::string_view text, Visit visit) try {
  simdjson::ondemand::document document = IterateJson(text);
  Members(document.get_object()).ForEach(visit);
  return true;
} catch (const simdjson::simdjson_error&) {
  return false;
}

// Each kind of event names its table in a place of its own. A plain row may have columns of those names, and names
// none.
class TableSearch {
 public:
  void InJson(std::string_view name, simdjson::ondemand::value& value, int depth) {
    const json_type kind = value.type();
    Note(name, kind == json_type::string ? value.get_string().value() : "");
    if (kind != json_type::object) return;
    if (name == "source") {
      Members(value.get_object()).ForEach([&](std::string_view inner, simdjson::ondemand::value& member) {
        if (member.type() == json_type::string) Keep(inner, member.get_string(), in_source_);
      });
    } else if (name == "payload" && depth > 0) {
      Members(value.get_object()).ForEach([&](std::string_view inner, simdjson::ondemand::value& member) {
        InJson(inner, member, depth - 1);
      });
    }
  }

  void InMessage(const MessageType& type, std::string_view message, bool is_source = false) {
    std::vector<std::string_view> parts(type.members.size());
    type.Split(message, parts, nullptr);
    for (size_t i = 0; const auto& [name, inner] : type.members) {
      const std::string_view part = parts[i++];
      is_source ? Keep(name, part, in_source_) : Note(name, part);
      if (name == "source" && inner && !IsAbsent(part)) InMessage(*inner, part, /*is_source=*/true);
    }
  }

  SourceTable Found() const {
    if (flattened_.is_flattened) return flattened_;
    if (has_operation_) return in_source_;
    return has_type_ && has_rows_ && !at_top_.schema.empty() && !at_top_.table.empty() ? at_top_ : SourceTable();
  }

 private:
  static void Keep(std::string_view name, std::string_view text, SourceTable& found) {
    if (name == "table") found.table = text;
    if (name == "schema" && !text.empty()) found.schema = text;
    if ((name == "db" || name == "database") && found.schema.empty()) found.schema = text;
  }

  void Note(std::string_view name, std::string_view text) {
    has_operation_ |= name == "op";
    has_type_ |= name == "type";
    has_rows_ |= name == "data" || name == "sql";
    if (name == "database" || name == "table") Keep(name, text, at_top_);
    if (!name.starts_with("__")) return;
    Keep(name.substr(name.starts_with("__source_") ? 9 : 2), text, flattened_);
    flattened_.is_flattened = !flattened_.table.empty();
  }

  SourceTable in_source_;
  SourceTable flattened_;
  SourceTable at_top_;  // As Canal and Maxwell have it.
  bool has_operation_ = false;
  bool has_type_ = false;
  bool has_rows_ = false;
};

}  // namespace

SourceTable SourceTableOf(const Block& block, const Record& record, bool with_keys, Unframer& unframer) try {
  if (block.rows || block.csv) return {};
  bool is_tombstone = IsAbsent(record.value) || record.value == "null";
  if (is_tombstone) return {.is_tombstone = true};
  TableSearch search;
  const auto [type, body] = block.has_messages() ? unframer.Value(record) : Unframed{nullptr, record.value};
  const auto visit = [&](std::string_view name, simdjson::ondemand::value& value) { search.InJson(name, value, 1); };
  const auto visit_dump = [&](std::string_view name, simdjson::ondemand::value& value) {
    if (name != "value") return;
    is_tombstone = value.is_null();
    if (!is_tombstone) Members(value.get_object()).ForEach(visit);
  };
  if (type != nullptr) {
    search.InMessage(*type, body);
  } else if (!(with_keys ? VisitTopMembers(body, visit_dump) : VisitTopMembers(body, visit))) {
    return {.is_malformed = true};
  }
  return is_tombstone ? SourceTable{.is_tombstone = true} : search.Found();
} catch (const Error& error) {
  if (error.kind() != ErrorKind::kFailed) throw;
  return {.is_malformed = true};
}

DumpLabels LabelsOfDump(std::string_view line) {
  DumpLabels labels;
  VisitTopMembers(line, [&](std::string_view name, simdjson::ondemand::value& value) {
    if (name == "topic" && value.type() == json_type::string) labels.topic = value.get_string().value();
    if (name != "headers" || value.type() != json_type::object) return;
    Members headers(value.get_object());
    headers.ForEach([&](std::string_view header, simdjson::ondemand::value& text) {
      std::string& kept = labels.headers[std::string(headers.Unescaped(header))];
      kept = text.type() == json_type::string ? text.get_string().value() : text.raw_json().value();
    });
  });
  return labels;
}

}  // namespace meltrun::ingest
