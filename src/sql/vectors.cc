#include "sql/vectors.h"

#include <arrow/array/concatenate.h>
#include <arrow/c/bridge.h>

#include "base/flags.h"
#include "iceberg/arrow_types.h"
#include "sql/variants.h"

namespace meltrun::sql {
namespace {

using duckdb::idx_t;
using duckdb::sel_t;

duckdb::buffer_ptr<duckdb::VectorChildBuffer> ReusableDictionary(const arrow::StringArray& values) {
  auto dictionary =
      duckdb::DictionaryVector::CreateReusableDictionary(duckdb::LogicalType::VARCHAR, values.length() + 1);
  auto* strings = duckdb::FlatVector::GetData<duckdb::string_t>(dictionary->data);
  for (int64_t i = 0; i < values.length(); ++i) {
    const std::string_view value = values.GetView(i);
    strings[i] = duckdb::StringVector::AddStringOrBlob(dictionary->data, value.begin(), value.size());
    if (values.IsNull(i)) duckdb::FlatVector::SetNull(dictionary->data, i, true);
  }
  strings[values.length()] = "";
  duckdb::FlatVector::SetNull(dictionary->data, values.length(), true);
  return dictionary;
}

// The dictionary's entry for each of the `kept` rows, or for each row if that is null.
duckdb::SelectionVector Entries(duckdb::Vector& indexes, const sel_t* kept, idx_t count, sel_t null_entry) {
  duckdb::SelectionVector entries(count);
  sel_t* out = entries.data();
  const auto* in = reinterpret_cast<const sel_t*>(indexes.GetData());
  if (kept == nullptr) std::copy_n(in, count, out);
  for (idx_t i = 0; kept != nullptr && i < count; ++i) out[i] = in[kept[i]];
  const duckdb::ValidityMask& validity = duckdb::FlatVector::Validity(indexes);
  for (idx_t i = 0; !validity.AllValid() && i < count; ++i) {
    out[i] = validity.RowIsValidUnsafe(kept != nullptr ? kept[i] : i) ? out[i] : null_entry;
  }
  return entries;
}

// DuckDB misreads a slice of a struct within a struct, and may show the values that a null struct has as members. So
// the result starts at 0, and a null struct's members are null too.
ArrayPtr FitForImport(ArrayPtr array) {
  if (array->num_fields() == 0) return array;
  if (array->offset() != 0) array = Unwrap(arrow::Concatenate({array}));
  const std::shared_ptr<arrow::ArrayData> data = array->data()->Copy();
  const bool has_null_structs = array->type_id() == arrow::Type::STRUCT && array->null_count() > 0;
  for (int i = 0; i < array->num_fields(); ++i) {
    std::shared_ptr<arrow::ArrayData>& child = data->child_data[i];
    if (child->type->id() == arrow::Type::NA) continue;
    child = FitForImport(has_null_structs ? Unwrap(As<arrow::StructArray>(*array).GetFlattenedField(i))
                                          : arrow::MakeArray(child))
                ->data();
  }
  return arrow::MakeArray(data);
}

duckdb::ArrowTableSchema Import(duckdb::ClientContext& context, const arrow::Schema& schema) {
  duckdb::ArrowSchemaWrapper exported;
  Check(arrow::ExportSchema(schema, &exported.arrow_schema));
  duckdb::ArrowTableSchema imported;
  duckdb::ArrowTableFunction::PopulateArrowTableSchema(context, imported, exported.arrow_schema);
  return imported;
}

}  // namespace

duckdb::vector<duckdb::LogicalType> ImportTypes(duckdb::ClientContext& context, const iceberg::Type& row) {
  duckdb::vector<duckdb::LogicalType> types = Import(context, *ToArrow(row)).GetTypes();
  for (size_t i = 0; i < types.size(); ++i) types[i] = WithVariants(types[i], row.fields[i].type);
  return types;
}

VectorFeed::VectorFeed(duckdb::ClientContext& context, duckdb::vector<duckdb::LogicalType> types)
    : context_(context),
      types_(std::move(types)),
      dictionaries_(types_.size()),
      arrow_(duckdb::make_uniq<duckdb::ArrowArrayWrapper>(), context) {
  if (!types_.empty()) chunk_.InitializeEmpty(types_);
}

void VectorFeed::Load(table::FileRows rows) {
  // Few rows are copied together, so that DuckDB gets full vectors.
  if (!rows.live.empty() && rows.live_count < std::ssize(rows.live) / 4) rows = {rows.LiveRows()};
  Export(*rows.batch);
  rows_ = rows.batch->num_rows();
  live_ = std::move(rows.live);
}

// DuckDB's own import would convert a dictionary again for each batch, and not tell its operators that it is the same.
void VectorFeed::Export(const arrow::RecordBatch& batch) {
  arrow::ArrayVector columns = batch.columns();
  arrow::FieldVector fields = batch.schema()->fields();
  for (size_t i = 0; i < columns.size(); ++i) {
    columns[i] = FitForImport(columns[i]);
    const std::shared_ptr<arrow::ArrayData> source = columns[i]->data()->dictionary;
    if (source != dictionaries_[i].source)
      dictionaries_[i] = {source, source ? ReusableDictionary(arrow::StringArray(source)) : nullptr};
    if (!source) continue;
    columns[i] = As<arrow::DictionaryArray>(*columns[i]).indices();
    fields[i] = fields[i]->WithType(columns[i]->type());
  }
  // Which columns are compact differs between row groups.
  if (const SchemaPtr schema = arrow::schema(std::move(fields)); !schema_ || !schema_->Equals(*schema)) {
    schema_ = schema;
    imported_ = Import(context_, *schema_);
    converted_.Destroy();
    if (!types_.empty()) converted_.Initialize(context_, imported_.GetTypes());
  }
  arrow_.Reset();
  arrow_.chunk = duckdb::make_shared_ptr<duckdb::ArrowArrayWrapper>();
  Check(arrow::ExportRecordBatch(*arrow::RecordBatch::Make(schema_, batch.num_rows(), std::move(columns)),
                                 &arrow_.chunk->arrow_array));
}

duckdb::DataChunk& VectorFeed::Next() {
  const idx_t size = std::min<idx_t>(STANDARD_VECTOR_SIZE, rows_ - arrow_.chunk_offset);
  converted_.Reset();
  converted_.SetCardinality(size);
  duckdb::ArrowTableFunction::ArrowToDuckDB(arrow_, imported_.GetColumns(), converted_);

  duckdb::SelectionVector kept;
  idx_t count = size;
  if (!live_.empty()) {
    kept.Initialize(size);
    count = ListFlagged(std::span(live_).subspan(arrow_.chunk_offset, size), reinterpret_cast<int32_t*>(kept.data()));
  }
  arrow_.chunk_offset += size;
  for (size_t i = 0; i < types_.size() && count > 0; ++i) {
    if (const auto& [source, strings] = dictionaries_[i]; source) {
      chunk_.data[i].Dictionary(
          strings, Entries(converted_.data[i], count < size ? kept.data() : nullptr, count, source->length));
    } else if (converted_.data[i].GetType() != types_[i]) {
      duckdb::Vector variants(types_[i]);
      ConvertVariants(converted_.data[i], variants, size);
      if (count < size) variants.Slice(kept, count);
      chunk_.data[i].Reference(variants);
    } else if (count < size) {
      chunk_.data[i].Slice(converted_.data[i], kept, count);
    } else {
      chunk_.data[i].Reference(converted_.data[i]);
    }
  }
  chunk_.SetCardinality(count);
  return chunk_;
}

}  // namespace meltrun::sql
