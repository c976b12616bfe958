#include "ingest/decode/change_builder.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "iceberg/arrow_types.h"

namespace meltrun::ingest {
namespace {

constexpr int32_t kNone = table::ChangeBatch::kNone;

}  // namespace

ChangeBuilder::ChangeBuilder(const Layout& layout, const Block& block, size_t expected_rows, Discoveries* discoveries)
    : layout_(layout),
      block_(block),
      key_type_(iceberg::FromArrow(*layout.key_schema)),
      row_builder_(MakeBatchBuilder(layout.row_schema)),
      key_builder_(MakeBatchBuilder(layout.key_schema)),
      rows_(layout, layout.columns.row, *row_builder_, &decoded_.changes, discoveries),
      keys_(layout, key_type_, *key_builder_, nullptr) {
  const auto rows = static_cast<int64_t>(expected_rows);
  for (int i = 0; i < row_builder_->num_children(); ++i) {
    arrow::ArrayBuilder& column = *row_builder_->child(i);
    Check(column.Reserve(rows));
    if (layout.columns.row.fields[i].type.id == iceberg::TypeId::kString)
      Check(As<arrow::StringBuilder>(column).ReserveData(8 * rows));
  }
  if (upserts()) decoded_.changes.steps.reserve(expected_rows);
}

void ChangeBuilder::NoteRow() {
  if (!layout_.selection.is_bound()) throw Error("the columns that the route chooses its rows by are not known yet");
  step_.row = static_cast<int32_t>(row_builder_->length() - 1);
  for (auto& [column, rows] : decoded_.changes.unchanged) {
    for (auto one = rows.rbegin(); one != rows.rend() && one->row == step_.row; ++one) one->offset = offset_;
  }
  if (!layout_.selection.samples_by_position()) return;
  position_hashes_.push_back(Hash64(LittleBytes(offset_ ^ Hash64(block_.stream))));
}

void ChangeBuilder::NoteOldKey() {
  int64_t nulls = 0;
  for (int i = 0; i < key_builder_->num_children(); ++i) nulls += key_builder_->child(i)->null_count();
  if (std::exchange(key_nulls_, nulls) == nulls) step_.old_key = static_cast<int32_t>(key_builder_->length() - 1);
}

void ChangeBuilder::AppendBareKey(const std::function<void(ValueDecoder&)>& append) {
  if (!is_tombstone_) return;  // A delete has its old row, and such a key may be anything.
  InsistOnKey();
  if (layout_.key.size() > 1) return;
  keys_.BeginStruct();
  append(keys_.TurnOf(keys_.child(0)));
  keys_.EndStruct();
  NoteOldKey();
}

void ChangeBuilder::Apply(std::string_view operation) {
  if (has_row() && upserts() && (operation == "u" || operation == "c")) return;
  if (operation.size() != 1 || !std::string_view("crudtm").contains(operation[0])) {
    throw Error(operation.empty() ? "the record has no \"op\", so it is not a change event like those before it"
                                  : fmt::format("\"{}\" is not one of Debezium's operations", Excerpt(operation)),
                "Mend or remove the line. For rows that are not change events, use --input-format json.");
  }
  if (std::string_view("cru").contains(operation[0]) && !has_row()) {
    throw Error("the event has no new row in \"after\"", "Mend or remove the line.");
  }
  if (layout_.columns.row.fields.empty()) {
    // Until there is a table, a truncate or a message changes nothing.
    if (operation == "t" || operation == "m") return;
    throw Error("the event has no columns to make a table from", "Mend or remove the line.");
  }
  if (!upserts()) return AppendOperation(operation);
  deletes_ = operation == "d";
  if (deletes_) step_.row = kNone;
  if (operation == "t" || operation == "m") step_ = {};
  if (operation == "t") Truncate();
}

int ChangeBuilder::OperationColumn() const {
  const iceberg::Type& row = layout_.columns.row;
  const iceberg::Field* column = row.Child(kOperationColumn);
  if (column == nullptr) throw Error("the table has no column for the operations of events yet");
  return static_cast<int>(column - row.fields.data());
}

void ChangeBuilder::AppendOperation(std::string_view operation) {
  if (!has_row() && operation == "m") return;
  if (!has_row()) {
    rows_.BeginStruct();
    rows_.EndStruct();
    NoteRow();
  }
  const arrow::ArrayBuilder& own = *row_builder_->child(OperationColumn());
  if (own.null_count() < own.length() || own.type()->id() != arrow::Type::STRING) {
    throw Error(
        fmt::format("the rows have a column {}, which is where appended events keep their operation", kOperationColumn),
        "Rename it on the way in, or store the events as they are with --input-format json.");
  }
  Check(operations_.Append(operation));
}

void ChangeBuilder::Truncate() {
  if (block_.has_sibling_partitions || layout_.is_partial) {
    throw Error(layout_.is_partial ? "this TRUNCATE is for a table that other streams write columns of"
                                   : "this TRUNCATE has no order against the changes in the topic's other partitions",
                "Load a new table from a fresh snapshot of the source.", ErrorKind::kUnsafe);
  }
  decoded_.changes = {.truncates = true};
}

void ChangeBuilder::SkipTombstone() {
  // After an envelope's delete a tombstone adds nothing, but for a flattened stream it may be the only word of it.
  const Shape shape = layout_.dialect.known_shape();
  if (upserts() && shape != Shape::kEnvelope && shape != Shape::kUndecided) {
    throw Error("this tombstone has no key, so it matches no row",
                block_.has_messages()
                    ? ""
                    : "Dump the records with their message keys and use --with-keys, or remove the line.");
  }
  ++decoded_.skipped_tombstones;
}

void ChangeBuilder::EndChange() {
  if (is_tombstone_ && !deletes_ && step_.old_key == kNone) SkipTombstone();
  if (deletes_ && step_.old_key == kNone) {
    throw Error(
        fmt::format("this delete has no {} in its key or its old row, so it matches no row",
                    fmt::join(layout_.key, ", ")),
        block_.has_messages()
            ? "Check --key."
            : "Check --key. If the events have no old row, dump them with their message keys and use --with-keys.");
  }
  if (upserts() && (step_.old_key != kNone || has_row())) decoded_.changes.steps.push_back(step_);
  step_ = {};
  deletes_ = is_tombstone_ = false;
}

Decoded ChangeBuilder::Finish(size_t records) {
  decoded_.records = records;
  table::ChangeBatch& changes = decoded_.changes;
  changes.stream = block_.stream;
  changes.rows = FinishBatch(layout_.row_schema, *row_builder_);
  if (upserts()) changes.old_keys = FinishBatch(layout_.key_schema, *key_builder_);
  if (operations_.length() > 0) {
    arrow::ArrayVector columns = changes.rows->columns();
    columns.at(OperationColumn()) = Unwrap(operations_.Finish());
    changes.rows = arrow::RecordBatch::Make(layout_.row_schema, changes.rows->num_rows(), std::move(columns));
  }
  decoded_.filtered_rows = changes.rows->num_rows();
  layout_.selection.Apply(changes, position_hashes_);
  decoded_.filtered_rows -= changes.rows->num_rows();
  return std::move(decoded_);
}

}  // namespace meltrun::ingest
