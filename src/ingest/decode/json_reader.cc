#include "ingest/decode/json_reader.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "ingest/decode/mysql_events.h"

namespace meltrun::ingest {
namespace {

using Object = simdjson::ondemand::object;
using Value = simdjson::ondemand::value;
using simdjson::ondemand::json_type;

static_assert(kRecordPadding >= simdjson::SIMDJSON_PADDING);

Object AsObject(Value& value, std::string_view what) {
  if (value.type() == json_type::object) return value.get_object();
  throw Error(fmt::format("{} is not a JSON object: {}", what, Excerpt(value.raw_json())), "Mend or remove the line.");
}

// A string member as it is, or a boolean one as text. It leaves the object at its start.
std::string_view Peek(Object& object, std::string_view name) {
  std::string_view text;
  if (Value value; SeekMember(object, name, value)) {
    if (value.type() == json_type::string) text = value.get_string();
    if (value.type() == json_type::boolean) text = value.get_bool() ? "true" : "false";
  }
  object.reset();
  return text;
}

class JsonReader {
 public:
  explicit JsonReader(ChangeBuilder& changes) : changes_(changes), layout_(changes.layout()) {}

  void ReadDump(Object record) {
    Value value;
    if (!SeekMember(record, "value", value)) {
      throw Error("the line has no \"value\"", R"(With --with-keys, each line is {"key": ..., "value": ...}.)");
    }
    value.is_null() ? changes_.NoteTombstone() : ReadValue(AsObject(value, "the record's value"));
    if (changes_.wants_message_key()) {
      record.reset();
      if (Value key; SeekMember(record, "key", key)) ReadKey(key);
    }
    record.reset();
    record.raw_json().value();  // Moves to its end.
  }

  // A key that lacks a key column is passed over, so that a delete can fall back on its old row.
  void ReadKey(Value key) {
    if (key.type() == json_type::object) {
      Object object = key.get_object();
      Value payload;
      if (!changes_.keys().type().Child("payload") && SeekMember(object, "payload", payload)) return ReadKey(payload);
      object.reset();
      ReadOldKey(object);
      changes_.InsistOnKey();
    } else if (!key.is_null()) {
      changes_.AppendBareKey([&](ValueDecoder& column) {
        if (key.raw_json_token().starts_with(R"("{\")")) {
          throw Error("the record's key is JSON inside a string",
                      "Unpack it on the way in: jq -c '.key |= fromjson' FILE | meltrun ingest - ...");
        }
        column.Append(key);
      });
    }
  }

  void ReadValue(const Object& value) {
    if (!layout_.dialect.wrapped) return ReadPayload(value);
    bool has_payload = false;
    Members(value).ForEach([&](std::string_view name, Value& member) {
      if (name == "schema") {
        layout_.RequireKnown(Hash64(member.raw_json()));
      } else if (name == "payload") {
        has_payload = true;
        member.is_null() ? changes_.NoteTombstone() : ReadPayload(AsObject(member, "the payload"));
      }
    });
    if (!has_payload) throw Error("the record has no payload");
  }

 private:
  void ReadPayload(Object payload) {
    switch (layout_.dialect.shape) {
      case Shape::kUndecided: throw Error("the kind of record is not known yet");
      case Shape::kEnvelope: return ReadEnvelope(payload);
      case Shape::kFlattened: return ReadFlattened(payload);
      case Shape::kPlain: return ReadRow(payload);
      case Shape::kCanal:
      case Shape::kMaxwell: return ReadMysqlEvent(payload, changes_);
    }
  }

  void ReadEnvelope(Object envelope) {
    // An appended delete keeps its old row, so then the operation, which comes last, has to be known first.
    std::string_view operation = changes_.upserts() ? "" : Peek(envelope, "op");
    const std::string_view image = changes_.AppendsOldRow(operation) ? "before" : "after";
    Members(envelope).ForEach([&](std::string_view name, Value& value) {
      if (name == image && !value.is_null()) {
        if (changes_.has_row())
          throw Error(fmt::format("the event has \"{}\" twice", image), "Mend or remove the line.");
        ReadRow(AsObject(value, image));
      } else if (name == "before" && changes_.upserts() && !value.is_null()) {
        ReadOldKey(AsObject(value, name));
      } else if (name == "op" && value.type() == json_type::string) {
        operation = value.get_string();
      }
    });
    changes_.Apply(operation);
  }

  void ReadFlattened(Object row) {
    const std::string_view stated = Peek(row, "__op");
    const std::string_view operation = FlattenedOperation(stated, Peek(row, "__deleted"));
    changes_.TakesOnlyKey(operation) ? ReadOldKey(row) : ReadRow(row);
    changes_.Apply(operation);
  }

  void ReadRow(const Object& row) {
    changes_.rows().AppendStruct(row);
    changes_.NoteRow();
  }

  void ReadOldKey(const Object& row) {
    changes_.keys().AppendStruct(row);
    changes_.NoteOldKey();
  }

  ChangeBuilder& changes_;
  const Layout& layout_;
};

template <class Read>
void ReadWholeObject(std::string_view text, ChangeBuilder& changes, Read read) {
  if (text == "null") return changes.NoteTombstone();
  simdjson::ondemand::document document = IterateJson(text);
  std::invoke(read, JsonReader(changes), Object(document.get_object()));
  if (!document.at_end()) throw simdjson::simdjson_error(simdjson::TRAILING_CONTENT);
}

}  // namespace

simdjson::ondemand::document IterateJson(std::string_view text) {
  thread_local simdjson::ondemand::parser parser;
  return parser.iterate(text.data(), text.size(), text.size() + kRecordPadding);
}

void ReadJsonValue(std::string_view value, ChangeBuilder& changes) {
  ReadWholeObject(value, changes, &JsonReader::ReadValue);
}

void ReadJsonDump(std::string_view line, ChangeBuilder& changes) {
  ReadWholeObject(line, changes, &JsonReader::ReadDump);
}

void ReadJsonKey(std::string_view key, ChangeBuilder& changes) {
  if (key.starts_with('{')) {
    simdjson::ondemand::document document = IterateJson(key);
    return JsonReader(changes).ReadKey(document.get_value());
  }
  changes.AppendBareKey([&](ValueDecoder& column) {
    const bool is_quoted = key.starts_with('"') && Json::accept(key);
    column.AppendLoose(is_quoted ? Json::parse(key).get<std::string>() : std::string(key), /*may_infer=*/false);
  });
}

}  // namespace meltrun::ingest
