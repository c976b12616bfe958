#include "table/read/file_reader.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/flags.h"
#include "iceberg/arrow_types.h"
#include "iceberg/evolution.h"
#include "iceberg/pruning.h"
#include "table/cache_tags.h"

namespace meltrun::table {
namespace {

using namespace iceberg;

Type StoredType(const arrow::Schema& schema, const TableMetadata& table, const DataFile& file) {
  Type type = FromArrow(schema);
  if (std::ranges::any_of(type.fields, [](const Field& field) { return field.id != kNoFieldId; })) return type;
  const std::string mapping = table.Property("schema.name-mapping.default");
  if (mapping.empty()) {
    throw Error(fmt::format("{} has no field ids, and the table has no name mapping", file.path),
                "Set the table property schema.name-mapping.default.");
  }
  At("schema.name-mapping.default", [&] { ApplyNameMapping(Json::parse(mapping), type); });
  return type;
}

// `stored`, with each null replaced by first + step * its row.
ArrayPtr Inherit(const arrow::Array& stored, int64_t first, int64_t step) {
  const auto& values = As<arrow::Int64Array>(stored);
  const int64_t stored_rows = values.null_count() < values.length() ? values.length() : 0;
  std::vector<int64_t> filled(values.length());
  for (int64_t row = 0; row < std::ssize(filled); ++row) filled[row] = first + step * row;
  for (int64_t row = 0; row < stored_rows; ++row) {
    if (values.IsValid(row)) filled[row] = values.Value(row);
  }
  return std::make_shared<arrow::Int64Array>(values.length(), arrow::Buffer::FromVector(std::move(filled)));
}

bool Seeks(const Predicate& predicate, int field_id) {
  return (predicate.op == Predicate::Op::kIn && predicate.field_id == field_id) ||
         std::ranges::any_of(predicate.operands, [&](const Predicate& operand) { return Seeks(operand, field_id); });
}

}  // namespace

BatchPtr FileRows::LiveRows() const { return live.empty() ? batch : TakeRows(batch, FlaggedRows(live)); }

Filter Filter::On(const Type& row, Predicate predicate) {
  Type columns = Select(row, predicate.FieldIds());
  return {std::move(predicate), std::move(columns)};
}

class FileReader::Stream {
 public:
  Stream(const FileReader& file, Request request) : file_(file), request_(std::move(request)) {
    StoredFile::Request stored{.starts = request_.starts,
                               .pruning = file.PruningFor(request_.filter),
                               .compact = request_.compact,
                               .rows = request_.rows};
    for (int i = 0; i < std::ssize(file.stored_.fields); ++i) {
      const auto has_it = [&](const Type& columns) { return columns.Child(file.stored_.fields[i].id) != nullptr; };
      if (has_it(request_.columns) || has_it(request_.filter.columns) ||
          std::ranges::any_of(request_.delete_filters, has_it, &DeleteFilter::columns)) {
        stored.columns.push_back(i);
      }
    }
    views_.push_back(ViewOf(request_.columns, stored.columns, request_.compact));
    views_.push_back(ViewOf(request_.filter.columns, stored.columns, /*compact=*/true));
    for (const DeleteFilter& deletes : request_.delete_filters)
      views_.push_back(ViewOf(deletes.columns, stored.columns, /*compact=*/false));
    arrays_.resize(stored.columns.size());
    dictionaries_.resize(stored.columns.size());
    cursor_ = file.contents_->Read(std::move(stored));
  }

  std::optional<FileRows> Next() {
    while (const std::optional<RowRange> rows = cursor_->Next()) {
      rows_ = *rows;
      std::ranges::fill(arrays_, nullptr);
      if (request_.counts) request_.counts->read += rows_.size();
      const int64_t left = ApplyFilters();
      if (left == 0) continue;
      BatchPtr batch = file_.WithLineage(Decode(views_[0]), request_.columns, rows_.begin);
      return FileRows{std::move(batch), rows_.begin, std::exchange(live_, {}), left};
    }
    return std::nullopt;
  }

 private:
  // Some of the cursor's columns, in the shape that one party asks for.
  struct View {
    std::vector<size_t> slots;
    SchemaPtr schema;
    Projection projection;
  };

  View ViewOf(const Type& wanted, const std::vector<int>& opened, bool compact) const {
    std::vector<size_t> slots;
    arrow::FieldVector fields;
    Type stored = Type::Struct({});
    for (size_t slot = 0; slot < opened.size(); ++slot) {
      const Field& field = file_.stored_.fields[opened[slot]];
      if (wanted.Child(field.id) == nullptr) continue;
      slots.push_back(slot);
      fields.push_back(file_.contents_->schema()->field(opened[slot]));
      stored.fields.push_back(field);
    }
    Projection projection(std::move(stored), wanted, Projection::Match::kById, file_.IdentityValues());
    if (compact) projection.KeepCompact();
    return {std::move(slots), arrow::schema(std::move(fields)), std::move(projection)};
  }

  void Decode(size_t slot, const std::string& name) {
    arrays_[slot] = cursor_->Read(slot, rows_, live_);
    const arrow::ArrayData& data = *arrays_[slot]->data();
    if (data.dictionary && std::exchange(dictionaries_[slot], data.dictionary) == data.dictionary) return;
    if (!HoldsValidText(data.dictionary ? *data.dictionary : data))
      throw Error(fmt::format("column {} holds text that is not UTF-8", name));
  }

  BatchPtr Decode(const View& view) {
    arrow::ArrayVector columns;
    for (const size_t slot : view.slots) {
      if (!arrays_[slot]) Decode(slot, view.schema->field(static_cast<int>(columns.size()))->name());
      columns.push_back(arrays_[slot]);
    }
    // A projection goes by the arrays' own types, which may be more compact than the schema's.
    return view.projection(*arrow::RecordBatch::Make(view.schema, rows_.size(), std::move(columns)));
  }

  // Returns the number of rows left.
  int64_t ApplyFilters() {
    const Filter& filter = request_.filter;
    const bool filters = filter.predicate.op != Predicate::Op::kTrue;
    if (!filters && request_.delete_filters.empty()) return rows_.size();
    live_.assign(rows_.size(), 1);
    int64_t left = rows_.size();
    if (filters) {
      filter.predicate.Evaluate(filter.columns, *Decode(views_[1]), live_);
      left = Narrow();
    }
    const int64_t matched = left;
    for (size_t i = 0; i < request_.delete_filters.size() && left > 0; ++i) {
      const BatchPtr batch = Decode(views_[2 + i]);
      request_.delete_filters[i].apply(*batch, rows_.begin, live_);
      left = Narrow();
    }
    if (request_.counts) request_.counts->deleted += matched - left;
    if (left == rows_.size()) live_.clear();
    return left;
  }

  // Counts the live rows, and drops the dead ones at both ends if they are many.
  int64_t Narrow() {
    const int64_t left = CountFlagged(live_);
    if (left == 0 || left > rows_.size() / 2) return left;
    live_.erase(std::ranges::find_last(live_, 1).begin() + 1, live_.end());
    const int64_t skipped = std::ranges::find(live_, 1) - live_.begin();
    live_.erase(live_.begin(), live_.begin() + skipped);
    rows_ = {rows_.begin + skipped, rows_.begin + skipped + std::ssize(live_)};
    for (ArrayPtr& array : arrays_) {
      if (array) array = array->Slice(skipped, rows_.size());
    }
    return left;
  }

  const FileReader& file_;
  Request request_;
  std::vector<View> views_;  // For the result, the filter, and each delete filter.
  std::unique_ptr<RowCursor> cursor_;
  arrow::ArrayDataVector dictionaries_;  // The last of each column, which has been checked.

  // Of the present batch.
  RowRange rows_;
  std::vector<uint8_t> live_;
  arrow::ArrayVector arrays_;  // Null until decoded.
};

FileReader::FileReader(const Table& table, FilePtr file, std::shared_ptr<const StoredFile> contents, bool fills_cache)
    : table_(table.metadata()),
      file_(std::move(file)),
      contents_(contents
                    ? std::move(contents)
                    : StoredFile::Open(table.environment().store, *file_, CacheTagOf(table_, *file_, fills_cache))),
      stored_(StoredType(*contents_->schema(), table_, *file_)) {}

FileStream FileReader::Read(Request request) const {
  const auto stream = At(file_->path, [&] { return std::make_shared<Stream>(*this, std::move(request)); });
  return [this, stream] { return At(file_->path, [&] { return stream->Next(); }); };
}

parquet::Pruning FileReader::PruningFor(const Filter& filter) const {
  parquet::Pruning pruning;
  std::vector<Field> fields;
  for (const FieldPath& wanted : AllPaths(filter.columns)) {
    const auto stored = FindPath(stored_, wanted.field->id);
    const auto leaf = stored ? contents_->LeafAt(stored->indexes) : std::nullopt;
    if (!stored || !leaf || wanted.field->type.id == TypeId::kOpaque) continue;
    // Statistics in another unit or signedness than Iceberg's would be misread.
    const FieldPtr physical = Unwrap(arrow::FieldPath(stored->indexes).Get(*contents_->schema()));
    const Field& counterpart = CanPromote(stored->field->type, wanted.field->type) ? *stored->field : *wanted.field;
    if (!physical->type()->Equals(ToArrow(counterpart)->type())) continue;
    pruning.leaves.push_back(*leaf);
    fields.push_back(*wanted.field);
    // Equal floats may differ in their bits, and a date that has become a timestamp was hashed as a date.
    const Type& type = wanted.field->type;
    if (Seeks(filter.predicate, wanted.field->id) && !type.is_floating() && type.id != TypeId::kBoolean &&
        type.is_timestamp() == counterpart.type.is_timestamp()) {
      pruning.sought.push_back(*leaf);
    }
  }
  pruning.may_match = [predicate = filter.predicate, fields](const std::vector<parquet::Statistics>& statistics) {
    return MayMatch(predicate, [&](int id) {
      const auto field = std::ranges::find(fields, id, &Field::id);
      if (field == fields.end()) return Range();
      const parquet::Statistics& own = statistics[field - fields.begin()];
      Range range = Range::Of(
          field->type, ColumnMetrics{.values = own.values, .nulls = own.nulls, .lower = own.min, .upper = own.max});
      if (own.may_hold)
        range.may_hold = [&own, field](const Literal& value) { return own.may_hold(ToBytes(field->type, value)); };
      return range;
    });
  };
  return pruning;
}

std::map<int, Literal> FileReader::IdentityValues() const {
  std::map<int, Literal> values;
  if (file_->partition.values.empty()) return values;  // Rows in memory are of no one partition.
  for (size_t i = 0; const PartitionField& field : table_.SpecById(file_->partition.spec_id).fields) {
    if (field.transform.kind == Transform::Kind::kIdentity) values[field.source_id] = file_->partition.values[i];
    ++i;
  }
  return values;
}

BatchPtr FileReader::WithLineage(BatchPtr batch, const Type& columns, int64_t first_position) const {
  if (!file_->first_row_id) return batch;
  for (int i = 0; i < batch->num_columns(); ++i) {
    const int id = columns.fields[i].id;
    if ((id != kRowIdFieldId && id != kLastUpdatedFieldId) || batch->column(i)->null_count() == 0) continue;
    const ArrayPtr filled = id == kRowIdFieldId ? Inherit(*batch->column(i), *file_->first_row_id + first_position, 1)
                                                : Inherit(*batch->column(i), file_->sequence_number, 0);
    batch = Unwrap(batch->SetColumn(i, batch->schema()->field(i), filled));
  }
  return batch;
}

}  // namespace meltrun::table
