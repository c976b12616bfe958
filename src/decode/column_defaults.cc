#include "decode/column_defaults.h"

#include "decode/change_builder.h"
#include "decode/column_changes.h"
#include "iceberg/arrow_types.h"
#include "iceberg/evolution.h"
#include "iceberg/json_value.h"

namespace meltrun::ingest {
namespace {

// Decodes the default of `column` into a builder of one row and one column. The column's type in `layout` may widen to
// hold it. Returns null if there is no default, or if the column cannot hold it.
std::unique_ptr<arrow::ArrayBuilder> DecodeDefault(Layout& layout, const RecordProbe& probe,
                                                   const std::string& column) {
  const auto append = FindNamed(probe.defaults, column, &Defaults::value_type::first);
  if (append == probe.defaults.end()) return nullptr;
  const iceberg::Type row = iceberg::Type::Struct({*layout.columns.row.Child(column)});
  std::unique_ptr<arrow::ArrayBuilder> builder = MakeBatchBuilder(ToArrow(row));
  table::ChangeBatch changes;
  ValueDecoder decoder(layout, row, *builder, &changes);
  try {
    decoder.BeginStruct();
    append->second(decoder.child(0));
  } catch (const LayoutMismatch& mismatch) {
    if (const auto* traits = std::get_if<LayoutMismatch::NewEncoding>(&mismatch.request))
      layout.columns.traits_by_path[traits->path] = traits->traits;
    if (const auto* type = std::get_if<LayoutMismatch::NewType>(&mismatch.request))
      SetInferredType(layout.columns, *type, SchemaChanges::kEvolve);
    return DecodeDefault(layout, probe, column);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kInternal) throw;
    return nullptr;
  }
  return builder->child(0)->null_count() > 0 ? nullptr : std::move(builder);
}

}  // namespace

void SetInitialDefault(Layout& layout, const RecordProbe& probe, const std::string& column) {
  const std::unique_ptr<arrow::ArrayBuilder> builder = DecodeDefault(layout, probe, column);
  iceberg::Field& field = *layout.columns.row.Child(column);
  if (!builder || field.type.id == iceberg::TypeId::kStruct || field.type.id == iceberg::TypeId::kMap) return;
  // Debezium gives 1970 or the zero UUID for a function like now(), whose value in the older rows is unknown.
  const bool may_be_function = IsTemporal(field.type) || field.type.id == iceberg::TypeId::kUuid;
  if (may_be_function && LastBytesOf(*builder->child(0)).find_first_not_of('\0') == std::string_view::npos) return;
  std::string json;
  AppendAsJson(json, field.type, *Unwrap(builder->child(0)->Finish()), 0);
  field.attributes[iceberg::kInitialDefault] = Json::parse(json);
}

void FindUnprovenKey(Layout& layout, const RecordProbe& probe) {
  const std::vector<std::string>& source_key = layout.source.key;
  layout.unproven_key.clear();
  if (source_key.empty() || !layout.dialect.has_changes()) return;
  for (int index = 0; index < std::ssize(layout.key); ++index) {
    const std::string& name = layout.key[index];
    if (name == kShardColumn || ContainsName(source_key, name)) continue;
    const std::unique_ptr<arrow::ArrayBuilder> builder = DecodeDefault(layout, probe, name);
    layout.unproven_key.push_back({index, std::string(builder ? LastBytesOf(*builder->child(0)) : "")});
  }
}

}  // namespace meltrun::ingest
