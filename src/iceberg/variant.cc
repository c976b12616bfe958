#include "iceberg/variant.h"

#include <fmt/format.h>
#include <simdjson.h>

#include "base/bytes.h"
#include "base/text.h"

namespace meltrun::iceberg {
namespace {

using namespace type_ids;

// The low two bits of a value's first byte. The other six are its header.
enum class BasicType : uint8_t { kPrimitive, kShortString, kObject, kArray };
constexpr size_t kShortStringMax = 63;

// The first byte of the metadata has the version, whether the names are sorted, and the width of the offsets.
constexpr unsigned kVariantVersion = 1;
constexpr unsigned kSortedNames = 0x10;

struct PrimitiveCode {
  TypeId type;
  int width;  // The bytes of the value, after a decimal's scale. -1 if a length of four bytes comes first.
};
// By their header. Of the booleans, the first is true.
constexpr auto kPrimitiveCodes = std::to_array<PrimitiveCode>(
    {{kUnknown, 0},       {kBoolean, 0},     {kBoolean, 0}, {kLong, 1},    {kLong, 2},     {kLong, 4},
     {kLong, 8},          {kDouble, 8},      {kDecimal, 4}, {kDecimal, 8}, {kDecimal, 16}, {kDate, 4},
     {kTimestampTz, 8},   {kTimestamp, 8},   {kFloat, 4},   {kBinary, -1}, {kString, -1},  {kTime, 8},
     {kTimestampTzNs, 8}, {kTimestampNs, 8}, {kUuid, 16}});

void RequireSoundVariant(bool is_sound) {
  if (!is_sound) throw Error("a variant value is damaged");
}

unsigned WidthToHold(size_t number) { return std::max(1, (std::bit_width(number) + 7) / 8); }

void AppendLowBytes(std::string& out, Int128 number, size_t width) {
  out += BytesOf<Int128>({&number, 1}).substr(0, width);
}

std::string_view TakeBytes(std::string_view& bytes, size_t count) {
  RequireSoundVariant(count <= bytes.size());
  return std::exchange(bytes, bytes.substr(count)).substr(0, count);
}

size_t TakeUnsigned(std::string_view& bytes, size_t width) {
  size_t number = 0;
  TakeBytes(bytes, width).copy(reinterpret_cast<char*>(&number), width);
  return number;
}

class VariantEncoder {
 public:
  explicit VariantEncoder(const Variant& root) {
    CollectNames(root);
    std::ranges::sort(names_);
    names_.erase(std::ranges::unique(names_).begin(), names_.end());
  }

  void AppendMetadata(std::string& out) const {
    size_t offset = 0;
    for (const std::string_view name : names_) offset += name.size();
    const unsigned width = WidthToHold(std::max(offset, names_.size()));
    out += static_cast<char>(kVariantVersion | kSortedNames | (width - 1) << 6U);
    AppendLowBytes(out, names_.size(), width);
    AppendLowBytes(out, offset = 0, width);
    for (const std::string_view name : names_) AppendLowBytes(out, offset += name.size(), width);
    for (const std::string_view name : names_) out += name;
  }

  void AppendValue(std::string& out, const Variant& variant) const {
    if (variant.type == kStruct || variant.type == kList) return AppendItems(out, variant);
    const auto* bytes = std::get_if<std::string>(&variant.value);
    if (variant.type == kString && bytes->size() <= kShortStringMax) {
      AppendHead(out, BasicType::kShortString, bytes->size());
      out += *bytes;
      return;
    }
    const auto* code = std::ranges::find(kPrimitiveCodes, variant.type, &PrimitiveCode::type);
    Invariant(code != kPrimitiveCodes.end());
    code += StepsToFit(variant);
    AppendHead(out, BasicType::kPrimitive, code - kPrimitiveCodes.begin());
    if (variant.type == kDecimal) {
      out += static_cast<char>(variant.scale);
      AppendLowBytes(out, std::get<Int128>(variant.value), code->width);
    } else if (code->width < 0) {
      AppendLittle(out, static_cast<uint32_t>(bytes->size()));
      out += *bytes;
    } else if (code->width > 0) {
      out.append(ToBytes(variant.primitive_type(), variant.value), 0, code->width);
    }
  }

 private:
  static void AppendHead(std::string& out, BasicType type, size_t header) {
    out += static_cast<char>(header << 2U | std::to_underlying(type));
  }

  // How far the code that holds a primitive comes after the first code of its type.
  static int StepsToFit(const Variant& variant) {
    if (variant.type == kBoolean) return std::get<bool>(variant.value) ? 0 : 1;
    if (variant.type == kLong) {
      const int64_t number = std::get<int64_t>(variant.value);
      return std::in_range<int8_t>(number)    ? 0
             : std::in_range<int16_t>(number) ? 1
             : std::in_range<int32_t>(number) ? 2
                                              : 3;
    }
    if (variant.type != kDecimal) return 0;
    const auto fits = [&](int digits) {
      return variant.scale <= digits && Decimal{std::get<Int128>(variant.value), 0}.As(digits, 0);
    };
    return fits(9) ? 0 : fits(18) ? 1 : 2;
  }

  void CollectNames(const Variant& variant) {
    for (const Variant& item : variant.items) {
      if (variant.type == kStruct) names_.push_back(item.name);
      CollectNames(item);
    }
  }

  void AppendItems(std::string& out, const Variant& parent) const {
    const bool is_object = parent.type == kStruct;
    std::vector<std::pair<size_t, const Variant*>> items;  // Each with the id of its name.
    for (const Variant& item : parent.items)
      items.emplace_back(is_object ? std::ranges::lower_bound(names_, item.name) - names_.begin() : items.size(),
                         &item);
    std::ranges::sort(items);
    if (const auto twice = std::ranges::adjacent_find(items, {}, [](const auto& item) { return item.first; });
        twice != items.end())
      throw Error(fmt::format("an object has the member \"{}\" twice", Excerpt(twice->second->name)));

    std::string values;
    std::vector<size_t> offsets = {0};
    for (const auto& [id, item] : items) {
      AppendValue(values, *item);
      offsets.push_back(values.size());
    }
    const unsigned is_large = items.size() > UINT8_MAX ? 1 : 0;
    const unsigned id_width = WidthToHold(names_.size());
    const unsigned offset_width = WidthToHold(values.size());
    if (is_object) {
      AppendHead(out, BasicType::kObject, is_large << 4U | (id_width - 1) << 2U | (offset_width - 1));
    } else {
      AppendHead(out, BasicType::kArray, is_large << 2U | (offset_width - 1));
    }
    AppendLowBytes(out, items.size(), is_large == 1 ? 4 : 1);
    for (const auto& [id, item] : items) AppendLowBytes(out, id, is_object ? id_width : 0);
    for (const size_t offset : offsets) AppendLowBytes(out, offset, offset_width);
    out += values;
  }

  std::vector<std::string_view> names_;  // Sorted. A name's id is its index.
};

// The dictionary of member names in a variant's metadata.
class VariantNames {
 public:
  // Consumes the metadata from the front of `bytes`.
  explicit VariantNames(std::string_view& bytes) {
    const size_t head = TakeUnsigned(bytes, 1);
    if ((head & 0xfU) != kVariantVersion)
      throw Error(fmt::format("a variant value is of version {}, which meltrun does not know", head & 0xfU));
    width_ = (head >> 6U) + 1;
    count_ = TakeUnsigned(bytes, width_);
    offsets_ = TakeBytes(bytes, (count_ + 1) * width_);
    text_ = TakeBytes(bytes, OffsetOf(count_));
  }

  std::string_view NameOf(size_t id) const {
    RequireSoundVariant(id < count_ && OffsetOf(id) <= OffsetOf(id + 1) && OffsetOf(id + 1) <= text_.size());
    const std::string_view name = text_.substr(OffsetOf(id), OffsetOf(id + 1) - OffsetOf(id));
    RequireSoundVariant(simdjson::validate_utf8(name));
    return name;
  }

 private:
  size_t OffsetOf(size_t id) const {
    std::string_view entry = offsets_.substr(id * width_);
    return TakeUnsigned(entry, width_);
  }

  size_t width_;
  size_t count_;
  std::string_view offsets_;
  std::string_view text_;
};

class VariantDecoder {
 public:
  explicit VariantDecoder(VariantParts parts) : names_(parts.metadata), unspent_(parts.value.size()) {}

  Variant Decode(std::string_view bytes, int depth) {
    if (depth > Variant::kDepthMax)
      throw Error(fmt::format("a variant value is nested over {} levels deep", Variant::kDepthMax));
    Spend(1);
    const size_t head = TakeUnsigned(bytes, 1);
    const size_t header = head >> 2U;
    switch (static_cast<BasicType>(head & 3U)) {
      case BasicType::kShortString: return Bytes(kString, TakeBytes(bytes, header));
      case BasicType::kObject:
        return Items(bytes, (header & 0x10U) != 0, (header >> 2U & 3U) + 1, (header & 3U) + 1, depth);
      case BasicType::kArray: return Items(bytes, (header & 4U) != 0, 0, (header & 3U) + 1, depth);
      default: return Primitive(header, bytes);
    }
  }

 private:
  // Offsets could lead to the same bytes again and again, and so make a small value decode to a huge one.
  void Spend(size_t bytes) {
    RequireSoundVariant(bytes <= unspent_);
    unspent_ -= bytes;
  }

  Variant Bytes(TypeId type, std::string_view bytes) {
    Spend(bytes.size());
    RequireSoundVariant(type != kString || simdjson::validate_utf8(bytes));
    return {type, std::string(bytes)};
  }

  Variant Primitive(size_t code, std::string_view bytes) {
    if (code >= kPrimitiveCodes.size())
      throw Error(fmt::format("a variant value is of type {}, which meltrun does not know", code));
    const auto [type, width] = kPrimitiveCodes[code];
    if (width == 0) return {type, type == kBoolean ? Literal(code == 1) : Literal()};
    if (width < 0) return Bytes(type, TakeBytes(bytes, TakeUnsigned(bytes, 4)));
    if (type != kLong && type != kDecimal) return {type, FromBytes({type}, TakeBytes(bytes, width))};
    const int scale = type == kDecimal ? static_cast<int>(TakeUnsigned(bytes, 1)) : 0;
    const std::string_view little = TakeBytes(bytes, width);
    const Int128 number = FromTwosComplement(std::string(little.rbegin(), little.rend())).value_or(0);
    if (type == kLong) return {type, static_cast<int64_t>(number)};
    RequireSoundVariant(scale <= kDecimalPrecisionMax && Decimal{number, 0}.As(kDecimalPrecisionMax, 0));
    return {type, number, scale};
  }

  // An array has no ids, and so an `id_width` of 0.
  Variant Items(std::string_view bytes, bool is_large, size_t id_width, size_t offset_width, int depth) {
    const size_t count = TakeUnsigned(bytes, is_large ? 4 : 1);
    std::string_view ids = TakeBytes(bytes, count * id_width);
    std::string_view offsets = TakeBytes(bytes, (count + 1) * offset_width);
    Variant parent{id_width > 0 ? kStruct : kList};
    for (size_t i = 0; i < count; ++i) {
      const size_t offset = TakeUnsigned(offsets, offset_width);
      RequireSoundVariant(offset < bytes.size());
      Variant& item = parent.items.emplace_back(Decode(bytes.substr(offset), depth + 1));
      if (id_width > 0) item.name = names_.NameOf(TakeUnsigned(ids, id_width));
    }
    return parent;
  }

  VariantNames names_;
  size_t unspent_;
};

}  // namespace

std::string EncodeVariant(const Variant& variant) {
  const VariantEncoder encoder(variant);
  std::string joined;
  encoder.AppendMetadata(joined);
  encoder.AppendValue(joined, variant);
  return joined;
}

VariantParts SplitVariant(std::string_view joined) {
  static const std::string kNull = EncodeVariant({});
  if (joined.empty()) joined = kNull;
  std::string_view value = joined;
  const VariantNames skipped(value);
  return {joined.substr(0, joined.size() - value.size()), value};
}

Variant DecodeVariant(VariantParts parts) { return VariantDecoder(parts).Decode(parts.value, 0); }

}  // namespace meltrun::iceberg
