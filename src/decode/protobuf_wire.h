#pragma once

#include <cstdint>
#include <string_view>

#include "base/bytes.h"
#include "base/error.h"

// Protobuf's encoding, as far as it can be read without a schema.
namespace meltrun::ingest {

// One field's value as it is encoded.
struct WireValue {
  enum Kind { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

  unsigned kind = kVarint;
  uint64_t number = 0;     // The bits of a varint or of a fixed-width value.
  std::string_view bytes;  // The contents of a kBytes value, or else the encoded number.
};

[[noreturn]] inline void FailDamagedProtobuf() { throw Error("the Protobuf data is damaged or cut off"); }

// Consumes a value of the wire type `kind` from the start of `input`. Throws if the data is damaged.
inline WireValue TakeWireValue(std::string_view& input, unsigned kind) {
  WireValue value{kind};
  size_t size = kind == WireValue::kFixed64 ? 8 : kind == WireValue::kFixed32 ? 4 : 0;
  if (kind == WireValue::kVarint || kind == WireValue::kBytes) {
    const char* start = input.begin();
    const std::optional<uint64_t> number = TakeVarint(input);
    if (!number) FailDamagedProtobuf();
    if (kind == WireValue::kVarint) return {kind, *number, {start, input.begin()}};
    size = *number;
  } else if (size == 0 || size > input.size()) {
    FailDamagedProtobuf();
  } else {
    std::memcpy(&value.number, input.begin(), size);
  }
  if (size > input.size()) FailDamagedProtobuf();
  value.bytes = input.substr(0, size);
  input.remove_prefix(size);
  return value;
}

// Calls `visit(field_number, value)` for each field of `message`, in the order that they were written.
template <class Visit>
void ForEachWireField(std::string_view message, Visit visit) {
  while (!message.empty()) {
    const uint64_t tag = TakeVarint(message).value_or(0);
    if (tag < 8 || tag > UINT32_MAX) FailDamagedProtobuf();
    visit(static_cast<int>(tag >> 3U), TakeWireValue(message, tag & 7U));
  }
}

// The last value of a field of `message`, which is the one that counts. Zero or empty if the field is absent.
inline WireValue LastWireValue(std::string_view message, int field_number) {
  WireValue last;
  ForEachWireField(message, [&](int number, const WireValue& value) {
    if (number == field_number) last = value;
  });
  return last;
}

}  // namespace meltrun::ingest
