#include "avro/datum.h"

#include "base/error.h"

namespace meltrun::avro {
namespace {

using Kind = Node::Kind;

template <class Builder, class Value>
void Append(arrow::ArrayBuilder& builder, const Value& value) {
  Check(As<Builder>(builder).Append(value));
}

void TakeInt(std::string_view& input, arrow::Type::type type, arrow::ArrayBuilder& builder) {
  const int64_t wide = TakeLong(input);
  if (!std::in_range<int32_t>(wide)) FailDamaged();
  const auto value = static_cast<int32_t>(wide);
  if (type == arrow::Type::DATE32) return Append<arrow::Date32Builder>(builder, value);
  if (type == arrow::Type::TIME32) return Append<arrow::Time32Builder>(builder, value);
  Append<arrow::Int32Builder>(builder, value);
}

Int128 TakeDecimal(std::string_view& input, const Node& node) {
  const auto unscaled = FromTwosComplement(node.size > 0 ? TakeFixed(input, node.size) : TakeBytes(input));
  if (!unscaled) throw Error("an Avro decimal is empty or has over 38 digits");
  return *unscaled;
}

[[gnu::always_inline]] inline void SkipChildren(std::string_view& input, const Node& node) {
  for (const Node& child : node.children) {
    if (child.kind != Kind::kBytes && child.kind != Kind::kLong && child.kind != Kind::kInt) {
      SkipValue(input, child);
    } else if (!TakeNull(input, child)) {  // The usual members, without a call for each.
      const int64_t number = TakeLong(input);
      if (child.kind == Kind::kBytes) TakeFixed(input, number);
    }
  }
}

template <class Put>
void PutItems(std::string& out, const arrow::ListArray& list, int64_t row, Put put_item) {
  if (list.value_length(row) > 0) PutLong(out, list.value_length(row));
  for (int64_t item = list.value_offset(row); item < list.value_offset(row + 1); ++item) put_item(item);
  PutLong(out, 0);
}

}  // namespace

void FailDamaged() { throw Error("the Avro data is damaged or cut off"); }

int64_t TakeLongerLong(std::string_view& input) {
  constexpr uint64_t kMarks = 0x8080808080808080;
  const uint64_t word = input.size() >= 8 ? LoadLittle<uint64_t>(input) : kMarks;
  if (const uint64_t ends = ~word & kMarks; ends != 0) {
    // Up to eight bytes at once, without a branch on how many.
    input.remove_prefix(std::countr_zero(ends) / 8 + 1);
    uint64_t bits = word & (ends ^ (ends - 1)) & ~kMarks;
    bits = (bits & 0x007f007f007f007f) | (bits & 0x7f007f007f007f00) >> 1U;
    bits = (bits & 0x00003fff00003fff) | (bits & 0x3fff00003fff0000) >> 2U;
    return FromZigzag((bits & 0xfffffff) | (bits >> 32U) << 28U);
  }
  const std::optional<uint64_t> zigzag = TakeVarint(input);
  if (!zigzag) FailDamaged();
  return FromZigzag(*zigzag);
}

int64_t TakeBlockCount(std::string_view& input) {
  const int64_t count = TakeLong(input);
  if (count > std::ssize(input) || count < -std::ssize(input)) FailDamaged();
  if (count < 0) TakeLong(input);  // The block's size in bytes.
  return std::abs(count);
}

void TakeValue(std::string_view& input, const Node& node, arrow::ArrayBuilder& builder) {
  if (TakeNull(input, node)) return Check(builder.AppendNull());
  const arrow::Type::type type = node.field->type()->id();
  switch (node.kind) {
    case Kind::kNull: return Check(builder.AppendNull());
    case Kind::kBoolean: return Append<arrow::BooleanBuilder>(builder, TakeFixed(input, 1)[0] != 0);
    case Kind::kInt: return TakeInt(input, type, builder);
    case Kind::kLong:
      if (type == arrow::Type::TIMESTAMP) return Append<arrow::TimestampBuilder>(builder, TakeLong(input));
      if (type == arrow::Type::TIME64) return Append<arrow::Time64Builder>(builder, TakeLong(input));
      return Append<arrow::Int64Builder>(builder, TakeLong(input));
    case Kind::kFloat: return Append<arrow::FloatBuilder>(builder, LoadLittle<float>(TakeFixed(input, 4)));
    case Kind::kDouble: return Append<arrow::DoubleBuilder>(builder, LoadLittle<double>(TakeFixed(input, 8)));
    case Kind::kBytes: return Append<arrow::BinaryBuilder>(builder, TakeBytes(input));
    case Kind::kFixed: return Append<arrow::FixedSizeBinaryBuilder>(builder, TakeFixed(input, node.size));
    case Kind::kDecimal: return AppendDecimal(builder, TakeDecimal(input, node));
    case Kind::kEnum:
      return Append<arrow::BinaryBuilder>(builder, node.symbols[TakeIndex(input, std::ssize(node.symbols))]);
    case Kind::kRecord:
      Check(As<arrow::StructBuilder>(builder).Append());
      for (int i = 0; const Node& child : node.children) TakeValue(input, child, *builder.child(i++));
      return;
    case Kind::kUnion: {
      const int64_t branch = TakeIndex(input, std::ssize(node.children));
      const bool is_null = node.children[branch].kind == Kind::kNull;
      if (is_null) return Check(builder.AppendNull());
      Check(As<arrow::StructBuilder>(builder).Append());
      for (int i = 0; const Node& child : node.children) {
        if (child.kind == Kind::kNull) continue;
        arrow::ArrayBuilder& member = *builder.child(i++);
        if (&child == &node.children[branch]) {
          TakeValue(input, child, member);
        } else {
          Check(member.AppendNull());
        }
      }
      return;
    }
    case Kind::kArray: {
      auto& list = As<arrow::ListBuilder>(builder);
      Check(list.Append());
      return TakeItems(input, [&] { TakeValue(input, node.children[0], *list.value_builder()); });
    }
    case Kind::kMap: {
      auto& map = As<arrow::MapBuilder>(builder);
      Check(map.Append());
      return TakeItems(input, [&] {
        TakeValue(input, node.children[0], *map.key_builder());
        TakeValue(input, node.children[1], *map.item_builder());
      });
    }
  }
}

void TakeDatum(std::string_view& input, const Node& node, Datum& datum) {
  auto& value = datum.scalar;
  const bool is_null = TakeNull(input, node);
  datum.items = {};
  if (is_null || node.kind != Kind::kRecord) datum.members.clear();
  switch (is_null ? Kind::kNull : node.kind) {
    case Kind::kNull: value = {}; break;
    case Kind::kBoolean: value = TakeFixed(input, 1)[0] != 0; break;
    case Kind::kInt:
    case Kind::kLong: value = TakeLong(input); break;
    case Kind::kFloat: value = double{LoadLittle<float>(TakeFixed(input, 4))}; break;
    case Kind::kDouble: value = LoadLittle<double>(TakeFixed(input, 8)); break;
    case Kind::kBytes: value = std::string(TakeBytes(input)); break;
    case Kind::kFixed: value = std::string(TakeFixed(input, node.size)); break;
    case Kind::kDecimal: value = TakeDecimal(input, node); break;
    case Kind::kEnum: value = node.symbols[TakeIndex(input, std::ssize(node.symbols))]; break;
    case Kind::kRecord:
      datum.members.resize(node.children.size());  // Those of the last record are reused, which saves allocations.
      for (size_t i = 0; const Node& child : node.children) TakeDatum(input, child, datum.members[i++]);
      break;
    case Kind::kUnion: return TakeDatum(input, node.children[TakeIndex(input, std::ssize(node.children))], datum);
    case Kind::kArray:
    case Kind::kMap:
      datum.items = input;
      TakeItems(input, [&] { SkipChildren(input, node); });
      datum.items.remove_suffix(input.size());
      break;
  }
}

void SkipValue(std::string_view& input, const Node& node) {
  if (TakeNull(input, node)) return;
  switch (node.kind) {
    case Kind::kNull: break;
    case Kind::kBoolean: TakeFixed(input, 1); break;
    case Kind::kFloat: TakeFixed(input, 4); break;
    case Kind::kDouble: TakeFixed(input, 8); break;
    case Kind::kInt:
    case Kind::kLong:
    case Kind::kEnum: TakeLong(input); break;
    case Kind::kBytes:
    case Kind::kFixed:
    case Kind::kDecimal: TakeFixed(input, node.size > 0 ? node.size : TakeLong(input)); break;
    case Kind::kRecord: SkipChildren(input, node); break;
    case Kind::kUnion: SkipValue(input, node.children[TakeIndex(input, std::ssize(node.children))]); break;
    case Kind::kArray:
    case Kind::kMap: TakeItems(input, [&] { SkipChildren(input, node); }); break;
  }
}

void PutLong(std::string& out, int64_t value) { AppendVarint(out, ToZigzag(value)); }

void PutBytes(std::string& out, std::string_view bytes) {
  PutLong(out, std::ssize(bytes));
  out += bytes;
}

void PutValue(std::string& out, const Node& node, const arrow::Array& array, int64_t row) {
  if (node.kind == Kind::kNull) return;
  if (array.IsNull(row)) {
    Invariant(node.null_branch >= 0);
    return PutLong(out, node.null_branch);
  }
  if (node.branches > 0) PutLong(out, node.null_branch == 0 ? 1 : 0);
  switch (node.kind) {
    case Kind::kBoolean: return out.push_back(As<arrow::BooleanArray>(array).Value(row) ? 1 : 0);
    case Kind::kInt: return PutLong(out, array.data()->GetValues<int32_t>(1)[row]);
    case Kind::kLong: return PutLong(out, array.data()->GetValues<int64_t>(1)[row]);
    case Kind::kBytes: return PutBytes(out, BytesAt(array, row));
    case Kind::kFloat:
    case Kind::kDouble:
    case Kind::kFixed: out += BytesAt(array, row); return;
    case Kind::kDecimal:
      if (node.size == 0) return PutBytes(out, ToTwosComplement(DecimalAt(array, row)));
      out += ToTwosComplement(DecimalAt(array, row), node.size);
      return;
    case Kind::kRecord:
      for (int i = 0; const Node& child : node.children) {
        PutValue(out, child, *As<arrow::StructArray>(array).field(i++), row);
      }
      return;
    case Kind::kArray: {
      const auto& list = As<arrow::ListArray>(array);
      return PutItems(out, list, row, [&](int64_t item) { PutValue(out, node.children[0], *list.values(), item); });
    }
    case Kind::kMap: {
      const auto& map = As<arrow::MapArray>(array);
      return PutItems(out, map, row, [&](int64_t item) {
        PutValue(out, node.children[0], *map.keys(), item);
        PutValue(out, node.children[1], *map.items(), item);
      });
    }
    default: Invariant(false);  // SchemaFor makes no enums.
  }
}

}  // namespace meltrun::avro
