#include "table/read/scan.h"

#include <absl/container/flat_hash_set.h>
#include <arrow/util/byte_size.h>

#include <algorithm>

#include "base/units.h"

namespace meltrun::table {
namespace {

using namespace iceberg;

constexpr size_t kRequestsAhead = 32;

// Decodes the first rows of `stream` now.
FileStream Buffered(FileStream stream, int64_t bytes_max) {
  std::deque<FileRows> ready;
  for (int64_t bytes = 0; bytes < bytes_max;) {
    std::optional<FileRows> rows = stream();
    if (!rows) break;
    bytes += arrow::util::TotalBufferSize(*rows->batch) + std::ssize(rows->live) + kKiB;
    ready.push_back(*std::move(rows));
  }
  return [ready = std::move(ready), stream = std::move(stream)]() mutable {
    if (ready.empty()) return stream();
    std::optional<FileRows> rows = std::move(ready.front());
    ready.pop_front();
    return rows;
  };
}

}  // namespace

Scan::Scan(const Table& table, const std::vector<FileTask>& tasks, Options options)
    : table_(table),
      options_(std::move(options)),
      position_deletes_(table),
      equality_deletes_(table),
      splits_(PlanSplits(table.metadata(), tasks, options_.order)) {
  absl::flat_hash_set<const DataFile*> deletes;
  for (const FileTask& task : tasks) {
    position_deletes_.Register(task);
    if (options_.shared_deletes == nullptr) equality_deletes_.Register(task);
    sources_.emplace_back(
        FileTask{task.file, task.position_deletes, {}, task.candidates, task.contents, task.more_deletes},
        (options_.shared_deletes ? *options_.shared_deletes : equality_deletes_).SetsFor(task));
    for (const FilePtr& file : task.position_deletes) deletes.insert(file.get());
    for (const FilePtr& file : task.equality_deletes) deletes.insert(file.get());
  }
  for (const Split& split : splits_) ++sources_[split.task].splits_left;
  absl::flat_hash_set<std::string_view> paths;  // Vectors share a file.
  for (const DataFile* file : deletes) paths.insert(file->path);
  delete_file_count_ = std::ssize(paths);
}

std::optional<Ahead<FileStream>> Scan::Take(size_t& split) {
  const std::scoped_lock lock(mutex_);
  if (next_split_ == splits_.size()) return std::nullopt;
  split = next_split_++;
  std::optional<Ahead<FileStream>> stream;
  if (ahead_.empty()) {
    stream.emplace(nullptr, [this, split] { return Open(splits_[split]); });
  } else {
    stream.emplace(std::move(ahead_.front()));
    ahead_.pop_front();
    bytes_ahead_ -= splits_[split].bytes;
  }
  StartAhead();
  return stream;
}

// It reaches further the longer the scan has run, so that one which stops early has wasted little.
void Scan::StartAhead() {
  const Environment& environment = table_.environment();
  const int64_t bytes_max = environment.memory_bytes / 16;
  const size_t helpers = options_.decodes_ahead ? environment.pool.size() - 1 : 0;
  while (next_split_ + ahead_.size() < splits_.size()) {
    const Split& split = splits_[next_split_ + ahead_.size()];
    ThreadPool* requests = environment.store.RequestPool(sources_[split.task].task.file->path);
    const size_t reach = std::min(requests ? kRequestsAhead : 2 * helpers, 4 * next_split_);
    if (ahead_.size() >= reach || bytes_ahead_ >= options_.enough_ahead || bytes_ahead_ + split.bytes > bytes_max)
      return;
    const int64_t decoded_max =
        requests ? 0 : std::min<int64_t>(32 * kMiB, bytes_max / static_cast<int64_t>(2 * helpers));
    bytes_ahead_ += split.bytes;
    ahead_.emplace_back(requests ? requests : &environment.pool,
                        [this, &split, decoded_max] { return Buffered(Open(split), decoded_max); });
  }
}

FileStream Scan::Open(const Split& split) {
  Source& source = sources_[split.task];
  const Opened& opened = source.opened.Get([&] {
    return Opened{FileReader(table_, source.task.file, source.task.contents, options_.fills_cache),
                  position_deletes_.TakeDead(source.task)};
  });
  FileReader::Request request{options_.columns, options_.filter,       {}, split.starts, options_.compact,
                              &counts_,         source.task.candidates};
  if (!opened.dead.isEmpty())
    request.delete_filters.push_back(PositionDeleteFilter([&]() -> const Bitmap& { return opened.dead; }));
  for (EqualitySet* set : source.equality_sets) request.delete_filters.push_back(set->FilterFor(source.task.file));
  request.delete_filters.append_range(source.task.more_deletes);

  return [&source, stream = opened.reader.Read(std::move(request))]() mutable -> std::optional<FileRows> {
    if (!stream) return std::nullopt;
    if (auto rows = stream()) return rows;
    stream = nullptr;
    if (--source.splits_left > 0) return std::nullopt;
    source.opened.Release();
    for (EqualitySet* set : source.equality_sets) set->FinishTarget();
    return std::nullopt;
  };
}

std::optional<FileRows> Scan::Cursor::Next() {
  std::optional<FileRows> rows;
  while (!stream_ || !(rows = stream_())) {
    std::optional<Ahead<FileStream>> next = scan_.Take(split_);
    if (!next) return std::nullopt;
    stream_ = std::move(next->Get());
  }
  return rows;
}

void Scan::ForEach(const std::function<void(const FileRows&)>& consume) {
  Cursor cursor(*this);
  while (const auto rows = cursor.Next()) consume(*rows);
}

}  // namespace meltrun::table
