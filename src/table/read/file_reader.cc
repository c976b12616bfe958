#include "table/read/file_reader.h"

#include <fmt/format.h>

#include "base/error.h"
#include "iceberg/arrow_types.h"
#include "iceberg/evolution.h"
#include "iceberg/projection.h"
#include "iceberg/pruning.h"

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
  arrow::Int64Builder builder;
  Check(builder.Reserve(values.length()));
  for (int64_t row = 0; row < values.length(); ++row) {
    builder.UnsafeAppend(values.IsNull(row) ? first + step * row : values.Value(row));
  }
  return Unwrap(builder.Finish());
}

}  // namespace

FileReader::FileReader(const Table& table, FilePtr file)
    : table_(table.metadata()),
      file_(std::move(file)),
      contents_(StoredFile::Open(table.environment().store, *file_)),
      stored_(StoredType(*contents_->schema(), table_, *file_)) {}

FileStream FileReader::Read(const Request& request, ByteRange range) const {
  Type fetched = Type::Struct({});
  std::vector<int> columns;
  std::vector<int> dictionaries;
  for (int i = 0; i < std::ssize(stored_.fields); ++i) {
    const Field& field = stored_.fields[i];
    if (field.id == kNoFieldId || request.columns.Child(field.id) == nullptr) continue;
    fetched.fields.push_back(field);
    columns.push_back(i);
    if (std::ranges::contains(request.dictionary_ids, field.id)) dictionaries.push_back(i);
  }
  Projection projection(std::move(fetched), request.columns, Projection::Match::kById, IdentityValues());
  projection.KeepDictionaries(request.dictionary_ids);

  return [this, request, range, columns, dictionaries, projection, next_group = size_t{0}, position = int64_t{0},
          batches = parquet::BatchStream()]() mutable {
    return At(file_->path, [&]() -> std::optional<FileRows> {
      const auto& groups = contents_->row_groups();
      BatchPtr batch = batches ? batches() : nullptr;
      for (; !batch && next_group < groups.size(); ++next_group) {
        const parquet::RowGroup& group = groups[next_group];
        if (group.offset < range.begin || group.offset >= range.end || !MayMatch(next_group, request.filter)) continue;
        batches = contents_->Read(next_group, columns, dictionaries);
        position = group.first_row;
        batch = batches();
      }
      if (!batch) return std::nullopt;
      const int64_t first = std::exchange(position, position + batch->num_rows());
      return FileRows{WithLineage(projection(*batch), request.columns, first), first};
    });
  };
}

bool FileReader::MayMatch(size_t row_group, const Predicate& filter) const {
  return iceberg::MayMatch(filter, [&](int id) {
    const auto stored = FindPath(stored_, id);
    const Schema* schema = table_.SchemaWithField(id);
    const auto chunk = contents_->Statistics(row_group, id);
    if (!stored || schema == nullptr || !chunk) return Range();
    // Statistics in another unit or signedness than Iceberg's would be misread.
    const Type& type = PathOf(schema->row, id).field->type;
    const FieldPtr physical = Unwrap(arrow::FieldPath(stored->indexes).Get(*contents_->schema()));
    if (!physical->type()->Equals(ToArrow(Field{.type = type})->type()) &&
        !(CanPromote(stored->field->type, type) && physical->type()->Equals(ToArrow(*stored->field)->type()))) {
      return Range();
    }
    return Range::Of(
        type, ColumnMetrics{.values = chunk->values, .nulls = chunk->nulls, .lower = chunk->min, .upper = chunk->max});
  });
}

std::map<int, Literal> FileReader::IdentityValues() const {
  std::map<int, Literal> values;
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
