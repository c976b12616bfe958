#include "table/index/builder.h"

#include "base/buckets.h"
#include "base/random.h"
#include "iceberg/arrow_types.h"
#include "iceberg/values.h"
#include "table/index/definition.h"
#include "table/read/scan.h"

namespace meltrun::table {
namespace {

using namespace iceberg;

// This keeps a footer, which every lookup reads, within half a megabyte and its list of files.
constexpr int64_t kSidecarRowsMax = int64_t{1} << 28;

// Distributes entries into buckets by their hashes, so that one bucket at a time can be sorted in memory.
class SidecarBuilder {
 public:
  SidecarBuilder(const Table& table, const Field& column, int64_t rows, const std::function<void()>& on_step)
      : table_(table),
        column_(column),
        on_step_(on_step),
        memory_bytes_(table.environment().memory_bytes / 16 / table.environment().pool.size()),
        bucket_count_(1 + rows / std::min(kBucketEntriesMax, memory_bytes_ / 16)),
        buckets_(bucket_count_, memory_bytes_, table.environment().spill_folder) {}

  void AddFile(const FilePtr& file) {
    const uint64_t first_block = Begin({});
    const Type row = Select(table_.metadata().schema().row, {column_.id});
    const FieldPath path = PathOf(row, column_.id);
    Scan(table_, {{file}}, {.columns = row}).ForEach([&](const FileRows& rows) {
      on_step_();
      const ArrayPtr values = ColumnAt(*rows.batch, path);
      files_.back().blocks = (rows.first_position + values->length() + kIndexBlockRows - 1) / kIndexBlockRows;
      for (const IndexEntry entry : EntriesOf(*values, rows.first_position, first_block)) Add(entry);
    });
    files_.back().id = IndexedFileId(table_.metadata(), column_, *file);
  }

  // If it is damaged, its files are left without a sidecar.
  void AddSidecar(const Coverage::Part& part) {
    constexpr uint64_t kGone = UINT64_MAX;
    std::vector<uint64_t> first_blocks(part.sidecar.files().size(), kGone);
    for (const auto& [index, file] : part.files) first_blocks[index] = Begin(part.sidecar.files()[index]);
    int64_t seen = 0;
    const bool is_whole = part.sidecar.ForEach([&](uint32_t hash, size_t file, uint32_t block) {
      if (++seen % kBatchRowsMax == 0) on_step_();
      if (first_blocks[file] != kGone) Add({hash, static_cast<uint32_t>(first_blocks[file] + block)});
    });
    if (is_whole) return;
    for (IndexedFile& file : std::span(files_).last(part.files.size())) file.id = {};
  }

  int64_t Write() {
    if (std::ranges::all_of(files_, [](const IndexedFile& file) { return file.id == Key(); })) return 0;
    const std::string location =
        fmt::format("{}/{}{}", IndexFolder(table_.metadata(), column_.id), RandomUuid(), kSidecarSuffix);
    SidecarWriter writer(table_.environment().store, location, files_);
    std::vector<IndexEntry> entries;
    for (uint64_t bucket = 0; bucket < bucket_count_; ++bucket, entries.clear()) {
      on_step_();
      buckets_.Drain(bucket, [&](IndexEntry entry) { entries.push_back(entry); });
      std::ranges::sort(entries, {}, &IndexEntry::rank);
      entries.erase(std::ranges::unique(entries, {}, &IndexEntry::rank).begin(), entries.end());
      for (const IndexEntry entry : entries) writer.Add(entry);
    }
    return writer.Close();
  }

 private:
  static constexpr int64_t kBucketEntriesMax = int64_t{1} << 18;

  // Returns its first block.
  uint64_t Begin(const IndexedFile& file) {
    if (!files_.empty()) earlier_blocks_ += files_.back().blocks;
    files_.push_back(file);
    return earlier_blocks_;
  }

  // Without most repeats, or a common value would overfill its bucket.
  static std::vector<IndexEntry> EntriesOf(const arrow::Array& values, int64_t first_position, uint64_t first_block) {
    std::vector<IndexEntry> entries;
    if (values.null_count() == values.length()) return entries;
    std::vector<uint64_t> recent(kIndexBlockRows, UINT64_MAX);
    VisitValues(values, [&]<class Stored>(const Stored&, auto value_at) {
      if constexpr (!std::is_same_v<Stored, double> && !std::is_same_v<Stored, bool>) {
        for (int64_t row = 0; row < values.length(); ++row) {
          if (values.IsNull(row)) continue;
          const IndexEntry entry{IndexHash(value_at(row)),
                                 static_cast<uint32_t>(first_block + (first_position + row) / kIndexBlockRows)};
          if (std::exchange(recent[entry.hash % kIndexBlockRows], entry.rank()) != entry.rank())
            entries.push_back(entry);
        }
      }
    });
    return entries;
  }

  void Add(IndexEntry entry) { buckets_.Add(entry.hash * bucket_count_ >> 32U, entry); }

  const Table& table_;
  const Field& column_;
  const std::function<void()>& on_step_;
  const int64_t memory_bytes_;
  const uint64_t bucket_count_;
  Buckets<IndexEntry> buckets_;
  std::vector<IndexedFile> files_;
  uint64_t earlier_blocks_ = 0;  // Of all but the last of those.
};

bool IsMostlyDead(const Coverage::Part& part) {
  uint64_t live = 0;
  uint64_t all = 0;
  for (const auto& [index, file] : std::views::enumerate(part.sidecar.files())) {
    all += file.blocks;
    live += part.files.contains(index) ? file.blocks : 0;
  }
  return 2 * live < all;
}

}  // namespace

// A sidecar is merged once all smaller ones together are half its size. So a lookup asks a logarithmic number of them,
// and an entry is copied as often.
std::optional<IndexTask> IndexTask::Next(const Field& column, Coverage coverage) {
  IndexTask task{column};
  int64_t rows = 0;
  for (const FilePtr& file : coverage.unindexed) {
    if (rows > 0 && rows + file->record_count > kSidecarRowsMax) break;
    rows += task.files.emplace_back(file)->record_count;
  }
  size_t count = 0;
  for (size_t i = 0; const Coverage::Part& part : coverage.parts) {
    if (rows + part.rows > kSidecarRowsMax) break;
    ++i;
    if ((part.rows <= 2 * rows && (i > 1 || !task.files.empty())) || IsMostlyDead(part)) count = i;
    rows += part.rows;
  }
  task.merged.assign_range(coverage.parts | std::views::take(count) | std::views::as_rvalue);
  return task.files.empty() && task.merged.empty() ? std::nullopt : std::optional(std::move(task));
}

int64_t IndexTask::rows() const {
  int64_t total = 0;
  for (const FilePtr& file : files) total += std::clamp<int64_t>(file->record_count, 0, INT32_MAX);
  for (const Coverage::Part& part : merged) total += part.rows;
  return total;
}

int64_t IndexTask::Run(const Table& table, const std::function<void()>& on_step) const {
  SidecarBuilder builder(table, column, rows(), on_step);
  std::exception_ptr failure;
  for (const FilePtr& file : files) {
    on_step();
    try {
      builder.AddFile(file);
    } catch (const Error&) {
      if (!failure) failure = std::current_exception();
    }
  }
  std::vector<std::string> replaced;
  for (const Coverage::Part& part : merged) {
    builder.AddSidecar(part);
    replaced.push_back(part.sidecar.location());
  }
  const int64_t bytes = builder.Write();
  table.environment().store.DeleteAll(replaced);
  if (failure) std::rethrow_exception(failure);
  return bytes;
}

// The listing comes before the table is loaded, so no sidecar in it is for files that are newer than the table.
std::vector<std::string> UnusedSidecars(Table& table, bool reads_whole) {
  if (!HasEverHadIndexes(table.metadata())) return {};
  std::set<std::string> unused;
  for (const storage::ObjectInfo& listed : table.environment().store.List(IndexesFolder(table.metadata()))) {
    if (listed.location.ends_with(kSidecarSuffix)) unused.insert(listed.location);
  }
  if (unused.empty()) return {};
  table.Refresh();
  const std::vector<FilePtr> files = ListFiles(table, table.current_snapshot()).data;
  for (const FieldPath& column : IndexedColumns(table.metadata(), table.metadata().schema().row)) {
    for (const Coverage::Part& part : Coverage::Of(table, *column.field, files).parts) {
      if (!reads_whole || part.sidecar.IsIntact()) unused.erase(part.sidecar.location());
    }
  }
  return {unused.begin(), unused.end()};
}

}  // namespace meltrun::table
