#include "ingest/decode/decoder.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "iceberg/arrow_types.h"
#include "ingest/decode/members.h"
#include "ingest/decode/value_decoder.h"
#include "ingest/source/source.h"

namespace meltrun::ingest {
namespace {

using Object = simdjson::ondemand::object;
using Value = simdjson::ondemand::value;
using simdjson::ondemand::json_type;
using table::ChangeBatch;

static_assert(kRecordPadding >= simdjson::SIMDJSON_PADDING);

constexpr int32_t kNone = ChangeBatch::kNone;

Object AsObject(Value& value, std::string_view what) {
  if (value.type() == json_type::object) return value.get_object();
  throw Error(fmt::format("{} is not a JSON object: {}", what, Excerpt(value.raw_json())), "Mend or remove the line.");
}

// A string member as it is, or a boolean one as text. It leaves the object at its start.
std::string_view Peek(Object& object, std::string_view name) {
  std::string_view text;
  if (Value value; object[name].get(value) == simdjson::SUCCESS) {
    if (value.type() == json_type::string) text = value.get_string();
    if (value.type() == json_type::boolean) text = value.get_bool() ? "true" : "false";
  }
  object.reset();
  return text;
}

class BatchDecoder {
 public:
  explicit BatchDecoder(const Layout& layout)
      : layout_(layout),
        key_type_(iceberg::FromArrow(*layout.key_schema)),
        row_builder_(MakeBatchBuilder(layout.row_schema)),
        key_builder_(MakeBatchBuilder(layout.key_schema)),
        rows_(layout, layout.columns.row, *row_builder_, /*key_only=*/false),
        keys_(layout, key_type_, *key_builder_, /*key_only=*/true) {}

  void Append(std::string_view record) {
    thread_local simdjson::ondemand::parser parser;
    step_ = {};
    deletes_ = false;
    if (record == "null") return SkipTombstone();
    simdjson::ondemand::document document =
        parser.iterate(record.data(), record.size(), record.size() + kRecordPadding);
    Object object = document.get_object();
    layout_.with_keys ? ReadKeyedRecord(object) : ReadValue(object);
    if (!document.at_end()) throw simdjson::simdjson_error(simdjson::TRAILING_CONTENT);

    if (deletes_ && step_.old_key == kNone) {
      throw Error(fmt::format("this delete has no {} in its key or its old row, so it matches no row",
                              fmt::join(layout_.key, ", ")),
                  "Check --key. If the events have no old row, dump them with their message keys and use --with-keys.");
    }
    if (upserts() && (step_.old_key != kNone || step_.row != kNone)) decoded_.changes.steps.push_back(step_);
  }

  Decoded Finish(size_t records) {
    decoded_.records = records;
    ChangeBatch& changes = decoded_.changes;
    changes.rows = FinishBatch(layout_.row_schema, *row_builder_);
    if (upserts()) changes.old_keys = FinishBatch(layout_.key_schema, *key_builder_);
    if (operations_.length() > 0) {
      arrow::ArrayVector columns = changes.rows->columns();
      columns.at(OperationColumn()) = Unwrap(operations_.Finish());
      changes.rows = arrow::RecordBatch::Make(layout_.row_schema, changes.rows->num_rows(), std::move(columns));
    }
    return std::move(decoded_);
  }

 private:
  bool upserts() const { return !layout_.key.empty(); }

  int OperationColumn() const {
    const iceberg::Type& row = layout_.columns.row;
    return static_cast<int>(row.Child(kOperationColumn) - row.fields.data());
  }

  void SkipTombstone() {
    // After an envelope's delete a tombstone adds nothing, but for a flattened stream it may be the only word of it.
    const Shape shape = layout_.known_shape();
    if (upserts() && shape != Shape::kEnvelope && shape != Shape::kUndecided) {
      throw Error("this tombstone has no key, so it matches no row",
                  "Dump the records with their message keys and use --with-keys, or remove the line.");
    }
    ++decoded_.skipped_tombstones;
  }

  void ReadKeyedRecord(Object record) {
    Value value;
    if (record["value"].get(value) != simdjson::SUCCESS) {
      throw Error("the line has no \"value\"", R"(With --with-keys, each line is {"key": ..., "value": ...}.)");
    }
    tombstone_ = value.is_null();
    if (!tombstone_) ReadValue(AsObject(value, "the record's value"));
    if ((tombstone_ || deletes_) && upserts()) {
      record.reset();
      if (Value key; record["key"].get(key) == simdjson::SUCCESS) ReadMessageKey(key);
    }
    if (tombstone_ && step_.old_key == kNone) SkipTombstone();
    record.reset();
    record.raw_json().value();  // Moves to its end.
  }

  // A key that lacks a key column is passed over, so that a delete can fall back on its old row.
  void ReadMessageKey(Value key) {
    if (key.type() == json_type::object) {
      Object object = key.get_object();
      Value payload;
      if (key_type_.Child("payload") == nullptr && object["payload"].get(payload) == simdjson::SUCCESS)
        return ReadMessageKey(payload);
      object.reset();
      ReadOldKey(object);
      deletes_ = true;
    } else if (!key.is_null() && tombstone_) {
      deletes_ = true;
      if (key.raw_json_token().starts_with(R"("{\")")) {
        throw Error("the record's key is JSON inside a string",
                    "Unpack it on the way in: jq -c '.key |= fromjson' FILE | meltrun ingest - ...");
      }
      if (layout_.key.size() > 1) return;
      keys_.AppendSoleMember(key);
      step_.old_key = static_cast<int32_t>(key_builder_->length() - 1);
    }
  }

  void ReadValue(const Object& value) {
    if (!layout_.wrapped) return ReadPayload(value);
    bool has_payload = false;
    Members(value).ForEach([&](std::string_view name, Value& member) {
      if (name == "schema") {
        const uint64_t hash = Hash64(member.raw_json());
        if (!layout_.known_schemas.contains(hash)) throw Misfit(Misfit::NewSchema{hash});
      } else if (name == "payload") {
        has_payload = true;
        tombstone_ = member.is_null();
        if (!tombstone_) ReadPayload(AsObject(member, "the payload"));
        if (tombstone_ && !layout_.with_keys) SkipTombstone();
      }
    });
    if (!has_payload) throw Error("the record has no payload");
  }

  void ReadPayload(Object payload) {
    switch (layout_.shape) {
      case Shape::kUndecided: throw Error("the kind of record is not known yet");
      case Shape::kEnvelope: return ReadEnvelope(payload);
      case Shape::kFlattened: return ReadFlattened(payload);
      case Shape::kPlain: return ReadRow(payload);
    }
  }

  void ReadEnvelope(Object envelope) {
    // An appended delete keeps its old row, so then the operation, which comes last, has to be known first.
    std::string_view operation = upserts() ? "" : Peek(envelope, "op");
    const std::string_view image = operation == "d" ? "before" : "after";
    Members(envelope).ForEach([&](std::string_view name, Value& value) {
      if (name == image && !value.is_null()) {
        if (step_.row != kNone)
          throw Error(fmt::format("the event has \"{}\" twice", image), "Mend or remove the line.");
        ReadRow(AsObject(value, image));
      } else if (name == "before" && upserts() && !value.is_null()) {
        ReadOldKey(AsObject(value, name));
      } else if (name == "op" && value.type() == json_type::string) {
        operation = value.get_string();
      }
    });
    Apply(operation);
  }

  void ReadFlattened(Object row) {
    std::string_view operation = Peek(row, "__op");
    if (Peek(row, "__deleted") == "true") operation = "d";
    operation == "d" && upserts() ? ReadOldKey(row) : ReadRow(row);
    Apply(operation.empty() ? "u" : operation);
  }

  void Apply(std::string_view operation) {
    if (operation.size() != 1 || !std::string_view("crudtm").contains(operation[0])) {
      throw Error(operation.empty() ? "the record has no \"op\", so it is not a change event like those before it"
                                    : fmt::format("\"{}\" is not one of Debezium's operations", Excerpt(operation)),
                  "Mend or remove the line. For rows that are not change events, use --input-format json.");
    }
    if (std::string_view("cru").contains(operation[0]) && step_.row == kNone) {
      throw Error("the event has no new row in \"after\"", "Mend or remove the line.");
    }
    if (layout_.columns.row.fields.empty()) {
      // Until there is a table, a truncate or a message changes nothing.
      if (operation == "t" || operation == "m") return;
      throw Error("the event has no columns to make a table from", "Mend or remove the line.");
    }
    if (!upserts()) {
      if (step_.row == kNone && operation == "m") return;
      if (step_.row == kNone) rows_.AppendEmptyStruct();
      const arrow::ArrayBuilder& own = *row_builder_->child(OperationColumn());
      if (own.null_count() < own.length() || own.type()->id() != arrow::Type::STRING) {
        throw Error(fmt::format("the rows have a column {}, which is where appended events keep their operation",
                                kOperationColumn),
                    "Rename it on the way in, or store the events as they are with --input-format json.");
      }
      return Check(operations_.Append(operation));
    }
    deletes_ = operation == "d";
    if (deletes_) step_.row = kNone;
    if (operation == "t" || operation == "m") step_ = {};
    if (operation == "t") decoded_.changes = {.truncates = true};
  }

  void ReadRow(const Object& row) {
    step_.row = static_cast<int32_t>(row_builder_->length());
    rows_.AppendStruct(row);
  }

  void ReadOldKey(const Object& row) {
    if (keys_.AppendStruct(row) == layout_.key.size()) step_.old_key = static_cast<int32_t>(key_builder_->length() - 1);
  }

  const Layout& layout_;
  iceberg::Type key_type_;
  std::unique_ptr<arrow::ArrayBuilder> row_builder_;
  std::unique_ptr<arrow::ArrayBuilder> key_builder_;
  ValueDecoder rows_;
  ValueDecoder keys_;
  arrow::StringBuilder operations_;
  Decoded decoded_;

  // Of the record being read.
  ChangeBatch::Step step_;
  bool deletes_ = false;
  bool tombstone_ = false;
};

}  // namespace

Decoded DecodeWhatFits(const Layout& layout, std::span<const std::string_view> records) {
  BatchDecoder decoder(layout);
  for (size_t i = 0; i < records.size(); ++i) {
    try {
      decoder.Append(records[i]);
    } catch (const std::exception&) {
      // Arrow's builders cannot take back half a row. Starting over keeps that care off the usual path.
      return DecodeWhatFits(layout, records.first(i));
    }
  }
  return decoder.Finish(records.size());
}

void Examine(const Layout& layout, std::string_view record) {
  try {
    BatchDecoder(layout).Append(record);
  } catch (const simdjson::simdjson_error& error) {
    throw Error(fmt::format("the line is not valid JSON ({})", error.what()), "Mend or remove the line.");
  }
}

}  // namespace meltrun::ingest
