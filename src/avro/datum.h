#pragma once

#include <string>
#include <string_view>
#include <variant>

#include "avro/schema.h"
#include "base/bytes.h"

// Avro's binary encoding of single values. Each Take function consumes a value from the front of `input`, and throws if
// the input is truncated or corrupt. Each Put function appends a value to `out`.
namespace meltrun::avro {

// One decoded Avro value. It is for manifests, which are read a record at a time and not into Arrow.
struct Datum {
  std::variant<std::monostate, bool, int64_t, double, Int128, std::string> scalar;
  std::vector<Datum> members;  // The fields of a record.
  // The items of an array or a map. Most are never used, so they stay encoded, and this points into the input.
  std::string_view items;
};

// Throws the error for truncated or corrupt data.
[[noreturn]] void FailDamaged();

// The slow path of TakeLong.
int64_t TakeLongerLong(std::string_view& input);

// Takes an int or a long. The one-byte case is inlined, since most are union branches and short lengths.
[[gnu::always_inline]] inline int64_t TakeLong(std::string_view& input) {
  if (input.empty() || Unsigned(input)[0] >= 0x80) return TakeLongerLong(input);
  const uint8_t zigzag = Unsigned(input)[0];
  input.remove_prefix(1);
  return FromZigzag(zigzag);
}

// Takes the index of a union branch or an enum symbol, which must be below `count`.
[[gnu::always_inline]] inline int64_t TakeIndex(std::string_view& input, int64_t count) {
  const int64_t index = TakeLong(input);
  if (index < 0 || index >= count) FailDamaged();
  return index;
}

[[gnu::always_inline]] inline std::string_view TakeFixed(std::string_view& input, int64_t size) {
  if (size < 0 || size > std::ssize(input)) FailDamaged();
  const std::string_view bytes(input.begin(), input.begin() + size);
  input.remove_prefix(size);
  return bytes;
}

[[gnu::always_inline]] inline std::string_view TakeBytes(std::string_view& input) {
  return TakeFixed(input, TakeLong(input));
}

// Takes the union branch that precedes a nullable value, if `node` has one, and returns whether the value is null.
[[gnu::always_inline]] inline bool TakeNull(std::string_view& input, const Node& node) {
  return node.branches > 0 && TakeIndex(input, node.branches) == node.null_branch;
}

// Takes the number of items in the next block of an array or a map, which is 0 after the last block.
int64_t TakeBlockCount(std::string_view& input);

// Takes an array or a map, calling `take_item` to consume each item from `input`.
template <class Take>
void TakeItems(std::string_view& input, Take take_item) {
  while (const int64_t count = TakeBlockCount(input)) {
    for (int64_t i = 0; i < count; ++i) take_item();
  }
}

// Takes a value and appends it to `builder`, which must be of the node's Arrow type.
void TakeValue(std::string_view& input, const Node& node, arrow::ArrayBuilder& builder);
void TakeDatum(std::string_view& input, const Node& node, Datum& datum);
void SkipValue(std::string_view& input, const Node& node);

void PutLong(std::string& out, int64_t value);
void PutBytes(std::string& out, std::string_view bytes);
void PutValue(std::string& out, const Node& node, const arrow::Array& array, int64_t row);

}  // namespace meltrun::avro
