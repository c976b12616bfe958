#include "parquet/chunk_encoder.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>
#include <parquet/column_page.h>

#include "base/bytes.h"
#include "parquet/encodings.h"

namespace meltrun::parquet {
namespace {

namespace pq = ::parquet;
using Text = std::string_view;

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
    return {std::make_shared<arrow::Buffer>(plain_), static_cast<int32_t>(entries_.size()), pq::Encoding::PLAIN};
  }

 private:
  struct Recent {
    Value value{};
    uint32_t index = UINT32_MAX;
  };

  // Strings that come from a dictionary repeat at the same address, so those need no hashing either.
  uint32_t IndexOf(Value value) {
    const auto identity = [](Value own) {
      if constexpr (std::is_same_v<Value, Text>) {
        return std::pair(reinterpret_cast<uint64_t>(own.data()), own.size());
      } else {
        return std::pair(static_cast<uint64_t>(own), 0);
      }
    };
    Recent& recent = recent_[identity(value).first % recent_.size()];
    if (recent.index == UINT32_MAX || identity(recent.value) != identity(value)) recent = {value, Find(value)};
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
  ChunkEncoder(const pq::WriterProperties& properties, ChunkOutput output)
      : properties_(properties), output_(std::move(output)), column_(*output_.metadata->descr()) {
    if (properties.dictionary_enabled(column_.path())) dictionary_.emplace();
  }

  void Add(const arrow::Array& array) {
    if (array.null_count() > 0 && column_.max_definition_level() == 0)
      throw Error(fmt::format("column {} is required, and holds a null", column_.name()));
    for (int64_t row = 0; row < array.length();) {
      row += Gather(array, row);
      if (page_.rows >= properties_.max_rows_per_page() || PageBytes() >= properties_.data_pagesize()) FinishPage();
    }
  }

  void Close() {
    if (page_.rows > 0) FinishPage();
    const bool fell_back = !dictionary_ && properties_.dictionary_enabled(column_.path());
    FinishDictionary();
    output_.metadata->SetStatistics(StatisticsOf(chunk_));
    output_.metadata->SetSizeStatistics(SizesOf(chunk_));
    output_.pages->Close(properties_.dictionary_enabled(column_.path()), fell_back);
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
    BufferPtr bytes = std::make_shared<arrow::Buffer>(encoded_);
    if (output_.pages->has_compressor()) {
      output_.pages->Compress(*bytes, compressed_.get());
      bytes = compressed_;
    }
    const pq::DataPageV1 page(dictionary_ ? Unwrap(bytes->CopySlice(0, bytes->size())) : bytes, page_.rows, encoding,
                              pq::Encoding::RLE, pq::Encoding::RLE, std::ssize(encoded_), StatisticsOf(page_),
                              chunk_.rows, SizesOf(page_));
    dictionary_ ? held_.push_back(page) : static_cast<void>(output_.pages->WriteDataPage(page));
    if (dictionary_ && dictionary_->bytes() >= properties_.dictionary_pagesize_limit()) FinishDictionary();

    chunk_.rows += page_.rows;
    chunk_.nulls += page_.nulls;
    chunk_.text_bytes += page_.text_bytes;
    page_ = {};
    levels_.clear();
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
    if (output_.bloom_filter == nullptr) return;
    for (const Value value : values) output_.bloom_filter->InsertHash(output_.bloom_filter->Hash(value));
  }

  // The dictionary comes first in the file, so pages wait for it. Any later ones do without.
  void FinishDictionary() {
    if (dictionary_) output_.pages->WriteDictionaryPage(dictionary_->AsPage());
    for (const pq::DataPageV1& page : std::exchange(held_, {})) output_.pages->WriteDataPage(page);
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
  ChunkOutput output_;
  const pq::ColumnDescriptor& column_;
  std::optional<Dictionary<Value>> dictionary_;
  std::vector<pq::DataPageV1> held_;
  Summary chunk_;

  // Of the present page.
  Summary page_;
  std::vector<Value> slots_;
  size_t filled_ = 0;             // With its values, less the nulls.
  std::vector<uint32_t> levels_;  // 1 or 0 for each row, and perhaps none after the last null.
  std::string encoded_;
  std::shared_ptr<arrow::ResizableBuffer> compressed_ = Unwrap(arrow::AllocateResizableBuffer(0));
};

}  // namespace

bool IsStoredAsInteger(const arrow::DataType& type) {
  if (type.id() == arrow::Type::DECIMAL128) return As<arrow::DecimalType>(type).precision() <= 18;
  return arrow::is_integer(type.id()) || arrow::is_temporal(type.id());
}

void EncodeChunk(const arrow::ArrayVector& values, const pq::WriterProperties& properties, ChunkOutput output) {
  const auto encode = [&]<class Value>(Value) {
    ChunkEncoder<Value> encoder(properties, std::move(output));
    for (const ArrayPtr& array : values) encoder.Add(*array);
    encoder.Close();
  };
  switch (output.metadata->descr()->physical_type()) {
    case pq::Type::INT32: return encode(int32_t{});
    case pq::Type::INT64: return encode(int64_t{});
    default: return encode(Text());
  }
}

}  // namespace meltrun::parquet
