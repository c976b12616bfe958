#include "decode/json_reader.h"

#include <fmt/format.h>

#include "base/hash.h"
#include "decode/mongo_documents.h"
#include "decode/mysql_events.h"

namespace meltrun::ingest {
namespace {

using Object = simdjson::ondemand::object;
using Value = simdjson::ondemand::value;
using simdjson::ondemand::json_type;

static_assert(kRecordPadding >= simdjson::SIMDJSON_PADDING);

Object AsObject(Value& value, std::string_view what) {
  if (value.type() == json_type::object) return value.get_object();
  throw Error(fmt::format("{} is not a JSON object: {}", what, Excerpt(value.raw_json())), {Remedy::EditInput()});
}

// The contents of a string, or "true" or "false" for a boolean. Empty for any other value.
std::string_view StringOrBooleanOf(Value& value) {
  if (value.type() == json_type::string) return value.get_string();
  if (value.type() == json_type::boolean) return value.get_bool() ? "true" : "false";
  return {};
}

// The text of the member `name`, as StringOrBooleanOf gives it. Rewinds the object afterwards.
std::string_view Peek(Object& object, std::string_view name) {
  std::string_view text;
  if (Value value; SeekMember(object, name, value)) text = StringOrBooleanOf(value);
  object.reset();
  return text;
}

// Tools that dump a topic often write a message key as a string.
bool IsObjectInString(Value& key) { return key.raw_json_token().starts_with(R"("{\")"); }

// Reads one JSON record in the layout's dialect.
class JsonReader {
 public:
  explicit JsonReader(ChangeBuilder& changes) : changes_(changes), layout_(changes.layout()) {}

  bool is_schema_current() const { return is_schema_current_; }

  void ReadDump(Object record) {
    if (layout_.checks_message_key()) {
      changes_.SetShard(std::nullopt);
      if (Value key; SeekMember(record, "key", key)) CheckJsonKey(key, changes_);
      record.reset();
    }
    Value value;
    if (!SeekMember(record, "value", value)) {
      throw Error("the line has no \"value\"",
                  {Remedy::EditInput(R"(With --with-keys, each line is {"key": ..., "value": ...}.)")});
    }
    if (value.is_null()) {
      changes_.MarkTombstone();
    } else {
      ReadValue(AsObject(value, "the record's value"));
    }
    if (changes_.wants_message_key()) {
      record.reset();
      if (Value key; SeekMember(record, "key", key)) ReadKey(key);
    }
    record.reset();
    record.raw_json().value();  // Moves to the end of the object.
  }

  // Reads a message key. One that lacks a key column is ignored, so that a delete can fall back on its old row.
  void ReadKey(Value key) {
    if (key.type() == json_type::object) {
      Object object = key.get_object();
      Value payload;
      if (!changes_.keys().type().Child("payload") && SeekMember(object, "payload", payload)) return ReadKey(payload);
      object.reset();
      if (Value id; layout_.source.has_documents && SeekMember(object, "id", id))
        return ReadDocumentKey(id.type() == json_type::string ? id.get_string().value() : id.raw_json().value(),
                               changes_);
      object.reset();
      ReadStruct(object, changes_.keys());
      changes_.RequireOldKey();
    } else if (IsObjectInString(key)) {
      simdjson::ondemand::document document = IterateInnerJson(key.get_string());
      ReadKey(document.get_value());
    } else if (!key.is_null()) {
      changes_.AppendBareKey([&](ValueDecoder& column) { column.Append(key); });
    }
  }

  void ReadValue(const Object& value) {
    if (!layout_.dialect.wrapped) return ReadPayload(value);
    bool has_payload = false;
    Members(value).ForEach([&](std::string_view name, Value& member) {
      if (name == "schema") {
        is_schema_current_ = changes_.RequireRowSchema(Hash64(member.raw_json()));
      } else if (name == "payload") {
        has_payload = true;
        if (member.is_null()) return changes_.MarkTombstone();
        ReadPayload(AsObject(member, "the payload"));
      }
    });
    if (!has_payload) throw Error("the record has no payload");
  }

 private:
  void ReadPayload(Object payload) {
    switch (layout_.dialect.style) {
      case RecordStyle::kUndecided: throw Error("the kind of record is not known yet");
      case RecordStyle::kEnvelope: return ReadEnvelope(payload);
      case RecordStyle::kFlattened: return ReadFlattened(payload);
      case RecordStyle::kPlain: return ReadStruct(payload, changes_.rows());
      case RecordStyle::kCanal:
      case RecordStyle::kMaxwell: return ReadMysqlEvent(payload, changes_);
    }
  }

  void ReadEnvelope(Object envelope) {
    // An appended delete keeps its old row, so then the operation, which comes last, has to be known first.
    std::string_view operation = changes_.upserts() ? "" : Peek(envelope, "op");
    const std::string_view image = changes_.AppendsOldRow(operation) ? "before" : "after";
    Members(envelope).ForEach([&](std::string_view name, Value& value) {
      if (name == image && !value.is_null()) {
        if (changes_.has_row()) throw Error(fmt::format("the event has \"{}\" twice", image), {Remedy::EditInput()});
        ReadImage(value, image, changes_.rows());
        changes_.AcceptRow();
      } else if (name == "before" && changes_.upserts() && !value.is_null()) {
        ReadImage(value, name, changes_.keys());
        changes_.AcceptOldKey();
      } else if (name == "op" && value.type() == json_type::string) {
        operation = value.get_string();
      } else if (name == "source" && (layout_.checks_source() || changes_.origins().wants_time()) &&
                 value.type() == json_type::object) {
        Members(value.get_object()).ForEach([&](std::string_view member, Value& part) {
          if (layout_.checks_source() && NamesSource(member, /*is_flattened=*/false))
            changes_.AddSourceNamePart(member, StringOrBooleanOf(part));
          if (int64_t time_ms = 0; member == "ts_ms" && part.get(time_ms) == simdjson::SUCCESS)
            changes_.origins().SetEventTime(time_ms);
        });
      }
    });
    changes_.ApplyOperation(operation);
  }

  // Appends an envelope's "before" or "after" to `target`.
  void ReadImage(Value& image, std::string_view name, ValueDecoder& target) const {
    if (layout_.source.has_documents && image.type() == json_type::string)
      return AppendDocument(image.get_string(), target);
    target.AppendStruct(AsObject(image, name));
  }

  void ReadFlattened(Object row) {
    std::string_view stated;
    std::string_view deleted;
    Members(row).ForEach([&](std::string_view name, Value& value) {
      if (name == "__op") stated = StringOrBooleanOf(value);
      if (name == "__deleted") deleted = StringOrBooleanOf(value);
      if (layout_.checks_source() && NamesSource(name, /*is_flattened=*/true))
        changes_.AddSourceNamePart(name, StringOrBooleanOf(value));
    });
    row.reset();
    const std::string_view operation = changes_.FlattenedOperation(stated, deleted);
    ReadStruct(row, changes_.TakesOnlyKey(operation) ? changes_.keys() : changes_.rows());
    changes_.ApplyOperation(operation);
  }

  void ReadStruct(const Object& object, ValueDecoder& target) {
    target.AppendStruct(object);
    changes_.Accept(target);
  }

  ChangeBuilder& changes_;
  const Layout& layout_;
  bool is_schema_current_ = true;
};

// Calls the JsonReader's method `read` on the object in `text`. Returns false if the record's schema is outdated.
template <class Read>
bool ReadWholeObject(std::string_view text, ChangeBuilder& changes, Read read) {
  JsonReader reader(changes);
  if (text == "null") {
    changes.MarkTombstone();
  } else {
    simdjson::ondemand::document document = IterateJson(text);
    std::invoke(read, reader, Object(document.get_object()));
    if (!document.at_end()) throw simdjson::simdjson_error(simdjson::TRAILING_CONTENT);
  }
  return reader.is_schema_current();
}

}  // namespace

simdjson::ondemand::document IterateJson(std::string_view text) {
  thread_local simdjson::ondemand::parser parser;
  return parser.iterate(text.data(), text.size(), text.size() + kRecordPadding);
}

simdjson::ondemand::document IterateInnerJson(std::string_view text) {
  thread_local simdjson::ondemand::parser parser;
  thread_local std::string padded;
  padded.assign(text).append(kRecordPadding, '\0');
  return parser.iterate(padded.data(), text.size(), padded.size());
}

bool ReadJsonValue(std::string_view value, ChangeBuilder& changes) {
  return ReadWholeObject(value, changes, &JsonReader::ReadValue);
}

void ReadJsonDump(std::string_view line, ChangeBuilder& changes) {
  ReadWholeObject(line, changes, &JsonReader::ReadDump);
}

void CheckJsonKey(Value key, ChangeBuilder& changes, const std::function<void(Value&)>& visit_value) {
  if (IsObjectInString(key)) {
    simdjson::ondemand::document document = IterateInnerJson(key.get_string());
    return CheckJsonKey(document.get_value(), changes);
  }
  if (key.type() != json_type::object) return;
  uint64_t names_hash = 0;
  Members(key.get_object()).ForEach([&](std::string_view name, Value& value) {
    names_hash += Hash64(name);
    if (name == "payload" && value.type() == json_type::object) {
      CheckJsonKey(value, changes, visit_value);
    } else if (name == kShardColumn) {
      changes.SetShard(std::string(StringOrBooleanOf(value)));
    } else if (visit_value && (name != "schema" || value.is_scalar())) {
      visit_value(value);
    }
  });
  changes.layout().RequireKnown(names_hash);
}

void ReadJsonKey(std::string_view key, ChangeBuilder& changes) {
  if (key.starts_with('{')) {
    simdjson::ondemand::document document = IterateJson(key);
    return JsonReader(changes).ReadKey(document.get_value());
  }
  changes.AppendBareKey([&](ValueDecoder& column) {
    const bool is_quoted = key.starts_with('"') && Json::accept(key);
    column.AppendUntypedText(is_quoted ? Json::parse(key).get<std::string>() : std::string(key), /*may_infer=*/false);
  });
}

}  // namespace meltrun::ingest
