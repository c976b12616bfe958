#include "table/sort/sort_keys.h"

#include <numeric>

#include "base/bytes.h"
#include "iceberg/arrow_types.h"
#include "iceberg/values.h"
#include "table/keys.h"

namespace meltrun::table {
namespace {

using namespace iceberg;

constexpr uint64_t kSignBit = 1ULL << 63U;

// Each Put writes a value's part of a key, of the size that SizeOf gives, and returns its end.
template <class Value>
size_t SizeOf(Value) {
  return sizeof(Value);
}
size_t SizeOf(std::string_view text) { return text.size() + std::ranges::count(text, '\0') + 2; }

char* Put(char* out, uint64_t word) {
  word = std::byteswap(word);
  std::memcpy(out, &word, sizeof word);
  return out + sizeof word;
}
char* Put(char* out, bool flag) { return std::fill_n(out, 1, flag ? 1 : 0); }
char* Put(char* out, int64_t number) { return Put(out, KeyWord(number)); }
char* Put(char* out, Int128 number) {
  return Put(Put(out, static_cast<int64_t>(number >> 64)), static_cast<uint64_t>(number));
}
char* Put(char* out, double number) {
  const auto bits = std::bit_cast<uint64_t>(number);
  return Put(out, std::isnan(number) ? UINT64_MAX : (bits & kSignBit) != 0 ? ~bits : bits | kSignBit);
}
// Two zeros end it, so a zero within it is followed by a one.
char* Put(char* out, std::string_view text) {
  for (size_t zero = text.find('\0'); zero != std::string_view::npos; zero = text.find('\0')) {
    out = std::fill_n(std::copy_n(text.begin(), zero + 1, out), 1, 1);
    text.remove_prefix(zero + 1);
  }
  return std::fill_n(std::ranges::copy(text, out).out, 2, 0);
}

ArrayPtr Transformed(const arrow::RecordBatch& batch, const Type& row, const SortField& field) {
  const FieldPath source = PathOf(row, field.source_id);
  ArrayPtr column = ColumnAt(batch, source);
  if (field.transform.kind == Transform::Kind::kIdentity) return column;
  const Type& from = source.field->type;
  const Type to = field.transform.ResultType(from);
  const auto builder = Unwrap(arrow::MakeBuilder(ToArrow(Field{.type = to})->type()));
  for (int64_t i = 0; i < column->length(); ++i)
    AppendLiteral(to, field.transform.Apply(from, LiteralAt(from, *column, i)), *builder);
  return Unwrap(builder->Finish());
}

// Calls `visit(row, value)` for the rows that are not null.
void ForEachValue(const arrow::Array& column, auto visit) {
  const int64_t nulls = column.null_count();
  if (nulls == column.length()) return;
  VisitValues(column, [&](const auto&, auto value_at) {
    for (int64_t row = 0; row < column.length(); ++row) {
      if (nulls == 0 || column.IsValid(row)) visit(row, value_at(row));
    }
  });
}

// Keys of known sizes, which are filled from their starts.
struct KeyDraft {
  explicit KeyDraft(const std::vector<int64_t>& sizes) : offsets(sizes.size() + 1) {
    const int64_t total = std::reduce(sizes.begin(), sizes.end());
    if (total > INT32_MAX) throw Error("the sort keys of one batch take over 2 GiB");
    bytes = Unwrap(arrow::AllocateBuffer(total));
    for (size_t row = 0; row < sizes.size(); ++row) {
      ends.push_back(bytes->mutable_data_as<char>() + offsets[row]);
      offsets[row + 1] = offsets[row] + static_cast<int32_t>(sizes[row]);
    }
  }

  SortKeys Finish(std::optional<uint64_t> number) && {
    for (size_t row = 0; number && row < ends.size(); ++row) Put(ends[row], *number + row);
    return std::make_shared<arrow::BinaryArray>(ends.size(), arrow::Buffer::FromVector(std::move(offsets)), bytes);
  }

  std::vector<int32_t> offsets;
  BufferPtr bytes;
  std::vector<char*> ends;
};

struct SortEntry {
  uint64_t head;
  int32_t row;
};

// The keys agree in their first `depth` bytes. It sorts by the eight from where they differ, as a number, and then
// each tie by the rest.
void SortFrom(size_t depth, std::span<SortEntry> entries, const arrow::BinaryArray& keys, int levels_left) {
  const auto rest = [&](const SortEntry& entry) {
    const std::string_view key = keys.GetView(entry.row);
    return key.substr(std::min(depth, key.size()));
  };
  if (entries.size() <= 4 || levels_left == 0) {
    std::ranges::sort(entries, {}, rest);
    return;
  }
  std::string_view common = rest(entries[0]);
  for (auto entry = entries.begin(); entry != entries.end() && !common.empty(); ++entry) {
    const std::string_view own = rest(*entry);
    if (!own.starts_with(common)) common = {common.begin(), std::ranges::mismatch(common, own).in1};
  }
  depth += common.size();
  for (SortEntry& entry : entries) entry.head = HeadOf(rest(entry));
  if (!std::ranges::is_sorted(entries, {}, &SortEntry::head)) std::ranges::sort(entries, {}, &SortEntry::head);
  for (const auto tie : entries | std::views::chunk_by([](SortEntry a, SortEntry b) { return a.head == b.head; })) {
    if (tie.size() > 1) SortFrom(depth + sizeof(uint64_t), tie, keys, levels_left - 1);
  }
}

}  // namespace

SortKeys SortKeysOf(const arrow::RecordBatch& batch, const Type& row, const SortOrder& order,
                    std::optional<uint64_t> first_number) {
  arrow::ArrayVector columns;
  std::vector<int64_t> sizes(batch.num_rows(), std::ssize(order) + (first_number ? 8 : 0));
  for (const SortField& field : order) {
    ForEachValue(*columns.emplace_back(Transformed(batch, row, field)),
                 [&](int64_t i, auto value) { sizes[i] += static_cast<int64_t>(SizeOf(value)); });
  }
  KeyDraft keys(sizes);
  for (const auto& [field, column] : std::views::zip(order, columns)) {
    for (char*& end : keys.ends) *end++ = field.nulls_first ? 0 : 2;
    ForEachValue(*column, [&](int64_t i, auto value) {
      char* start = keys.ends[i];
      start[-1] = 1;
      keys.ends[i] = Put(start, value);
      if (field.descending) std::transform(start, keys.ends[i], start, std::bit_not<char>());
    });
  }
  return std::move(keys).Finish(first_number);
}

SortKeys SortKeysOf(std::span<const uint64_t> words, uint64_t first_number) {
  KeyDraft keys(std::vector<int64_t>(words.size(), 2 * sizeof(uint64_t)));
  for (const auto& [end, word] : std::views::zip(keys.ends, words)) end = Put(end, word);
  return std::move(keys).Finish(first_number);
}

uint64_t NumberIn(std::string_view key) { return LoadBig<uint64_t>(key.substr(key.size() - sizeof(uint64_t))); }

std::vector<int32_t> InOrder(const arrow::BinaryArray& keys) {
  std::vector<SortEntry> entries(keys.length());
  for (int32_t row = 0; SortEntry& entry : entries) entry.row = row++;
  SortFrom(0, entries, keys, /*levels_left=*/32);
  return {std::from_range, entries | std::views::transform(&SortEntry::row)};
}

}  // namespace meltrun::table
