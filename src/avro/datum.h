#pragma once

#include <string>
#include <string_view>
#include <variant>

#include "avro/schema.h"

// Avro's binary encoding of single values. Each Take consumes from the front of `input`, and throws if it is too short.
namespace meltrun::avro {

// A value outside Arrow, for metadata, which is used a record at a time.
struct Datum {
  std::variant<std::monostate, bool, int64_t, double, Int128, std::string> scalar;
  std::vector<Datum> children;  // A record's members, an array's items, or a map's keys and values in turn.
};

int64_t TakeLong(std::string_view& input);
std::string_view TakeFixed(std::string_view& input, int64_t size);
std::string_view TakeBytes(std::string_view& input);
// The number of items in the next block of an array or map; 0 after the last.
int64_t TakeBlockCount(std::string_view& input);
// `builder` must be of the node's Arrow type.
void TakeValue(std::string_view& input, const Node& node, arrow::ArrayBuilder& builder);
void TakeDatum(std::string_view& input, const Node& node, Datum& datum);
void SkipValue(std::string_view& input, const Node& node);

void PutLong(std::string& out, int64_t value);
void PutBytes(std::string& out, std::string_view bytes);
void PutValue(std::string& out, const Node& node, const arrow::Array& array, int64_t row);

}  // namespace meltrun::avro
