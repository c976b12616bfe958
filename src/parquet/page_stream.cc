#include "parquet/page_stream.h"

#include <arrow/io/memory.h>

#include "base/bytes.h"
#include "base/error.h"

namespace meltrun::parquet {
namespace {

namespace pq = ::parquet;

[[noreturn]] void FailPages() { throw Error("a column does not hold the rows that the footer says"); }

// Most pages have no null, and then their levels are one run: its length doubled as a varint, and a 1.
bool IsOneRunOfValues(std::span<const uint8_t> levels, int64_t rows) {
  std::string_view rest = BytesOf<uint8_t>(levels);
  return TakeVarint(rest) == 2 * static_cast<uint64_t>(rows) && rest.starts_with('\1');
}

}  // namespace

pq::ReaderProperties VerifyingProperties() {
  pq::ReaderProperties properties;
  properties.set_page_checksum_verification(true);
  return properties;
}

PageStream::PageStream(const pq::FileMetaData& file, int row_group, int leaf, std::deque<PageRun> runs)
    : column_(*file.schema()->Column(leaf)),
      codec_(file.RowGroup(row_group)->ColumnChunk(leaf)->compression()),
      // Early versions of Arrow marked compressed pages as plain.
      always_compressed_(file.writer_version().VersionLt(pq::ApplicationVersion::PARQUET_CPP_10353_FIXED_VERSION())),
      runs_(std::move(runs)) {}

const pq::Page& PageStream::Advance(int64_t row) {
  if (!reader_ || row >= run_end_) OpenRun(row);
  wanted_row_ = row;
  page_ = reader_->NextPage();
  if (!page_) FailPages();
  if (page_->type() != pq::PageType::DICTIONARY_PAGE) {
    const auto& data = As<pq::DataPage>(*page_);
    rows_ = {rows_.end, rows_.end + data.num_values()};
    if (rows_.end > run_end_) FailPages();
    ReadLevels(data);
  }
  return *page_;
}

void PageStream::OpenRun(int64_t row) {
  while (!runs_.empty() && runs_.front().rows.size() > 0 && runs_.front().rows.end <= row) runs_.pop_front();
  if (runs_.empty() || runs_.front().rows.begin > row) FailPages();
  const PageRun run = std::move(runs_.front());
  runs_.pop_front();
  rows_ = {run.rows.begin, run.rows.begin};
  run_end_ = run.rows.end;
  reader_ = pq::PageReader::Open(std::make_shared<arrow::io::BufferReader>(run.bytes()), INT64_MAX, codec_,
                                 VerifyingProperties(), column_, always_compressed_);
  reader_->set_data_page_filter([this](const pq::DataPageStats& page) {
    const bool skips = rows_.end + page.num_values <= wanted_row_;
    if (skips) rows_.end += page.num_values;
    return skips;
  });
}

void PageStream::ReadLevels(const pq::DataPage& page) {
  std::span<const uint8_t> rest(page.data(), page.size());
  const bool optional = column_.max_definition_level() > 0;
  may_have_nulls_ = false;
  if (page.type() == pq::PageType::DATA_PAGE_V2) {
    const auto& header = As<pq::DataPageV2>(page);
    const int64_t skipped = header.repetition_levels_byte_length();
    const int length = header.definition_levels_byte_length();
    if (skipped < 0 || length < 0 || skipped + length > page.size()) FailPages();
    may_have_nulls_ = optional && !IsOneRunOfValues(rest.subspan(skipped, length), page.num_values());
    if (may_have_nulls_) levels_.SetDataV2(length, 1, page.num_values(), rest.subspan(skipped).data());
    rest = rest.subspan(skipped + length);
  } else if (optional) {
    const pq::Encoding::type encoding = As<pq::DataPageV1>(page).definition_level_encoding();
    const int length = levels_.SetData(encoding, 1, page.num_values(), rest.data(), page.size());
    may_have_nulls_ =
        encoding != pq::Encoding::RLE || !IsOneRunOfValues(rest.first(length).subspan(4), page.num_values());
    rest = rest.subspan(length);
  }
  encoded_values_ = rest;
}

int PageStream::TakePresence(std::span<uint8_t> present) {
  const auto count = static_cast<int>(present.size());
  level_buffer_.resize(count);
  const int16_t* levels = level_buffer_.data();
  if (levels_.Decode(count, level_buffer_.data()) != count) FailPages();
  int values = 0;
  for (int i = 0; i < count; ++i) values += present[i] = levels[i];
  return values;
}

}  // namespace meltrun::parquet
