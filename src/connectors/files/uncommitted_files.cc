#include "connectors/files/uncommitted_files.h"

#include "base/error.h"
#include "storage/stores.h"

namespace meltrun::ingest {

void UncommittedFiles::Add(const std::string& stream, FoundFile file) {
  files_.try_emplace(stream, Entry{.added = ++added_}).first->second.file = std::move(file);
}

void UncommittedFiles::Remove(const std::function<bool(const std::string&)>& is_committed) {
  std::erase_if(files_, [&](const auto& entry) { return is_committed(entry.first); });
}

bool UncommittedFiles::IsAnyGone(int64_t now_ms) {
  constexpr size_t kObjectsAtOnce = 8;
  if (now_ms < files_due_ms_) return false;
  files_due_ms_ = now_ms + 1'000;
  std::vector<Entry*> objects;
  for (Entry& entry : files_ | std::views::values) {
    if (storage::IsRemote(entry.file.path)) {
      objects.push_back(&entry);
    } else if (IsGone(entry.file)) {
      return true;
    }
  }
  if (objects.empty() || now_ms < objects_due_ms_) return false;
  objects_due_ms_ = now_ms + 10'000;
  (*std::ranges::min_element(objects, {}, &Entry::added))->checked_ms = -1;
  std::ranges::sort(objects, {}, &Entry::checked_ms);
  return std::ranges::any_of(objects | std::views::take(kObjectsAtOnce), [&](Entry* entry) {
    entry->checked_ms = now_ms;
    return IsGone(entry->file);
  });
}

bool UncommittedFiles::IsGone(const FoundFile& file) const try {
  if (storage::IsRemote(file.path)) return store_.ReadTail(file.path, 1).file_size != file.stamp.size;
  const FileStamp now = FileStamp::Of(File(file.path, O_PATH));
  return now.identity != file.stamp.identity || now.size < file.stamp.size;
} catch (const Error&) {
  return true;
}

}  // namespace meltrun::ingest
