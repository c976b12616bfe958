#include "parquet/chunk_encoder.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>
#include <zstd.h>

#include "base/bytes.h"
#include "parquet/encodings.h"

namespace meltrun::parquet {
namespace {

namespace pq = ::parquet;
using Text = std::string_view;

// Compresses `page` into `out` and returns the compressed size. For zstd it calls the library directly with one context
// per thread, because Arrow's codec creates a context for every page, which is slow in a virtual machine.
int64_t CompressPage(arrow::util::Codec& codec, std::string_view page, arrow::ResizableBuffer& out) {
  if (codec.compression_type() != arrow::Compression::ZSTD)
    return Unwrap(codec.Compress(std::ssize(page), Unsigned(page), out.size(), out.mutable_data()));
  thread_local std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(nullptr, ZSTD_freeCCtx);
  if (!context) context.reset(ZSTD_createCCtx());
  if (!context) throw std::bad_alloc();
  const size_t size = ZSTD_compressCCtx(context.get(), out.mutable_data(), out.size(), page.data(), page.size(),
                                        codec.compression_level());
  if (ZSTD_isError(size))
    throw Error(fmt::format("zstd failed: {}", ZSTD_getErrorName(size)), "", ErrorKind::kInternal);
  return static_cast<int64_t>(size);
}

template <class Value>
std::pair<Value, Value> BoundsOf(std::span<const Value> values) {
  Value lowest = values[0];
  Value highest = lowest;
  if constexpr (std::is_same_v<Value, Text>) {
    uint64_t lowest_head = HeadOf(lowest);
    uint64_t highest_head = lowest_head;
    for (const Text value : values) {
      const uint64_t head = HeadOf(value);
      if (head <= lowest_head && value < lowest) std::tie(lowest, lowest_head) = std::pair(value, head);
      if (head >= highest_head && value > highest) std::tie(highest, highest_head) = std::pair(value, head);
    }
  } else {
    for (const Value value : values) {
      lowest = std::min(lowest, value);
      highest = std::max(highest, value);
    }
  }
  return {lowest, highest};
}

template <class Value>
void AppendPlain(std::string& out, std::span<const Value> values) {
  if constexpr (std::is_same_v<Value, Text>) {
    size_t size = out.size();
    for (const Text value : values) size += sizeof(uint32_t) + value.size();
    out.resize_and_overwrite(size, [&, start = out.size()](char* bytes, size_t) {
      char* next = bytes + start;
      for (const Text value : values) {
        const auto length = static_cast<uint32_t>(value.size());
        std::memcpy(next, &length, sizeof length);
        next = std::ranges::copy(value, next + sizeof length).out;
      }
      return size;
    });
  } else {
    out += BytesOf(values);
  }
}

template <class Value>
class Dictionary {
 public:
  // Appends their indexes, and gives the distinct ones among them.
  std::vector<Value> Encode(std::span<const Value> values, std::string& out) {
    ++page_;
    std::vector<Value> distinct;
    indexes_.resize(values.size());
    for (size_t i = 0; const Value value : values) {
      const uint32_t index = indexes_[i++] = IndexOf(value);
      if (std::exchange(last_pages_[index], page_) != page_) distinct.push_back(value);
    }
    const int width = std::bit_width(std::max<size_t>(entries_.size(), 2) - 1);
    out += static_cast<char>(width);
    AppendHybrid(out, indexes_, width);
    return distinct;
  }

  int64_t bytes() const { return std::ssize(plain_); }
  pq::DictionaryPage AsPage() const {
    return {arrow::Buffer::FromString(plain_), static_cast<int32_t>(entries_.size()), pq::Encoding::PLAIN};
  }

 private:
  // Tells values apart without comparing strings: a short one by its bytes, and a long one by its address, at which it
  // repeats if it comes from a dictionary.
  struct Identity {
    uint64_t first = 0;
    uint64_t last = 0;
    size_t size = SIZE_MAX;

    bool operator==(const Identity&) const = default;
  };
  struct Recent {
    Identity identity;
    uint32_t index = 0;
  };

  static Identity IdentityOf(Value value) {
    if constexpr (std::is_same_v<Value, Text>) {
      const size_t size = value.size();
      const auto ends = [&]<class Word>(Word) {
        return Identity{LoadLittle<Word>(value), LoadLittle<Word>(value.substr(size - sizeof(Word))), size};
      };
      if (size > 16) return {reinterpret_cast<uint64_t>(value.data()), 0, size};
      return size >= 8   ? ends(uint64_t{})
             : size >= 4 ? ends(uint32_t{})
             : size >= 2 ? ends(uint16_t{})
             : size == 1 ? ends(uint8_t{})
                         : Identity{0, 0, 0};
    } else {
      return {static_cast<uint64_t>(value), 0, 0};
    }
  }

  uint32_t IndexOf(Value value) {
    const Identity identity = IdentityOf(value);
    Recent& recent = recent_[(identity.first + 3 * identity.last) * 0x9e3779b97f4a7c15U >> 55U];
    if (recent.identity != identity) recent = {identity, Find(value)};
    return recent.index;
  }

  uint32_t Find(Value value) {
    const auto [entry, is_new] = entries_.try_emplace(value, static_cast<uint32_t>(entries_.size()));
    if (is_new) {
      AppendPlain<Value>(plain_, {&value, 1});
      last_pages_.push_back(0);
    }
    return entry->second;
  }

  absl::flat_hash_map<Value, uint32_t> entries_;
  std::array<Recent, 512> recent_;
  std::vector<uint32_t> last_pages_;  // In which each entry occurred.
  std::string plain_;
  std::vector<uint32_t> indexes_;
  uint32_t page_ = 0;
};

// Value is int32_t, int64_t or Text. The arrays must outlive it.
template <class Value>
class ChunkEncoder {
  static constexpr bool kIsText = std::is_same_v<Value, Text>;

 public:
  ChunkEncoder(const pq::ColumnDescriptor& column, const pq::WriterProperties& properties,
               pq::BloomFilter* bloom_filter)
      : properties_(properties), column_(column), bloom_filter_(bloom_filter) {
    if (properties.dictionary_enabled(column.path())) dictionary_.emplace();
    const auto options = properties.codec_options(column.path());
    codec_ = pq::GetCodec(properties.compression(column.path()), options ? *options : pq::CodecOptions());
  }

  void Add(const arrow::Array& array) {
    if (array.null_count() > 0 && column_.max_definition_level() == 0)
      throw Error(fmt::format("column {} is required, and holds a null", column_.name()));
    for (int64_t row = 0; row < array.length();) {
      row += Gather(array, row);
      if (page_.rows >= properties_.max_rows_per_page() || PageBytes() >= properties_.data_pagesize()) FinishPage();
    }
  }

  EncodedChunk Finish() && {
    if (page_.rows > 0) FinishPage();
    result_.outgrew_dictionary = result_.dictionary.has_value();
    FinishDictionary();
    result_.statistics = StatisticsOf(chunk_);
    result_.sizes = SizesOf(chunk_);
    return std::move(result_);
  }

 private:
  struct Summary {
    int64_t rows = 0;
    int64_t nulls = 0;
    int64_t text_bytes = 0;
    std::optional<std::pair<Value, Value>> bounds;
  };

  static constexpr int64_t kFixedBytes = kIsText ? sizeof(uint32_t) : sizeof(Value);
  int64_t PageBytes() const { return kFixedBytes * page_.rows + page_.text_bytes; }

  // Fills `into` until the text passes `room`, and returns the number of rows taken. A null's value means nothing.
  static size_t Read(const arrow::Array& array, int64_t first, std::span<Value> into, int64_t room) {
    if constexpr (kIsText) {
      const arrow::ArrayData& data = *array.data();
      const arrow::ArrayData& strings = data.dictionary ? *data.dictionary : data;
      if (array.null_count() == array.length()) return into.size();
      const auto* offsets = strings.GetValues<int32_t>(1);
      const auto* text = strings.GetValues<char>(2, 0);
      const auto* indexes = data.dictionary ? data.GetValues<uint32_t>(1) + first : nullptr;
      const int64_t last = strings.length - 1;
      size_t count = 0;
      int64_t bytes = 0;
      for (; count < into.size() && bytes < room; ++count) {
        const int64_t index = indexes ? std::min<int64_t>(indexes[count], last) : first + static_cast<int64_t>(count);
        into[count] = {text + offsets[index], text + offsets[index + 1]};
        bytes += kFixedBytes + offsets[index + 1] - offsets[index];
      }
      return count;
    } else {
      const int64_t stride = array.type()->byte_width() / sizeof(Value);  // Of a decimal, only the low part.
      const auto* numbers = array.data()->GetValues<Value>(1, (array.offset() + first) * stride);
      for (size_t i = 0; i < into.size(); ++i) into[i] = numbers[i * stride];
      return into.size();
    }
  }

  // Takes rows up to the first that fills the page, and returns their number.
  int64_t Gather(const arrow::Array& array, int64_t first) {
    const int64_t room = properties_.data_pagesize() - PageBytes();
    const int64_t most =
        std::min({array.length() - first, properties_.max_rows_per_page() - page_.rows, 1 + (room - 1) / kFixedBytes});
    if (std::cmp_less(slots_.size(), filled_ + most)) slots_.resize(filled_ + most);
    const std::span<Value> added(&slots_[filled_], most);
    const auto count = static_cast<int64_t>(Read(array, first, added, room));
    size_t kept = count;
    if (array.null_count() > 0) {
      levels_.resize(page_.rows + count, 1);
      kept = 0;
      for (int64_t i = 0; i < count; ++i) {
        added[kept] = added[i];
        kept += levels_[page_.rows + i] = array.IsValid(first + i) ? 1 : 0;
      }
    }
    if constexpr (kIsText) {
      for (const Text value : added.first(kept)) page_.text_bytes += std::ssize(value);
    }
    filled_ += kept;
    page_.rows += count;
    return count;
  }

  void FinishPage() {
    const std::span<const Value> values(slots_.data(), std::exchange(filled_, 0));
    page_.nulls = page_.rows - std::ssize(values);
    encoded_.clear();
    if (column_.max_definition_level() > 0) AppendLevels();
    pq::Encoding::type encoding = pq::Encoding::RLE_DICTIONARY;
    if (dictionary_) {
      Summarize(dictionary_->Encode(values, encoded_));
    } else {
      encoding = AppendValues(values);
      Summarize(values);
    }
    result_.pages.emplace_back(Compressed(), page_.rows, encoding, pq::Encoding::RLE, pq::Encoding::RLE,
                               std::ssize(encoded_), StatisticsOf(page_), chunk_.rows, SizesOf(page_));
    if (dictionary_ && dictionary_->bytes() >= properties_.dictionary_pagesize_limit()) FinishDictionary();

    chunk_.rows += page_.rows;
    chunk_.nulls += page_.nulls;
    chunk_.text_bytes += page_.text_bytes;
    page_ = {};
    levels_.clear();
  }

  BufferPtr Compressed() {
    if (!codec_) return arrow::Buffer::FromString(encoded_);
    const int64_t room = codec_->MaxCompressedLen(std::ssize(encoded_), Unsigned(encoded_));
    Check(scratch_->Resize(room, /*shrink_to_fit=*/false));
    return Unwrap(scratch_->CopySlice(0, CompressPage(*codec_, encoded_, *scratch_)));
  }

  void AppendLevels() {
    std::string runs;
    if (page_.nulls == 0) {
      AppendRun(runs, 1, page_.rows, 1);
    } else {
      levels_.resize(page_.rows, 1);
      AppendHybrid(runs, levels_, 1);
    }
    AppendLittle(encoded_, static_cast<uint32_t>(runs.size()));
    encoded_ += runs;
  }

  pq::Encoding::type AppendValues(std::span<const Value> values) {
    if constexpr (!kIsText) {
      if (properties_.encoding(column_.path()) == pq::Encoding::DELTA_BINARY_PACKED) {
        AppendDeltas(encoded_, values);
        return pq::Encoding::DELTA_BINARY_PACKED;
      }
    }
    AppendPlain(encoded_, values);
    return pq::Encoding::PLAIN;
  }

  // Is given each of the page's values at least once.
  void Summarize(std::span<const Value> values) {
    if (values.empty()) return;
    const auto [lowest, highest] = page_.bounds.emplace(BoundsOf(values));
    const auto [chunk_lowest, chunk_highest] = chunk_.bounds.value_or(std::pair(lowest, highest));
    chunk_.bounds.emplace(std::min(lowest, chunk_lowest), std::max(highest, chunk_highest));
    if (bloom_filter_ == nullptr) return;
    for (const Value value : values) bloom_filter_->InsertHash(bloom_filter_->Hash(value));
  }

  // Any later pages do without.
  void FinishDictionary() {
    if (dictionary_) result_.dictionary.emplace(dictionary_->AsPage());
    dictionary_.reset();
  }

  pq::EncodedStatistics StatisticsOf(const Summary& summary) const {
    const auto bytes_of = [](Value value) {
      if constexpr (kIsText) {
        return std::string(value);
      } else {
        return LittleBytes(value);
      }
    };
    pq::EncodedStatistics statistics;
    statistics.set_null_count(summary.nulls).set_is_signed(!kIsText);
    statistics.all_null_value = !summary.bounds;
    if (summary.bounds) {
      statistics.set_min(bytes_of(summary.bounds->first)).set_max(bytes_of(summary.bounds->second));
      statistics.is_min_value_exact = statistics.is_max_value_exact = true;
    }
    statistics.ApplyStatSizeLimits(properties_.max_statistics_size(column_.path()));
    return statistics;
  }

  pq::SizeStatistics SizesOf(const Summary& summary) const {
    pq::SizeStatistics sizes;
    if (column_.max_definition_level() > 0)
      sizes.definition_level_histogram = {summary.nulls, summary.rows - summary.nulls};
    if (kIsText) sizes.unencoded_byte_array_data_bytes = summary.text_bytes;
    return sizes;
  }

  const pq::WriterProperties& properties_;
  const pq::ColumnDescriptor& column_;
  pq::BloomFilter* bloom_filter_;
  std::unique_ptr<arrow::util::Codec> codec_;
  std::optional<Dictionary<Value>> dictionary_;
  EncodedChunk result_;
  Summary chunk_;

  // Of the present page.
  Summary page_;
  std::vector<Value> slots_;
  size_t filled_ = 0;             // With its values, less the nulls.
  std::vector<uint32_t> levels_;  // 1 or 0 for each row, and perhaps none after the last null.
  std::string encoded_;
  std::shared_ptr<arrow::ResizableBuffer> scratch_ = Unwrap(arrow::AllocateResizableBuffer(0));
};

}  // namespace

bool IsStoredAsInteger(const arrow::DataType& type) {
  if (type.id() == arrow::Type::DECIMAL128) return As<arrow::DecimalType>(type).precision() <= 18;
  return arrow::is_integer(type.id()) || arrow::is_temporal(type.id());
}

void EncodedChunk::WriteTo(const ChunkOutput& output) const {
  if (dictionary) output.pages->WriteDictionaryPage(*dictionary);
  for (const pq::DataPageV1& page : pages) output.pages->WriteDataPage(page);
  output.metadata->SetStatistics(statistics);
  output.metadata->SetSizeStatistics(sizes);
  output.pages->Close(dictionary.has_value(), outgrew_dictionary);
}

EncodedChunk EncodeChunk(const arrow::ArrayVector& values, const pq::ColumnDescriptor& column,
                         const pq::WriterProperties& properties, pq::BloomFilter* bloom_filter) {
  const auto encode = [&]<class Value>(Value) {
    ChunkEncoder<Value> encoder(column, properties, bloom_filter);
    for (const ArrayPtr& array : values) encoder.Add(*array);
    return std::move(encoder).Finish();
  };
  switch (column.physical_type()) {
    case pq::Type::INT32: return encode(int32_t{});
    case pq::Type::INT64: return encode(int64_t{});
    default: return encode(Text());
  }
}

}  // namespace meltrun::parquet
