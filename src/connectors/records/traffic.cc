#include "connectors/records/traffic.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/compression.h"
#include "base/meter.h"
#include "base/units.h"

namespace meltrun::ingest {
namespace {

constexpr int64_t kSampleBytes = 256 * kKiB;

int64_t RecordBytes(const Record& record) {
  int64_t bytes = std::ssize(record.key) + std::ssize(record.value);
  for (const auto& [name, value] : record.headers) bytes += std::ssize(name) + std::ssize(value);
  return bytes;
}

void AppendZigZag(std::string& out, int64_t value) { AppendVarint(out, ToZigzag(value)); }

void AppendSized(std::string& out, std::string_view bytes) {
  AppendZigZag(out, std::ssize(bytes));
  out.append(bytes);
}

// The size of messages as Kafka's record batches, from a producer that lingers for 250 ms and compresses with zstd.
int64_t RebatchedBytes(std::span<const Record> records) {
  constexpr int64_t kLingerMs = 250;
  constexpr int64_t kBatchHeaderBytes = 61;
  int64_t bytes = 0;
  for (auto record = records.begin(); record != records.end(); bytes += kBatchHeaderBytes) {
    const auto first = record;
    std::string batch;
    for (; record != records.end() && record->timestamp_ms - kLingerMs <= first->timestamp_ms; ++record) {
      std::string fields(1, '\0');
      AppendZigZag(fields, record->timestamp_ms - first->timestamp_ms);
      AppendZigZag(fields, record - first);
      AppendSized(fields, record->key);
      AppendSized(fields, record->value);
      AppendZigZag(fields, std::ssize(record->headers));
      for (const auto& [name, value] : record->headers) {
        AppendSized(fields, name);
        AppendSized(fields, value);
      }
      AppendSized(batch, fields);
    }
    bytes += std::ssize(Compress(Codec::kZstd, batch, /*level=*/3));
  }
  return bytes;
}

// Compressing a byte takes several times as long as ingesting it, so few are sampled.
void SampleIfDue(std::span<const Record> records) {
  const Usage so_far = UsageOf(CurrentMeter());
  if (so_far[Counter::kSampledBytes] >= kSampleBytes + so_far[Counter::kRecordBytes] / 4000) return;
  int64_t bytes = 0;
  const auto is_past = [&](const Record& record) { return (bytes += RecordBytes(record)) >= kSampleBytes; };
  const auto last = std::ranges::find_if(records, is_past);
  Count(Counter::kSampledBytes, bytes);
  Count(Counter::kRebatchedBytes, RebatchedBytes({records.begin(), last == records.end() ? last : last + 1}));
}

}  // namespace

void CountTraffic(const Block& block, std::span<const Record> records, int64_t decode_ns) {
  int64_t bytes = 0;
  for (const Record& record : records) bytes += RecordBytes(record);
  if (block.rows && !records.empty()) bytes = BytesOf(*block.rows) * std::ssize(records) / std::ssize(block.records);
  Count(Counter::kRecordBytes, bytes);
  const auto has_value = [](const Record& record) { return !record.value.empty(); };
  const auto first = std::ranges::find_if(records, has_value);
  if (first != records.end() && first->value.starts_with('{')) Count(Counter::kJsonDecodeNs, decode_ns);
  // The bytes of an unwanted message are gone, and a sample without them would promise too much.
  if (block.has_messages() && bytes > 0 && std::ranges::all_of(records, &Record::is_wanted)) SampleIfDue(records);
}

}  // namespace meltrun::ingest
