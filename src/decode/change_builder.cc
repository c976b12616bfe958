#include "decode/change_builder.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <re2/re2.h>

#include <ranges>

#include "base/hash.h"
#include "decode/source_changes.h"
#include "iceberg/arrow_types.h"

namespace meltrun::ingest {
namespace {

constexpr int32_t kNone = table::ChangeBatch::kNone;

constexpr const char* kFullIdentityHint =
    "Key the table as the source does, or run ALTER TABLE ... REPLICA IDENTITY FULL in PostgreSQL and capture the "
    "changes again.";

template <class Builder>
std::string_view LastNumberOf(const arrow::ArrayBuilder& builder) {
  // Arrow gives a reference only from a builder that is not const.
  const auto& number = const_cast<Builder&>(As<Builder>(builder))[builder.length() - 1];
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

// Whether `bytes` is a value that Debezium makes up for a column it has no value for: zero or empty. In events without
// a schema, that is the text of the zero UUID, of the year 1970 or of a base64 zero.
bool IsFiller(std::string_view bytes) {
  static const RE2 kText(R"(AA==|0{8}(-0{4}){3}-0{12}|1970-01-01T00:00:00(\.0+)?Z)");
  return bytes.find_first_not_of('\0') == std::string_view::npos || RE2::FullMatch(bytes, kText);
}

}  // namespace

std::string_view LastBytesOf(const arrow::ArrayBuilder& builder) {
  const int64_t last = builder.length() - 1;
  switch (builder.type()->id()) {
    case arrow::Type::INT32: return LastNumberOf<arrow::Int32Builder>(builder);
    case arrow::Type::INT64: return LastNumberOf<arrow::Int64Builder>(builder);
    case arrow::Type::DATE32: return LastNumberOf<arrow::Date32Builder>(builder);
    case arrow::Type::TIME64: return LastNumberOf<arrow::Time64Builder>(builder);
    case arrow::Type::TIMESTAMP: return LastNumberOf<arrow::TimestampBuilder>(builder);
    case arrow::Type::STRING:
    case arrow::Type::BINARY: return As<arrow::BinaryBuilder>(builder).GetView(last);
    case arrow::Type::DECIMAL128:
    case arrow::Type::FIXED_SIZE_BINARY: return As<arrow::FixedSizeBinaryBuilder>(builder).GetView(last);
    default: return {};
  }
}

ChangeBuilder::ChangeBuilder(const Layout& layout, const Block& block, size_t expected_rows, NewFields* new_fields)
    : layout_(layout),
      block_(block),
      key_type_(iceberg::FromArrow(*layout.key_schema)),
      row_builder_(MakeBatchBuilder(layout.row_schema)),
      key_builder_(MakeBatchBuilder(layout.key_schema)),
      rows_(layout, layout.columns.row, *row_builder_, &decoded_.changes, new_fields),
      keys_(layout, key_type_, *key_builder_, nullptr) {
  const auto rows = static_cast<int64_t>(expected_rows);
  for (int i = 0; i < row_builder_->num_children(); ++i) {
    arrow::ArrayBuilder& column = *row_builder_->child(i);
    Check(column.Reserve(rows));
    if (layout.columns.row.fields[i].type.id == iceberg::TypeId::kString)
      Check(As<arrow::StringBuilder>(column).ReserveData(8 * rows));
  }
  if (upserts()) decoded_.changes.steps.reserve(expected_rows);
  const auto is_text = [](const iceberg::Field& field) { return field.type.id == iceberg::TypeId::kString; };
  checks_empty_key_ = layout.may_be_postgres && layout.dialect.has_changes() && layout.source.key.empty() &&
                      std::ranges::all_of(key_type_.fields | std::views::take(layout.key.size()), is_text);
}

bool ChangeBuilder::RequireRowSchema(uint64_t hash) {
  if (layout_.known_schemas.contains(hash)) return true;
  if (layout_.outdated_schemas.contains(hash)) {
    if (MayBeOutdated(layout_.source, block_, origins_.facts().time_ms)) return false;
  }
  throw LayoutMismatch(LayoutMismatch::NewSchema{hash, /*is_of_row=*/true});
}

void ChangeBuilder::AddSourceNamePart(std::string_view member, std::string_view text) {
  source_hash_ += XXH3_64bits_withSeed(text.data(), text.size(), member.size() * 256 + member.back());
}

void ChangeBuilder::SetShard(const std::optional<std::string>& shard) {
  if (!has_shard_key_) return;
  rows_.FindMember(kShardColumn)->SetFallback(shard);
  keys_.FindMember(kShardColumn)->SetFallback(shard);
}

void ChangeBuilder::AcceptRow() {
  if (!layout_.selection.is_bound()) throw Error("the columns that the route chooses its rows by are not known yet");
  step_.row = static_cast<int32_t>(row_builder_->length() - 1);
  for (auto& [column, rows] : decoded_.changes.unchanged) {
    for (auto one = rows.rbegin(); one != rows.rend() && one->row == step_.row; ++one) one->offset = record_->offset;
  }
  if (!layout_.selection.samples_by_position()) return;
  decoded_.changes.position_hashes.push_back(Hash64(LittleBytes(record_->offset ^ Hash64(block_.stream))));
}

void ChangeBuilder::AcceptOldKey() {
  if (!layout_.version_inputs.empty() && old_row_ == kNone) {
    old_row_ = static_cast<int32_t>(key_builder_->length() - 1);
    has_doubtful_version_ = MayOldVersionBeFilledIn();
  }
  int64_t nulls = 0;
  for (int i = 0; i < std::ssize(layout_.key); ++i) nulls += key_builder_->child(i)->null_count();
  if (std::exchange(key_nulls_, nulls) != nulls) return;
  has_filled_key_ = !is_tombstone_ && IsOldKeyFilledIn();
  if (!has_filled_key_) step_.old_key = static_cast<int32_t>(key_builder_->length() - 1);
}

// Whether the last old key may hold a made-up value. PostgreSQL logs only the replica identity of an old row, and
// Debezium fills the other NOT NULL columns with their defaults, or else with "" or 0.
bool ChangeBuilder::IsOldKeyFilledIn() const {
  if (checks_empty_key_) {
    return std::ranges::all_of(std::views::iota(0, static_cast<int>(layout_.key.size())),
                               [&](int index) { return LastBytesOf(*key_builder_->child(index)).empty(); });
  }
  return layout_.may_be_postgres && std::ranges::any_of(layout_.unproven_key, [&](const Layout::UnprovenKey& column) {
           const std::string_view bytes = LastBytesOf(*key_builder_->child(column.index));
           return bytes == column.default_bytes || IsFiller(bytes);
         });
}

// The same for the version of the last old key. A version's default is mostly 0 or 1.
bool ChangeBuilder::MayOldVersionBeFilledIn() const {
  if (!layout_.may_be_postgres || !layout_.dialect.has_changes()) return false;
  for (auto i = static_cast<int>(layout_.key.size()); i < key_builder_->num_children(); ++i) {
    if (IsFiller(absl::StripPrefix(LastBytesOf(*key_builder_->child(i)), "\1"))) return true;
  }
  return false;
}

void ChangeBuilder::NoteOldVersion() {
  const int32_t old_row = std::exchange(old_row_, kNone);
  old_versions_.resize(key_builder_->length(), kNone);
  if (step_.old_key == kNone || has_row()) return;
  old_versions_[step_.old_key] = old_row;
  // A null version in any old row shows that old rows are not whole, which saves looking at this one.
  const bool has_had_null = key_builder_->child(key_builder_->num_children() - 1)->null_count() > 0;
  if (!has_doubtful_version_ || (!has_had_null && origins_.facts().has_whole_old_row)) return;
  are_least_versions_.resize(old_versions_.size());
  are_least_versions_[step_.old_key] = true;
}

// Whether the tombstone only follows a delete event. It has neither that event's version nor its source table, and so
// could remove another row.
bool ChangeBuilder::IsTombstoneOfDelete() const {
  const bool is_of_envelopes = layout_.dialect.known_style() == RecordStyle::kEnvelope;
  if (is_of_envelopes && (layout_.has_source_table_key || !block_.has_messages())) return true;
  if (layout_.has_source_table_key && layout_.dialect.has_changes() &&
      layout_.source.name.table != layout_.source.topic) {
    throw Error("this tombstone does not say which source table its row is from",
                "Have Debezium keep its delete events alone, with delete.tombstone.handling.mode=rewrite.",
                ErrorKind::kUnsafe);
  }
  const Record* previous = record_ == block_.records.data() ? nullptr : record_ - 1;
  return is_of_envelopes && previous != nullptr && previous->key == record_->key && !IsAbsent(previous->value);
}

// Makes the commit fail at this record with `reason` if the table has no row with the record's key, unless a later
// change deletes or replaces the row.
void ChangeBuilder::RequireStoredRow(const Error& reason) {
  decoded_.changes.unchanged[layout_.key[0]].push_back({step_.row, /*needs_old_row=*/true, record_->offset, &reason});
}

void ChangeBuilder::AppendBareKey(const std::function<void(ValueDecoder&)>& append) {
  if (!is_tombstone_) return;  // A delete event has its old row, and its bare key may be unrelated to the table's.
  RequireOldKey();
  if (layout_.key.size() > 1) return;
  keys_.BeginStruct();
  append(keys_.BeginMember(keys_.child(0)));
  keys_.EndStruct();
  AcceptOldKey();
}

void ChangeBuilder::ApplyOperation(std::string_view operation) {
  if (has_row() && upserts() && (operation == "u" || operation == "c" || operation == "r")) {
    if (layout_.unproven_key.empty() || operation != "u" || step_.old_key != kNone) return;
    static const Error kUnknownOldKey(
        "this update has a key that the table lacks, and does not say which key its row had before", kFullIdentityHint,
        ErrorKind::kUnsafe);
    return RequireStoredRow(kUnknownOldKey);
  }
  if (operation.size() != 1 || !std::string_view("crudtm").contains(operation[0])) {
    throw Error(operation.empty()
                    ? "the record has no \"op\", so it is not a change event like those before it"
                    : fmt::format("the op is not one of Debezium's operations: \"{}\"", Excerpt(operation)),
                {Remedy::EditInput(), Remedy::SetOption("read the records as plain rows", "--input-format", "json")});
  }
  lacks_document_ = operation == "u" && !has_row() && layout_.source.has_documents;
  if (std::string_view("cru").contains(operation[0]) && !has_row() && !lacks_document_)
    throw Error("the event has no new row in \"after\"", {Remedy::EditInput()});
  if (layout_.columns.row.fields.empty()) {
    // Until there is a table, a truncate or a message changes nothing.
    if (operation == "t" || operation == "m") return;
    throw Error("the event has no columns to make a table from", {Remedy::EditInput()});
  }
  if (!upserts()) return AppendOperation(operation);
  deletes_ = operation == "d" || lacks_document_;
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
    AcceptRow();
  }
  const arrow::ArrayBuilder& own = *row_builder_->child(OperationColumn());
  if (own.null_count() < own.length() || own.type()->id() != arrow::Type::STRING) {
    throw Error(
        fmt::format("the rows have a column {}, which is where appended events keep their operation", kOperationColumn),
        {Remedy::Advice("Rename it on the way in."),
         Remedy::SetOption("store the events as they are", "--input-format", "json")});
  }
  Check(operations_.Append(operation));
}

void ChangeBuilder::Truncate() {
  const auto refuse = [](std::string_view reason) {
    throw Error(fmt::format("this TRUNCATE or DROP TABLE {}", reason),
                "Load a new table from a fresh snapshot of the source.", ErrorKind::kUnsafe);
  };
  if (layout_.is_partial) refuse("is for a table that other streams write columns of");
  if (block_.has_sibling_partitions) refuse("has no order against the changes in the topic's other partitions");
  if (layout_.source.is_merged) refuse("is for only one of the source tables that the table merges");
  if (!layout_.source.name.table.empty() && layout_.source.topic != block_.topic && !layout_.dialect.has_changes())
    refuse("has no order against the changes, which come in another topic");
  // The record is then decoded again, as the first of another batch.
  if (layout_.keeps_old_rows && (decoded_.changes.truncates || !decoded_.changes.steps.empty()))
    throw Error("the changes before a TRUNCATE must be kept");
  decoded_.changes = {.truncates = true,
                      .position_hashes = std::move(decoded_.changes.position_hashes),
                      .truncated_at_us = origins_.time_us().value_or(0)};
}

void ChangeBuilder::EmptySourceTable(const SourceName& name) {
  const SourceHistory& source = layout_.source;
  const bool may_be_merged = source.is_merged && source.topic == block_.topic;
  const auto is_source = [&](std::string_view table) {
    return !source.name.Differs({name.server, name.database, name.schema, std::string(table)});
  };
  const std::vector<std::string_view> tables = absl::StrSplit(name.table, ',');
  if (upserts() && !source.name.table.empty() && (may_be_merged || std::ranges::any_of(tables, is_source))) Truncate();
}

void ChangeBuilder::SkipTombstone() {
  // After an envelope's delete a tombstone adds nothing, but in a flattened stream it may be the only sign of the
  // delete.
  const RecordStyle style = layout_.dialect.known_style();
  if (upserts() && style != RecordStyle::kEnvelope && style != RecordStyle::kUndecided) {
    throw Error(
        "this tombstone has no key, so it matches no row",
        {Remedy::EditInput("Dump the records with their message keys and use --with-keys, or remove the line.")});
  }
  ++decoded_.skipped_tombstones;
}

void ChangeBuilder::RefuseDeleteWithoutKey() const {
  const std::string key = fmt::to_string(fmt::join(layout_.key, ", "));
  if (has_filled_key_) {
    throw Error(fmt::format("the old row of this delete has a filler in place of its {}, so it matches no row", key),
                kFullIdentityHint, ErrorKind::kUnsafe);
  }
  throw Error(
      fmt::format("this delete has no {} in its key or its old row, so it matches no row", key),
      {Remedy::Advice("Check --key."),
       Remedy::EditInput("If the events have no old row, dump them with their message keys and use --with-keys.")},
      layout_.unproven_key.empty() ? ErrorKind::kFailed : ErrorKind::kUnsafe);
}

void ChangeBuilder::EndChange() {
  if (const uint64_t hash = std::exchange(source_hash_, 0); hash != 0 && hash != known_source_hash_) {
    layout_.RequireKnown(hash);
    known_source_hash_ = hash;
  }
  if (is_tombstone_ && !deletes_ && step_.old_key == kNone) SkipTombstone();
  if (deletes_ && step_.old_key == kNone) RefuseDeleteWithoutKey();
  if (lacks_document_ && upserts()) [[unlikely]] {
    // Debezium looks the document up after the update, and finds none if it has been deleted since.
    static const Error kNoDocument("this update has no document, and no later event replaces or deletes it",
                                   "Run Debezium with capture.mode=change_streams_update_full, which is its default.",
                                   ErrorKind::kUnsafe);
    if (!has_row()) throw Error(kNoDocument);
    decoded_.changes.steps.push_back({std::exchange(step_.old_key, kNone)});
    RequireStoredRow(kNoDocument);
  }
  if (!layout_.version_inputs.empty() || layout_.has_source_table_key) [[unlikely]] {
    if (is_tombstone_ && step_.old_key != kNone && IsTombstoneOfDelete()) step_ = {};
    NoteOldVersion();
  }
  if (origins_.has_columns()) origins_.FillTo(row_builder_->length(), key_builder_->length());
  if (upserts() && (step_.old_key != kNone || has_row())) decoded_.changes.steps.push_back(step_);
  step_ = {};
  deletes_ = is_tombstone_ = has_filled_key_ = lacks_document_ = false;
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
  for (auto i = static_cast<int>(layout_.key.size()); upserts() && i < changes.old_keys->num_columns(); ++i)
    changes.old_keys = WithColumn(*changes.old_keys, layout_.key_schema->field(i),
                                  TakeRowsOrNull(*changes.old_keys->column(i), old_versions_));
  if (!are_least_versions_.empty()) {
    are_least_versions_.resize(changes.old_keys->num_rows());
    arrow::BooleanBuilder flags;
    Check(flags.AppendValues(are_least_versions_));
    changes.old_keys = WithColumn(*changes.old_keys, arrow::field(table::kLeastVersionColumn, arrow::boolean()),
                                  Unwrap(flags.Finish()));
  }
  origins_.AddColumnsTo(changes);
  return std::move(decoded_);
}

}  // namespace meltrun::ingest
