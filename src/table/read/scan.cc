#include "table/read/scan.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/units.h"

namespace meltrun::table {
namespace {

using namespace iceberg;

// Row groups are joined into splits of at least this size, so that a split's set-up stays cheap beside its work.
constexpr int64_t kSplitBytes = 2 * kMiB;

void ClearDead(const Bitmap& dead, int64_t first_position, std::span<uint8_t> live) {
  auto position = dead.begin();
  if (!position.move_equalorlarger(first_position)) return;
  for (const auto end = dead.end(); position != end && *position - first_position < live.size(); ++position) {
    live[*position - first_position] = 0;
  }
}

}  // namespace

BatchPtr ScannedRows::LiveRows() const {
  if (live.empty()) return batch;
  std::vector<int32_t> kept(live.size());
  size_t count = 0;
  for (int32_t row = 0; row < std::ssize(live); ++row) {
    kept[count] = row;
    count += live[row];
  }
  return count == live.size() ? batch : TakeRows(batch, std::span(kept).first(count));
}

Scan::Scan(const Table& table, const std::vector<FileTask>& tasks, Options options)
    : table_(table), options_(std::move(options)), position_deletes_(table), equality_deletes_(table) {
  for (const FileTask& task : tasks) AddSplits(sources_.emplace_back(task, equality_deletes_.Register(task)));
}

// The ranges cover every offset once, so wrong split offsets in a manifest cost only parallelism.
void Scan::AddSplits(Source& source) {
  const size_t before = splits_.size();
  int64_t begin = 0;
  for (const int64_t offset : source.task.file->split_offsets) {
    if (offset < begin + kSplitBytes) continue;
    splits_.push_back({&source, {begin, offset}});
    begin = offset;
  }
  splits_.push_back({&source, {begin}});
  source.splits_left = splits_.size() - before;
}

FileReader::Request Scan::RequestFor(const Source& source) const {
  std::vector<int> examined = options_.filters_rows ? options_.filter.FieldIds() : std::vector<int>();
  for (const EqualitySet* set : source.equality_sets) examined.append_range(set->field_ids());
  FileReader::Request request{options_.columns, options_.filter};
  AddMissingFields(request.columns, examined, table_.metadata());
  for (const Field& field : options_.columns.fields) {
    if (options_.keeps_dictionaries && field.type.id == TypeId::kString && !std::ranges::contains(examined, field.id)) {
      request.dictionary_ids.push_back(field.id);
    }
  }
  return request;
}

Scan::Stream Scan::Open(size_t split) {
  Source& source = *splits_[split].source;
  const Opened& opened = source.opened.Get(
      [&] { return Opened{FileReader(table_, source.task.file), position_deletes_.DeadPositions(source.task)}; });
  const FileReader::Request request = RequestFor(source);
  return [this, &source, &opened, row = request.columns,
          stream = opened.reader.Read(request, splits_[split].range)]() mutable -> std::optional<ScannedRows> {
    if (!stream) return std::nullopt;
    if (const auto rows = stream()) {
      rows_read_ += rows->batch->num_rows();
      return Merge(source, opened.dead, row, *rows);
    }
    stream = nullptr;
    if (--source.splits_left == 0) source.opened.Release();
    return std::nullopt;
  };
}

ScannedRows Scan::Merge(const Source& source, const Bitmap& dead, const Type& row, const FileRows& rows) const {
  std::vector<int> wanted(options_.columns.fields.size());
  std::ranges::iota(wanted, 0);
  ScannedRows merged{Unwrap(rows.batch->SelectColumns(wanted)), rows.first_position};
  const bool filters = options_.filters_rows && options_.filter.op != Predicate::Op::kTrue;
  if (dead.isEmpty() && source.equality_sets.empty() && !filters) return merged;

  merged.live.assign(rows.batch->num_rows(), 1);
  ClearDead(dead, rows.first_position, merged.live);
  for (EqualitySet* set : source.equality_sets)
    set->Apply(row, *rows.batch, source.task.file->sequence_number, merged.live);
  if (filters) options_.filter.Evaluate(row, *rows.batch, merged.live);
  return merged;
}

std::optional<ScannedRows> Scan::Cursor::Next() {
  std::optional<ScannedRows> rows;
  while (!stream_ || !(rows = stream_())) {
    const size_t next = scan_.next_split_++;
    if (next >= scan_.split_count()) return std::nullopt;
    split_ = next;
    stream_ = scan_.Open(next);
  }
  return rows;
}

void Scan::ForEach(const std::function<void(const ScannedRows&)>& consume) {
  Cursor cursor(*this);
  while (const auto rows = cursor.Next()) consume(*rows);
}

}  // namespace meltrun::table
