#include "iceberg/projection.h"

#include <arrow/compute/cast.h>
#include <arrow/extension_type.h>
#include <fmt/format.h>

#include "base/error.h"
#include "iceberg/arrow_types.h"
#include "iceberg/json_value.h"
#include "iceberg/variant_columns.h"

namespace meltrun::iceberg {
namespace {

bool IsCompact(const arrow::DataType& type) {
  static const DataTypePtr kIndexedStrings = arrow::dictionary(arrow::int32(), arrow::utf8());
  return type.id() == arrow::Type::DECIMAL32 || type.id() == arrow::Type::DECIMAL64 ||
         (type.id() == arrow::Type::DICTIONARY && type.Equals(kIndexedStrings));
}

// The same nulls and offsets as `parent`, over other children.
ArrayPtr WithChildren(const arrow::Array& parent, const DataTypePtr& type, const arrow::ArrayVector& children) {
  const auto data = parent.data()->Copy();
  data->type = type;
  data->child_data.clear();
  for (const ArrayPtr& child : children) data->child_data.push_back(child->data());
  return arrow::MakeArray(data);
}

// Not sliced to the parent's offset, which still applies to them afterwards.
arrow::ArrayVector ChildrenOf(const arrow::Array& parent) {
  return {std::from_range, parent.data()->child_data | std::views::transform(arrow::MakeArray)};
}

ArrayPtr ToVariants(const ArrayPtr& array, const Field& from) {
  // Only the field can say that bytes are a UUID.
  const FieldPtr field = from.type.id == TypeId::kUuid ? ToArrow(from) : arrow::field(from.name, array->type());
  const VariantReader read = ReadAsVariants(*field, array);
  arrow::BinaryBuilder variants;
  for (int64_t row = 0; row < array->length(); ++row)
    Check(array->IsNull(row) ? variants.AppendNull() : variants.Append(read(row)));
  return Unwrap(variants.Finish());
}

}  // namespace

Projection::Projection(Type from, Type to, Match match, std::map<int, Literal> constants)
    : from_(std::move(from)),
      to_(std::move(to)),
      match_(match),
      constants_(std::move(constants)),
      schema_(ToArrow(to_)) {}

BatchPtr Projection::operator()(const arrow::RecordBatch& batch) const {
  arrow::ArrayVector columns =
      Members(batch.columns(), batch.num_rows(), from_, to_, schema_->fields(), keeps_compact_);
  SchemaPtr schema = schema_;
  for (int i = 0; i < schema->num_fields(); ++i) {
    if (!IsCompact(*columns[i]->type())) continue;
    schema = Unwrap(schema->SetField(i, schema->field(i)->WithType(columns[i]->type())));
  }
  return arrow::RecordBatch::Make(schema, batch.num_rows(), std::move(columns));
}

arrow::ArrayVector Projection::Members(const arrow::ArrayVector& columns, int64_t rows, const Type& from,
                                       const Type& to, const arrow::FieldVector& fields, bool keeps_compact) const {
  arrow::ArrayVector members;
  for (size_t i = 0; i < to.fields.size(); ++i) {
    const Field& wanted = to.fields[i];
    const Field* source = match_ == Match::kById ? from.Child(wanted.id) : from.Child(wanted.name);
    if (source == nullptr) {
      members.push_back(Filler(wanted, fields[i]->type(), rows));
      continue;
    }
    const ArrayPtr& column = columns[source - from.fields.data()];
    const bool passes = keeps_compact && IsCompact(*column->type()) && source->type == wanted.type;
    members.push_back(passes ? column : Convert(column, *source, wanted, fields[i]->type()));
  }
  return members;
}

ArrayPtr Projection::Convert(const ArrayPtr& array, const Field& from, const Field& to, const DataTypePtr& type) const {
  if (to.type.id == TypeId::kVariant && (from.type.id != TypeId::kVariant || !array->type()->Equals(*type)))
    return At("column " + to.name, [&] { return ToVariants(array, from); });
  if (from.type.id == TypeId::kVariant && to.type.id != TypeId::kVariant && array->null_count() < array->length())
    throw Error(fmt::format("column {} holds variants, which cannot be read as {}", to.name, ToString(to.type)),
                "Cast them.");
  if (!to.type.is_nested() && array->type()->Equals(*type)) return array;
  if (array->type_id() == arrow::Type::EXTENSION) {
    return Convert(As<arrow::ExtensionArray>(*array).storage(), from, to, type);
  }
  if (array->null_count() == array->length()) return Unwrap(arrow::MakeArrayOfNull(type, array->length()));
  const auto fail = [&](std::string_view reason) {
    return Error(fmt::format("column {} holds {} values that cannot be read as {}{}", to.name, ToString(from.type),
                             ToString(to.type), reason),
                 from.type.id == TypeId::kLong
                     ? fmt::format("To keep every digit, use --schema \"{} decimal(38,9)\".", to.name)
                     : "");
  };
  // Arrow would parse text, and so make 7 of "007".
  if (from.type.id == TypeId::kString && to.type.id != TypeId::kString && to.type.id != TypeId::kBinary) throw fail("");
  if (!from.type.is_nested() && !to.type.is_nested()) {
    // Arrow would let a larger scale overflow 128 bits unnoticed.
    const bool is_rescaled =
        to.type.id == TypeId::kDecimal && to.type.scale > from.type.scale && !from.type.is_floating();
    auto converted = arrow::compute::Cast(*array, is_rescaled ? arrow::decimal256(76, to.type.scale) : type);
    if (is_rescaled && converted.ok()) converted = arrow::compute::Cast(**converted, type);
    if (!converted.ok()) throw fail(" without loss");
    return converted.MoveValueUnsafe();
  }
  if (from.type.id != to.type.id) throw fail("");

  const auto child = [&](const ArrayPtr& values, int i, const arrow::DataType& parent) {
    return Convert(values, from.type.fields[i], to.type.fields[i], parent.field(i)->type());
  };
  if (to.type.id == TypeId::kStruct) {
    const int64_t rows = array->offset() + array->length();
    return WithChildren(*array, type, Members(ChildrenOf(*array), rows, from.type, to.type, type->fields()));
  }
  if (to.type.id == TypeId::kList) {
    const bool plain = array->type_id() == arrow::Type::LIST;
    const ArrayPtr list = plain ? array : Unwrap(arrow::compute::Cast(*array, arrow::list(array->type()->field(0))));
    return WithChildren(*list, type, {child(ChildrenOf(*list)[0], 0, *type)});
  }
  const ArrayPtr entries = ChildrenOf(*array)[0];
  const DataTypePtr& entry_type = type->field(0)->type();
  const arrow::ArrayVector pair = ChildrenOf(*entries);
  return WithChildren(
      *array, type,
      {WithChildren(*entries, entry_type, {child(pair[0], 0, *entry_type), child(pair[1], 1, *entry_type)})});
}

ArrayPtr Projection::Filler(const Field& field, const DataTypePtr& type, int64_t rows) const {
  const auto constant = constants_.find(field.id);
  const Json* initial_default = FindMember(field.attributes, "initial-default");
  if (constant == constants_.end() && initial_default == nullptr) return Unwrap(arrow::MakeArrayOfNull(type, rows));
  const auto builder = Unwrap(arrow::MakeBuilder(type));
  if (constant != constants_.end()) {
    AppendLiteral(field.type, constant->second, *builder);
  } else {
    AppendDefault(field.type, *initial_default, *builder);
  }
  return Unwrap(arrow::MakeArrayFromScalar(*Unwrap(Unwrap(builder->Finish())->GetScalar(0)), rows));
}

}  // namespace meltrun::iceberg
