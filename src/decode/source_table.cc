#include "decode/source_table.h"

#include <absl/strings/strip.h>
#include <re2/re2.h>

#include "decode/json_reader.h"
#include "decode/members.h"

namespace meltrun::ingest {
namespace {

using simdjson::ondemand::json_type;

// Calls `visit(name, value)` for each member of the JSON object in `text`. Returns false if it is not a valid one.
template <class Visit>
bool VisitTopMembers(std::string_view text, Visit visit) try {
  simdjson::ondemand::document document = IterateJson(text);
  Members(document.get_object()).ForEach(visit);
  return true;
} catch (const simdjson::simdjson_error&) {
  return false;
}

// The part of `name` that a member of Debezium's `source` gives. Null for any other member.
std::string* PartNamed(std::string_view member, SourceName& name) {
  if (member == "table" || member == "collection") return &name.table;
  if (member == "schema" || member == "keyspace") return &name.schema;
  if (member == "db" || member == "database") return &name.database;
  return member == "name" ? &name.server : nullptr;
}

// A flattened event has the members of `source` as "__table" or "__source_table".
std::string_view WithoutFlattenedPrefix(std::string_view member) {
  return absl::StripPrefix(member.substr(2), "source_");
}

bool HasBlankMember(simdjson::ondemand::value& row) {
  static const RE2 kBlank(R"re((?:null|false|0(?:\.0+)?|""|"AA=="|"1970-01-01[^"]*")\s*)re");
  bool has_blank = false;
  Members(row.get_object()).ForEach([&](std::string_view, simdjson::ondemand::value& member) {
    has_blank |= RE2::FullMatch(member.raw_json_token(), kBlank);
  });
  return has_blank;
}

// Collects EventFacts from the members of one record. Each style of event names its table in other members. A plain row
// may have columns with the same names, so the facts are only decided once all members have been visited.
class FactSearch {
 public:
  // Unless `is_thorough` is set, it finds only what a SourceTable needs.
  explicit FactSearch(bool is_thorough) : is_thorough_(is_thorough) {}

  // Visits one member of a JSON record. `depth` is the number of "payload" wrappers that may still be entered.
  void InJson(std::string_view name, simdjson::ondemand::value& value, int depth) {
    const json_type kind = value.type();
    if (depth > 0 && name == "schema" && kind != json_type::string) return;
    if (depth > 0 && name == "payload" && kind == json_type::object) {
      return Members(value.get_object()).ForEach([&](std::string_view inner, simdjson::ondemand::value& member) {
        InJson(inner, member, depth - 1);
      });
    }
    VisitMember(name, kind == json_type::string ? value.get_string().value() : std::string_view());
    if (kind == json_type::number && (name == "es" || name == "__source_ts_ms")) std::ignore = value.get(time_ms_);
    if (is_thorough_ && kind == json_type::number && (name == "ts_ms" || name == "__ts_ms" || name == "ts"))
      std::ignore = value.get(name == "ts" ? maxwell_time_s_ : captured_ms_);
    if (is_thorough_ && kind == json_type::object && name == "before") has_whole_old_row_ = !HasBlankMember(value);
    if (kind == json_type::array && name == "tableChanges") {
      static const RE2 kDrop(R"("type"\s*:\s*"DROP")");
      has_dropped_table_ = RE2::PartialMatch(value.raw_json().value(), kDrop);
    }
    if (kind != json_type::object || name != "source") return;
    Members(value.get_object()).ForEach([&](std::string_view inner, simdjson::ondemand::value& member) {
      const json_type inner_kind = member.type();
      if (inner_kind == json_type::string) VisitSourceMember(inner, member.get_string());
      if (inner_kind == json_type::boolean) VisitSourceMember(inner, member.get_bool() ? "true" : "false");
      if (is_thorough_ && inner_kind == json_type::number && inner == "ts_ms") std::ignore = member.get(time_ms_);
    });
  }

  // Visits all members of an Avro or Protobuf message, or of its `source`.
  void InMessage(const MessageType& type, std::string_view message, bool is_source = false) {
    std::vector<std::string_view> parts(type.members.size());
    type.Split(message, parts, nullptr);
    for (size_t i = 0; const auto& [name, inner] : type.members) {
      const std::string_view part = inner && name != "source" ? std::string_view() : parts[i];
      ++i;
      if (!is_source) VisitMember(name, part);
      if (IsAbsent(part)) continue;
      if (is_source) VisitSourceMember(name, part);
      if (is_thorough_ && name == (is_source ? "ts_ms" : "__source_ts_ms")) time_ms_ = type.LongIn(part);
      if (name == "source" && inner) InMessage(*inner, part, /*is_source=*/true);
    }
  }

  bool is_flattened() const { return !flattened_.table.empty(); }

  EventFacts Found() && {
    EventFacts facts{.status = status(), .connector = std::move(connector_), .time_ms = time_ms_};
    const bool is_maxwell = has_type_ && has_rows_ && maxwell_time_s_ > 0 && maxwell_time_s_ < INT32_MAX * 4L;
    facts.change_time_ms = time_ms_ > 0 ? time_ms_ : is_maxwell ? maxwell_time_s_ * 1000 : captured_ms_;
    facts.has_whole_old_row = has_whole_old_row_;
    // A snapshot starts with a DROP for each table, even if no rows are to follow.
    facts.empties_table = facts.status == EventFacts::Status::kDdl && !is_snapshot_ && FindEmptied();
    facts.has_documents = has_operation_ && (has_text_image_ || facts.connector == "mongodb");
    if (is_flattened()) {
      facts.name = std::move(flattened_);
    } else if (has_operation_ || facts.empties_table) {
      facts.name = std::move(in_source_);
    } else if (has_type_ && has_rows_ && !at_top_.database.empty() && !at_top_.table.empty()) {
      facts.name = std::move(at_top_);
    }
    return facts;
  }

 private:
  // Whether the DDL drops or truncates a table or a database. If so, completes the name in `in_source_`.
  bool FindEmptied() {
    static const RE2 kEmptying(
        R"((?is)\s*(?:/\*.*?\*/\s*)*(?:DROP\s+TABLE|TRUNCATE(?:\s+TABLE)?)\s+(?:IF\s+EXISTS\s+)?)"
        R"((?:[`"]?\w+[`"]?\.)?[`"]?(\w*).*)");
    if (in_source_.database.empty()) in_source_.database = database_name_;
    if (DropsDatabase(ddl_)) return !in_source_.database.empty();
    std::string table;
    if (!RE2::FullMatch(ddl_, kEmptying, &table) && !has_dropped_table_) return false;
    if (in_source_.table.empty()) in_source_.table = table;
    return !in_source_.table.empty();
  }

  EventFacts::Status status() const {
    using enum EventFacts::Status;
    if (has_operation_) return kNone;
    if ((has_ddl_ || has_dropped_table_) && has_database_name_) return kDdl;
    if (has_boundary_ && has_event_count_) return kTransaction;
    return has_time_ && members_ == 1 ? kHeartbeat : kNone;
  }

  void VisitSourceMember(std::string_view name, std::string_view text) {
    if (name == "snapshot") is_snapshot_ = text != "false";
    if (!is_thorough_ && (name == "name" || name == "connector")) return;
    if (name == "connector") connector_ = text;
    if (std::string* part = PartNamed(name, in_source_)) *part = text;
  }

  // `text` is absent unless the member is a string.
  void VisitMember(std::string_view name, std::string_view text) {
    ++members_;
    has_operation_ |= name == "op";
    has_text_image_ |= (name == "after" || name == "before") && text.starts_with('{');
    has_type_ |= name == "type";
    has_rows_ |= name == "data" || name == "sql";
    has_time_ |= name == "ts_ms";
    has_boundary_ |= name == "status" && (text == "BEGIN" || text == "END");
    has_event_count_ |= name == "event_count" || name == "data_collections";
    has_database_name_ |= name == "databaseName" || name == "tableChanges";
    has_ddl_ |= name == "ddl";
    if (name == "ddl") ddl_ = text;
    if (name == "databaseName") database_name_ = text;
    if (name == "database" || name == "table") *PartNamed(name, at_top_) = text;
    if (!name.starts_with("__")) return;
    if (std::string* part = PartNamed(WithoutFlattenedPrefix(name), flattened_)) *part = text;
  }

  const bool is_thorough_;
  SourceName in_source_;
  SourceName flattened_;
  SourceName at_top_;  // From the top-level members, where Canal and Maxwell name the table.
  std::string connector_;
  std::string ddl_;
  std::string database_name_;
  int64_t time_ms_ = -1;
  int64_t captured_ms_ = -1;
  int64_t maxwell_time_s_ = -1;
  int members_ = 0;
  bool has_whole_old_row_ = false;
  bool is_snapshot_ = false;
  bool has_operation_ = false;
  bool has_text_image_ = false;
  bool has_type_ = false;
  bool has_rows_ = false;
  bool has_time_ = false;
  bool has_boundary_ = false;
  bool has_event_count_ = false;
  bool has_database_name_ = false;
  bool has_ddl_ = false;
  bool has_dropped_table_ = false;
};

enum class Searched { kValue, kTombstone, kMalformed };

Searched Search(const Block& block, const Record& record, bool with_keys, Unframer& unframer, FactSearch& search) try {
  if (block.rows || block.csv) return Searched::kValue;
  bool is_tombstone = IsAbsent(record.value) || record.value == "null";
  if (is_tombstone) return Searched::kTombstone;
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
    return Searched::kMalformed;
  }
  return is_tombstone ? Searched::kTombstone : Searched::kValue;
} catch (const Error& error) {
  if (error.kind() != ErrorKind::kFailed) throw;
  return Searched::kMalformed;
}

}  // namespace

SourceTable SourceTableOf(const Block& block, const Record& record, bool with_keys, Unframer& unframer) {
  FactSearch search(/*is_thorough=*/false);
  const Searched searched = Search(block, record, with_keys, unframer, search);
  if (searched != Searched::kValue)
    return {.is_tombstone = searched == Searched::kTombstone, .is_malformed = searched == Searched::kMalformed};
  const bool is_flattened = search.is_flattened();
  EventFacts facts = std::move(search).Found();
  facts.empties_table &= !facts.name.table.empty();
  return {.schema = std::move(facts.name.schema.empty() ? facts.name.database : facts.name.schema),
          .table = std::move(facts.name.table),
          .is_flattened = is_flattened,
          .is_status = facts.status != EventFacts::Status::kNone && !facts.empties_table};
}

EventFacts FactsOf(const Block& block, const Record& record, bool with_keys, Unframer& unframer) {
  FactSearch search(/*is_thorough=*/true);
  const Searched searched = Search(block, record, with_keys && !block.has_messages(), unframer, search);
  EventFacts facts = searched == Searched::kValue ? std::move(search).Found() : EventFacts();
  if (facts.time_ms <= 0) facts.time_ms = record.timestamp_ms;
  if (facts.change_time_ms <= 0) facts.change_time_ms = record.timestamp_ms;
  return facts;
}

bool DropsDatabase(std::string_view ddl) {
  static const RE2 kDrop(R"((?is)\s*(/\*.*?\*/\s*)*DROP\s+(DATABASE|SCHEMA)\b.*)");
  return RE2::FullMatch(ddl, kDrop);
}

bool NamesSource(std::string_view member, bool is_flattened) {
  if (is_flattened && !member.starts_with("__")) return false;
  SourceName name;
  return PartNamed(is_flattened ? WithoutFlattenedPrefix(member) : member, name) != nullptr;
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
