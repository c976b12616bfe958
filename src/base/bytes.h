#pragma once

#include <bit>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace meltrun {

static_assert(std::endian::native == std::endian::little);

// LoadLittle and LoadBig read a little- or big-endian value from the start of `bytes`. The caller must have checked
// that `bytes` is long enough.
template <class T>
T LoadLittle(std::string_view bytes) {
  Invariant(bytes.size() >= sizeof(T));
  T value;
  std::memcpy(&value, bytes.begin(), sizeof value);
  return value;
}

template <class T>
T LoadBig(std::string_view bytes) {
  return std::byteswap(LoadLittle<T>(bytes));
}

// Views the memory of `values` as bytes.
template <class T>
std::string_view BytesOf(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

// The reverse of BytesOf: copies `bytes` into values. Bytes after the last whole value are ignored.
template <class T>
  requires std::is_trivially_copyable_v<T>
std::vector<T> LoadAll(std::string_view bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  bytes.copy(reinterpret_cast<char*>(values.data()), values.size() * sizeof(T));
  return values;
}

// AppendLittle and AppendBig append `value` in little- or big-endian byte order.
template <class T>
void AppendLittle(std::string& out, T value) {
  out += BytesOf<T>({&value, 1});
}

template <class T>
void AppendBig(std::string& out, T value) {
  AppendLittle(out, std::byteswap(value));
}

// Returns the little-endian bytes of `value`.
template <class T>
std::string LittleBytes(T value) {
  return std::string(BytesOf<T>({&value, 1}));
}

inline const uint8_t* Unsigned(std::string_view bytes) { return reinterpret_cast<const uint8_t*>(bytes.data()); }

// Appends `value` as a base-128 varint, as Avro, Parquet and Protobuf use.
inline void AppendVarint(std::string& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7U) out += static_cast<char>(value | 0x80U);
  out += static_cast<char>(value);
}

// Consumes a varint from the front of `input`. Returns nullopt if the varint is truncated or longer than ten bytes.
inline std::optional<uint64_t> TakeVarint(std::string_view& input) {
  uint64_t value = 0;
  for (size_t i = 0; i < input.size() && i < 10; ++i) {
    const uint8_t byte = Unsigned(input)[i];
    value |= uint64_t{byte & 0x7fU} << (7 * i);
    if (byte < 0x80) {
      input.remove_prefix(i + 1);
      return value;
    }
  }
  return std::nullopt;
}

// Zigzag encoding maps 0, -1, 1, -2 to 0, 1, 2, 3, so that small negative numbers make short varints.
inline uint64_t ToZigzag(int64_t value) {
  return static_cast<uint64_t>(value) << 1U ^ static_cast<uint64_t>(value >> 63);
}
inline int64_t FromZigzag(uint64_t zigzag) { return static_cast<int64_t>(zigzag >> 1U ^ -(zigzag & 1U)); }

// Returns the first eight bytes, zero-padded, as a big-endian number. Unequal results order as their strings do.
inline uint64_t HeadOf(std::string_view bytes) {
  if (bytes.size() >= 8) return LoadBig<uint64_t>(bytes);
  uint64_t head = 0;
  for (size_t i = 0; i < bytes.size(); ++i) head |= uint64_t{Unsigned(bytes)[i]} << (56 - 8 * i);
  return head;
}

}  // namespace meltrun
