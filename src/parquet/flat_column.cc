// Arrow's own reader can skip neither pages nor rows, and hashes a dictionary again for every batch. So columns of
// primitives are assembled here, from its page reader and its decoders of values.
#include <parquet/encoding.h>

#include "base/error.h"
#include "base/flags.h"
#include "parquet/page_stream.h"

namespace meltrun::parquet {
namespace {

namespace pq = ::parquet;

[[noreturn]] void FailValues() { throw Error("a page does not hold the values that its header says"); }

// An Arrow buffer of `count` uninitialized values of type T.
template <class T>
struct TypedBuffer {
  explicit TypedBuffer(int64_t count) : buffer(Unwrap(arrow::AllocateBuffer(count * sizeof(T)))) {}
  T* data() const { return buffer->mutable_data_as<T>(); }

  BufferPtr buffer;
};

Int128 Swapped(Int128 number) {
  return Int128{std::byteswap(static_cast<int64_t>(number))} << 64 | std::byteswap(static_cast<uint64_t>(number >> 64));
}

// Moves `count` values from the start of `slots` to the rows that have one.
template <class T>
void Spread(T* slots, int64_t count, std::span<const uint8_t> present) {
  for (int64_t row = std::ssize(present) - 1; row >= count; --row) {
    count -= present[row];
    slots[row] = present[row] != 0 ? slots[count] : T{};
  }
}

template <class Physical>
class FlatColumn final : public ColumnCursor {
  using Value = Physical::c_type;

 public:
  FlatColumn(const pq::FileMetaData& file, int row_group, int leaf, DataTypePtr type, std::deque<PageRun> runs)
      : pages_(file, row_group, leaf, std::move(runs)), type_(std::move(type)) {}

  ArrayPtr Read(RowRange rows, std::span<const uint8_t> needed) override {
    if constexpr (std::is_same_v<Value, pq::ByteArray>) {
      return type_->id() == arrow::Type::DICTIONARY ? ReadIndexes(rows) : ReadStrings(rows, needed);
    } else if constexpr (std::is_same_v<Value, pq::FixedLenByteArray>) {
      return Finish(ReadSlots<Int128>(rows, [&](Int128* out, int count, int64_t) { TakeWide(out, count); }).buffer,
                    rows);
    } else if constexpr (std::is_same_v<Value, bool>) {
      const auto flags = ReadSlots<bool>(rows, [&](bool* out, int count, int64_t) { Take(out, count); });
      return Finish(PackFlags(flags.buffer->template span_as<uint8_t>()), rows);
    } else if (type_->byte_width() == sizeof(Value)) {
      return Finish(ReadSlots<Value>(rows, [&](Value* out, int count, int64_t) { Take(out, count); }).buffer, rows);
    } else {
      const auto widen = [&](Int128* out, int count, int64_t) { std::ranges::copy(Take(count), out); };
      return Finish(ReadSlots<Int128>(rows, widen).buffer, rows);
    }
  }

 private:
  // A slot for each row. `take` fills those of one page's values; it learns their first row if no null is among them.
  template <class Slot, class TakeValues>
  TypedBuffer<Slot> ReadSlots(RowRange rows, TakeValues take) {
    TypedBuffer<Slot> slots(rows.size());
    present_.clear();
    nulls_ = 0;
    for (int64_t done = 0; done < rows.size();) {
      MoveTo(rows.begin + done);
      const auto count = static_cast<int>(std::min(rows.end, pages_.rows().end) - row_);
      if (pages_.may_have_nulls() && present_.empty()) present_.assign(rows.size(), 1);
      const auto present = pages_.may_have_nulls() ? std::span(present_).subspan(done, count) : std::span<uint8_t>();
      const int values = present.empty() ? count : pages_.TakePresence(present);
      take(slots.data() + done, values, values == count ? done : -1);
      if (values < count) Spread(slots.data() + done, values, present);
      nulls_ += count - values;
      row_ += count;
      done += count;
    }
    return slots;
  }

  ArrayPtr Finish(BufferPtr values, RowRange rows, BufferPtr text = nullptr) const {
    arrow::BufferVector buffers = {nulls_ > 0 ? PackFlags(present_) : nullptr, std::move(values)};
    if (text) buffers.push_back(std::move(text));
    const auto data = arrow::ArrayData::Make(type_, rows.size(), std::move(buffers), nulls_);
    data->dictionary = strings_;
    return arrow::MakeArray(data);
  }

  ArrayPtr ReadIndexes(RowRange rows) {
    const auto indexes = ReadSlots<int32_t>(rows, [&](int32_t* out, int count, int64_t) {
      if (decoder_ != dictionary_.get() || (count > 0 && dictionary_->DecodeIndices(count, out) != count)) FailValues();
      uint32_t highest = 0;
      for (int i = 0; i < count; ++i) highest = std::max(highest, static_cast<uint32_t>(out[i]));
      if (count > 0 && std::cmp_greater_equal(highest, strings_->length)) FailValues();
    });
    return Finish(indexes.buffer, rows);
  }

  ArrayPtr ReadStrings(RowRange rows, std::span<const uint8_t> needed) {
    const bool is_binary = type_->id() == arrow::Type::BINARY;  // The table may need a fixed length of each.
    arrow::BufferBuilder text;
    const auto lengths = ReadSlots<uint32_t>(rows, [&](uint32_t* out, int count, int64_t first_row) {
      const std::span<const Value> values = Take(count);
      const uint8_t* keeps = needed.empty() || first_row < 0 || is_binary ? nullptr : &needed[first_row];
      int64_t bytes = 0;
      for (int i = 0; i < count; ++i) bytes += out[i] = keeps == nullptr ? values[i].len : values[i].len * keeps[i];
      if (text.length() + bytes > INT32_MAX) throw Error("the strings of one batch take over 2 GiB");
      Check(text.Reserve(bytes));
      uint8_t* end = text.mutable_data() + text.length();
      for (int i = 0; i < count; ++i) end = std::copy_n(values[i].ptr, out[i], end);
      text.UnsafeAdvance(bytes);
    });
    const TypedBuffer<uint32_t> offsets(rows.size() + 1);
    *offsets.data() = 0;
    std::inclusive_scan(lengths.data(), lengths.data() + rows.size(), offsets.data() + 1);
    return Finish(offsets.buffer, rows, Unwrap(text.Finish(/*shrink_to_fit=*/false)));
  }

  // Decimals are big-endian and may be shorter; a UUID is copied as it is.
  void TakeWide(Int128* out, int count) {
    const int length = pages_.column().type_length();
    const bool is_decimal = type_->id() == arrow::Type::DECIMAL128;
    for (const Value& value : Take(count)) {
      Int128 number = static_cast<int8_t>(value.ptr[0]) < 0 ? -1 : 0;
      std::memcpy(reinterpret_cast<uint8_t*>(&number + 1) - length, value.ptr, length);
      *out++ = is_decimal ? Swapped(number) : number;
    }
  }

  void Take(Value* out, int count) {
    if (count > 0 && decoder_->Decode(out, count) != count) FailValues();
  }

  // Valid until the next call.
  std::span<const Value> Take(int count) {
    // No larger than needed, or the columns of many small files would fragment the heap.
    if (!scratch_ || std::cmp_less(scratch_->buffer->size(), count * sizeof(Value))) scratch_.emplace(count);
    Value* values = scratch_->data();
    Take(values, count);
    return {values, static_cast<size_t>(count)};
  }

  void MoveTo(int64_t row) {
    while (!decoder_ || row >= pages_.rows().end) {
      const pq::Page& page = pages_.Advance(row);
      if (page.type() == pq::PageType::DICTIONARY_PAGE) {
        LoadDictionary(As<pq::DictionaryPage>(page));
      } else {
        Start(As<pq::DataPage>(page));
      }
    }
    while (row_ < row) {
      const auto count = static_cast<int>(std::min(row - row_, kBatchRowsMax));
      std::vector<uint8_t> present(pages_.may_have_nulls() ? count : 0);
      Take(present.empty() ? count : pages_.TakePresence(present));
      row_ += count;
    }
  }

  void Start(const pq::DataPage& page) {
    if (page.encoding() == pq::Encoding::RLE_DICTIONARY || page.encoding() == pq::Encoding::PLAIN_DICTIONARY) {
      if (!dictionary_) FailValues();
      decoder_ = dictionary_.get();
    } else {
      if (!direct_ || direct_->encoding() != page.encoding())
        direct_ = pq::MakeTypedDecoder<Physical>(page.encoding(), &pages_.column());
      decoder_ = direct_.get();
    }
    const std::span<const uint8_t> bytes = pages_.encoded_values();
    decoder_->SetData(page.num_values(), bytes.data(), static_cast<int>(bytes.size()));
    row_ = pages_.rows().begin;
  }

  void LoadDictionary(const pq::DictionaryPage& page) {
    if (dictionary_) FailValues();
    const auto plain = pq::MakeTypedDecoder<Physical>(pq::Encoding::PLAIN, &pages_.column());
    plain->SetData(page.num_values(), page.data(), page.size());
    dictionary_ = pq::MakeDictDecoder<Physical>(&pages_.column());
    dictionary_->SetDict(plain.get());
    if constexpr (std::is_same_v<Value, pq::ByteArray>) {
      if (type_->id() != arrow::Type::DICTIONARY) return;
      const Value* values = nullptr;
      int32_t count = 0;
      dictionary_->GetDictionary(&values, &count);
      arrow::StringBuilder strings;
      for (const Value& value : std::span(values, count)) Check(strings.Append(std::string_view(value)));
      strings_ = Unwrap(strings.Finish())->data();
    }
  }

  PageStream pages_;
  DataTypePtr type_;
  std::unique_ptr<pq::DictDecoder<Physical>> dictionary_;
  std::shared_ptr<arrow::ArrayData> strings_;  // The dictionary, if the column comes as indexes.
  std::unique_ptr<pq::TypedDecoder<Physical>> direct_;
  pq::TypedDecoder<Physical>* decoder_ = nullptr;  // One of those two.
  int64_t row_ = 0;                                // The next that the decoder gives.
  std::optional<TypedBuffer<Value>> scratch_;

  // Of the rows read last.
  std::vector<uint8_t> present_;
  int64_t nulls_ = 0;
};

// A writer falls back to plain pages when its dictionary grows too large.
bool IsWhollyDictionaryEncoded(const pq::ColumnChunkMetaData& chunk) {
  const auto& pages = chunk.encoding_stats();
  return !pages.empty() && std::ranges::all_of(pages, [](const auto& kind) {
    return kind.page_type == pq::PageType::DICTIONARY_PAGE || kind.encoding == pq::Encoding::RLE_DICTIONARY ||
           kind.encoding == pq::Encoding::PLAIN_DICTIONARY;
  });
}

DataTypePtr CompactType(const pq::ColumnChunkMetaData& chunk, const DataTypePtr& type) {
  if (type->id() == arrow::Type::STRING && IsWhollyDictionaryEncoded(chunk))
    return arrow::dictionary(arrow::int32(), type);
  if (type->id() != arrow::Type::DECIMAL128) return type;
  const auto& decimal = As<arrow::DecimalType>(*type);
  if (chunk.type() == pq::Type::INT32) return arrow::decimal32(decimal.precision(), decimal.scale());
  return chunk.type() == pq::Type::INT64 ? arrow::decimal64(decimal.precision(), decimal.scale()) : type;
}

}  // namespace

bool IsFlat(const pq::ColumnDescriptor& column, const arrow::DataType& type) {
  using Arrow = arrow::Type;
  const auto is_among = [&](auto... ids) { return ((type.id() == ids) || ...); };
  switch (column.physical_type()) {
    case pq::Type::BOOLEAN: return is_among(Arrow::BOOL);
    case pq::Type::INT32: return is_among(Arrow::INT32, Arrow::DATE32, Arrow::DECIMAL128);
    case pq::Type::INT64: return is_among(Arrow::INT64, Arrow::TIME64, Arrow::TIMESTAMP, Arrow::DECIMAL128);
    case pq::Type::FLOAT: return is_among(Arrow::FLOAT);
    case pq::Type::DOUBLE: return is_among(Arrow::DOUBLE);
    case pq::Type::BYTE_ARRAY: return is_among(Arrow::STRING, Arrow::BINARY);
    case pq::Type::FIXED_LEN_BYTE_ARRAY:
      return column.type_length() == 16 ? is_among(Arrow::DECIMAL128, Arrow::FIXED_SIZE_BINARY)
                                        : column.type_length() < 16 && is_among(Arrow::DECIMAL128);
    default: return false;
  }
}

std::unique_ptr<ColumnCursor> OpenFlatColumn(const pq::FileMetaData& file, int row_group, int leaf, DataTypePtr type,
                                             bool compact, std::deque<PageRun> runs) {
  if (compact) type = CompactType(*file.RowGroup(row_group)->ColumnChunk(leaf), type);
  const auto open = [&]<class Physical>(Physical) -> std::unique_ptr<ColumnCursor> {
    return std::make_unique<FlatColumn<Physical>>(file, row_group, leaf, std::move(type), std::move(runs));
  };
  switch (file.schema()->Column(leaf)->physical_type()) {
    case pq::Type::BOOLEAN: return open(pq::BooleanType());
    case pq::Type::INT32: return open(pq::Int32Type());
    case pq::Type::INT64: return open(pq::Int64Type());
    case pq::Type::FLOAT: return open(pq::FloatType());
    case pq::Type::DOUBLE: return open(pq::DoubleType());
    case pq::Type::BYTE_ARRAY: return open(pq::ByteArrayType());
    default: return open(pq::FLBAType());
  }
}

}  // namespace meltrun::parquet
