#include "iceberg/variant_columns.h"

#include <arrow/compute/cast.h>
#include <arrow/extension_type.h>

#include "base/error.h"
#include "iceberg/arrow_types.h"
#include "iceberg/variant_json.h"

namespace meltrun::iceberg {
namespace {

using namespace type_ids;
using ArrayDataPtr = std::shared_ptr<arrow::ArrayData>;

ArrayDataPtr SplitAll(const ArrayDataPtr& data, const DataTypePtr& stored) {
  if (stored->num_fields() == 0) return data;
  if (data->type->id() != arrow::Type::BINARY) {
    const ArrayDataPtr parent = data->Copy();
    parent->type = stored;
    for (int i = 0; ArrayDataPtr& child : parent->child_data) child = SplitAll(child, stored->field(i++)->type());
    return parent;
  }
  const arrow::BinaryArray joined(data);
  const auto builder = Unwrap(arrow::MakeBuilder(stored));
  for (int64_t row = 0; row < joined.length(); ++row) {
    const VariantParts parts = SplitVariant(joined.IsValid(row) ? joined.GetView(row) : "");
    Check(As<arrow::StructBuilder>(*builder).Append(joined.IsValid(row)));
    PushBytes(*builder->child(0), parts.metadata);
    PushBytes(*builder->child(1), parts.value);
  }
  return Unwrap(builder->Finish())->data();
}

// A column in the Arrow type that meltrun has for its values. The columns within it are left as they are.
struct PlainColumn {
  PlainColumn(const arrow::Field& field, ArrayPtr given) : type(FromArrow(field).type), values(std::move(given)) {
    if (values->type_id() == arrow::Type::EXTENSION) values = auto(As<arrow::ExtensionArray>(*values).storage());
    if (values->type_id() == arrow::Type::STRUCT || type.id == kMap) return;
    const FieldPtr plain = type.id == kList ? arrow::field("", arrow::list(values->type()->field(0)))
                                            : ToArrow(Field{.name = field.name(), .type = type});
    values = Unwrap(arrow::compute::Cast(*values, plain->type()));
  }

  std::optional<PlainColumn> Member(const std::string& name) const {
    const int index =
        values->type_id() == arrow::Type::STRUCT ? As<arrow::StructType>(*values->type()).GetFieldIndex(name) : -1;
    return index < 0 ? std::nullopt : std::optional(Child(index));
  }
  PlainColumn Child(int index) const {
    return {*values->type()->field(index), values->type_id() == arrow::Type::STRUCT
                                               ? As<arrow::StructArray>(*values).field(index)
                                               : As<arrow::ListArray>(*values).values()};
  }
  bool is_stored_variant() const {
    const auto metadata = Member("metadata");
    return metadata && metadata->type.id == kBinary && (Member("value") || Member("typed_value"));
  }

  Type type;
  ArrayPtr values;
};

// Reads one row of a column. Returns nullopt where a shredded value is missing. `metadata` is that of the row's
// shredded variant.
using NodeReader = std::function<std::optional<Variant>(int64_t row, std::string_view metadata)>;

// Reads a primitive, or else an object or array whose items `read_child` reads. The column must not be null at the row.
NodeReader ReadTyped(const PlainColumn& column, NodeReader (*read_child)(const PlainColumn&)) {
  std::vector<NodeReader> children;
  for (int i = 0; i < column.values->num_fields(); ++i) children.push_back(read_child(column.Child(i)));
  return [column, children](int64_t row, std::string_view metadata) {
    const TypeId type = column.type.id;
    Variant variant{.type = type == kInt ? kLong : type == kFixed ? kBinary : type, .scale = column.type.scale};
    if (type == kStruct) {
      for (size_t i = 0; i < children.size(); ++i) {
        if (auto member = children[i](row, metadata))
          variant.items.emplace_back(*std::move(member)).name = column.type.fields[i].name;
      }
    } else if (column.type.is_nested()) {
      const auto& list = As<arrow::ListArray>(*column.values);
      for (int64_t item = list.value_offset(row); item < list.value_offset(row + 1); ++item)
        variant.items.push_back(children[0](item, metadata).value_or(Variant()));
    } else {
      variant.value = LiteralAt(column.type, *column.values, row);
    }
    return variant;
  };
}

// Reads a struct of `value` and `typed_value`. If both are set, each has some members of one object.
NodeReader ReadShredded(const PlainColumn& column) {
  const std::optional<PlainColumn> value = column.Member("value");
  const std::optional<PlainColumn> typed = column.Member("typed_value");
  if ((value && value->type.id != kBinary) || (typed && typed->type.id == kMap) || (!value && !typed))
    throw Error("a variant column is not laid out as Parquet specifies");
  return [column, value, typed, read_typed = typed ? ReadTyped(*typed, ReadShredded) : nullptr](
             int64_t row, std::string_view metadata) -> std::optional<Variant> {
    std::optional<Variant> rest;
    if (column.values->IsNull(row)) return rest;
    if (value && value->values->IsValid(row)) rest = DecodeVariant({metadata, BytesAt(*value->values, row)});
    if (!typed || typed->values->IsNull(row)) return rest;
    Variant whole = read_typed(row, metadata).value_or(Variant());
    if (!rest) return whole;
    if (whole.type != kStruct || rest->type != kStruct) throw Error("a shredded variant has two values");
    whole.items.append_range(rest->items | std::views::as_rvalue);
    return whole;
  };
}

VariantReader ReadStored(const PlainColumn& column) {
  const auto member = [&](const char* name) {
    const std::optional<PlainColumn> found = column.Member(name);
    return found ? found->values : nullptr;
  };
  return [metadata = member("metadata"), value = member("value"), typed = member("typed_value"),
          read = ReadShredded(column)](int64_t row) {
    const std::string_view names = SplitVariant(BytesAt(*metadata, row)).metadata;
    if (value && value->IsValid(row) && (!typed || typed->IsNull(row)))
      return std::string(names).append(BytesAt(*value, row));
    return EncodeVariant(read(row, names).value_or(Variant()));
  };
}

// Reads a column that has nothing to do with shredding. A map becomes an object if its keys are strings.
NodeReader ReadOrdinary(const PlainColumn& column) {
  NodeReader read;
  if (column.is_stored_variant()) {
    read = [stored = ReadStored(column)](int64_t row, std::string_view) {
      return DecodeVariant(SplitVariant(stored(row)));
    };
  } else if (column.type.id == kVariant) {
    read = [column](int64_t row, std::string_view) {
      return DecodeVariant(SplitVariant(BytesAt(*column.values, row)));
    };
  } else {
    read = ReadTyped(column, ReadOrdinary);
  }
  return [column, read](int64_t row, std::string_view) {
    Variant variant = column.values->IsNull(row) ? Variant() : read(row, "").value_or(Variant());
    if (variant.type != kMap) return variant;
    variant.type = column.type.fields[0].type.id == kString ? kStruct : kList;
    if (variant.type == kList) return variant;
    for (Variant& entry : variant.items) {
      Variant member = std::move(entry.items[1]);
      member.name = std::get<std::string>(entry.items[0].value);
      entry = std::move(member);
    }
    return variant;
  };
}

}  // namespace

VariantSplitter::VariantSplitter(const arrow::Schema& schema) {
  static const DataTypePtr kStored = arrow::struct_({arrow::field("metadata", arrow::binary(), /*nullable=*/false),
                                                     arrow::field("value", arrow::binary(), /*nullable=*/false)});
  schema_ = ReplaceFields(schema, [this](const FieldPtr& field) {
    has_variants_ |= IsVariant(*field);
    return IsVariant(*field) ? field->WithType(kStored) : field;
  });
}

BatchPtr VariantSplitter::operator()(const BatchPtr& batch) const {
  if (!has_variants_) return batch;
  arrow::ArrayDataVector columns = batch->column_data();
  for (int i = 0; ArrayDataPtr& column : columns) column = SplitAll(column, schema_->field(i++)->type());
  return arrow::RecordBatch::Make(schema_, batch->num_rows(), std::move(columns));
}

VariantReader ReadAsVariants(const arrow::Field& field, const ArrayPtr& values) {
  const PlainColumn column(field, values);
  if (column.is_stored_variant()) return ReadStored(column);
  if (column.type.id == kString)
    return [column](int64_t row) { return EncodeVariant(ParseVariant(BytesAt(*column.values, row))); };
  return [read = ReadOrdinary(column)](int64_t row) { return EncodeVariant(read(row, "").value_or(Variant())); };
}

}  // namespace meltrun::iceberg
