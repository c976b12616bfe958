#include "table/keys.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/hash.h"

namespace meltrun::table {
namespace {

bool HoldsIntegers(const arrow::Array& column) {
  return arrow::is_integer(column.type_id()) || arrow::is_temporal(column.type_id());
}

template <class Visit>
void VisitIntegers(const arrow::Array& column, Visit visit) {
  if (column.type()->byte_width() == 4) return visit(column.data()->GetValues<int32_t>(1));
  visit(column.data()->GetValues<int64_t>(1));
}

void FillWord(const arrow::Array& column, uint64_t Key::* word, std::vector<Key>& keys) {
  VisitIntegers(column, [&](const auto* values) {
    for (size_t row = 0; row < keys.size(); ++row) keys[row].*word = KeyWord(values[row]);
  });
}

void AppendValue(const arrow::Array& column, int64_t row, std::string& bytes) {
  bytes += column.IsNull(row) ? '\0' : '\1';
  if (column.IsNull(row)) return;
  if (column.type_id() == arrow::Type::BOOL) {
    AppendLittle(bytes, As<arrow::BooleanArray>(column).Value(row));
  } else if (column.type_id() == arrow::Type::STRUCT) {
    for (const ArrayPtr& member : As<arrow::StructArray>(column).fields()) AppendValue(*member, row, bytes);
  } else if (column.type_id() == arrow::Type::LIST || column.type_id() == arrow::Type::MAP) {
    const auto& list = As<arrow::ListArray>(column);
    AppendLittle(bytes, list.value_length(row));
    for (int64_t i = list.value_offset(row); i < list.value_offset(row + 1); ++i) AppendValue(*list.values(), i, bytes);
  } else if (const std::string_view value = BytesAt(column, row); HoldsIntegers(column) && value.size() == 4) {
    AppendLittle<int64_t>(bytes, LoadLittle<int32_t>(value));
  } else {
    if (arrow::is_binary_like(column.type_id())) AppendLittle(bytes, static_cast<uint32_t>(value.size()));
    bytes += value;
  }
}

Key HashRow(const arrow::ArrayVector& columns, int64_t row, std::string& scratch) {
  scratch.clear();
  for (const ArrayPtr& column : columns) AppendValue(*column, row, scratch);
  return HashedKey(scratch);
}

// What HashRow gives for one string without nulls, with less work for each.
void HashStrings(const arrow::BinaryArray& column, std::vector<Key>& keys) {
  constexpr size_t kHeadBytes = 1 + sizeof(uint32_t);
  std::string framed(kHeadBytes * keys.size() + column.total_values_length(), '\1');
  char* next = framed.data();
  for (int64_t row = 0; row < column.length(); ++row) {
    const std::string_view text = column.GetView(row);
    const auto size = static_cast<uint32_t>(text.size());
    std::memcpy(next + 1, &size, sizeof size);
    next = std::ranges::copy(text, next + kHeadBytes).out;
  }
  next = framed.data();
  for (int64_t row = 0; row < column.length(); ++row) {
    const size_t size = kHeadBytes + column.value_length(row);
    keys[row] = HashedKey({std::exchange(next, next + size), size});
  }
}

// The same for integers without nulls.
void HashIntegers(const arrow::ArrayVector& columns, std::vector<Key>& keys) {
  constexpr size_t kValueBytes = 1 + sizeof(int64_t);
  constexpr size_t kBlockRows = 256;
  const size_t row_bytes = kValueBytes * columns.size();
  std::string framed(row_bytes * kBlockRows, '\1');
  for (size_t first = 0; first < keys.size(); first += kBlockRows) {
    const size_t count = std::min(kBlockRows, keys.size() - first);
    for (size_t i = 0; i < columns.size(); ++i) {
      VisitIntegers(*columns[i], [&](const auto* values) {
        for (size_t row = 0; row < count; ++row) {
          const int64_t value = values[first + row];
          std::memcpy(&framed[row * row_bytes + i * kValueBytes + 1], &value, sizeof value);
        }
      });
    }
    for (size_t row = 0; row < count; ++row) keys[first + row] = HashedKey({&framed[row * row_bytes], row_bytes});
  }
}

}  // namespace

Key HashedKey(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.high64, hash.low64};
}

std::vector<Key> KeysOf(const arrow::ArrayVector& columns) {
  const int64_t rows = columns.at(0)->length();
  std::vector<Key> keys(rows);
  if (columns.size() == 1 && arrow::is_binary_like(columns[0]->type_id()) && columns[0]->null_count() == 0) {
    HashStrings(As<arrow::BinaryArray>(*columns[0]), keys);
    return keys;
  }
  const bool all_integers = std::ranges::all_of(columns, [](const ArrayPtr& column) { return HoldsIntegers(*column); });
  const bool lacks_nulls =
      std::ranges::all_of(columns, [](const ArrayPtr& column) { return column->null_count() == 0; });
  if (all_integers && lacks_nulls && columns.size() > 2) {
    HashIntegers(columns, keys);
    return keys;
  }
  const bool integers = all_integers && columns.size() <= 2;
  const bool one_wide = columns.size() == 1 && columns[0]->type()->byte_width() == sizeof(Key);
  if (integers) {
    FillWord(*columns.back(), &Key::low, keys);
    if (columns.size() == 2) FillWord(*columns[0], &Key::high, keys);
  } else if (one_wide) {
    for (int64_t row = 0; row < rows; ++row) {
      const std::string_view bytes = BytesAt(*columns[0], row);
      keys[row] = {LoadLittle<uint64_t>(bytes.substr(8)), LoadLittle<uint64_t>(bytes)};
    }
  }
  const bool exact = integers || one_wide;
  if (exact && lacks_nulls) return keys;
  std::string scratch;
  for (int64_t row = 0; row < rows; ++row) {
    if (!exact || std::ranges::any_of(columns, [&](const ArrayPtr& column) { return column->IsNull(row); })) {
      keys[row] = HashRow(columns, row, scratch);
    }
  }
  return keys;
}

}  // namespace meltrun::table
