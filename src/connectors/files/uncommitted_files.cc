#include "connectors/files/uncommitted_files.h"

#include <absl/strings/match.h>

#include "base/error.h"
#include "storage/stores.h"

namespace meltrun::ingest {

void UncommittedFiles::Remove(const std::function<bool(const std::string&)>& is_committed) {
  std::erase_if(files_, [&](const auto& entry) { return is_committed(entry.first); });
}

bool UncommittedFiles::IsAnyAtRisk(int64_t now_ms) {
  constexpr size_t kReadsMax = 8;  // These cost less than one listing.
  if (now_ms < files_due_ms_) return false;
  files_due_ms_ = now_ms + 1'000;
  std::map<std::string, FoundFile> objects;
  for (const FoundFile& file : files_ | std::views::values) {
    if (!storage::IsRemote(file.path) && IsGone(file)) return true;
    if (storage::IsRemote(file.path) && now_ms >= objects_due_ms_) objects[file.path] = file;
  }
  if (objects.empty()) return false;
  objects_due_ms_ = now_ms + 10'000;
  if (objects.size() > kReadsMax) RemoveListed(objects);
  return objects.size() > kReadsMax ||
         std::ranges::any_of(objects | std::views::values, [&](const FoundFile& file) { return IsGone(file); });
}

// Lists one page after the first of `objects`, which are by their locations, and removes those that it has unchanged.
void UncommittedFiles::RemoveListed(std::map<std::string, FoundFile>& objects) const try {
  constexpr size_t kPage = 1000;
  const std::string first = objects.begin()->first;
  const std::string common(absl::FindLongestCommonPrefix(first, objects.rbegin()->first));
  if (std::ranges::count(common, '/') < 3) return;  // They are in different buckets.
  for (const storage::ObjectInfo& listed : store_.ListSome(common.substr(0, common.rfind('/')), {first, kPage})) {
    const auto found = objects.find(listed.location);
    if (found != objects.end() && found->second.stamp.size == listed.size_bytes) objects.erase(found);
  }
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): the objects stay unchecked.
}

bool UncommittedFiles::IsGone(const FoundFile& file) const try {
  if (storage::IsRemote(file.path)) return store_.ReadTail(file.path, 1).file_size != file.stamp.size;
  const FileStamp now = FileStamp::Of(File(file.path, O_PATH));
  return now.identity != file.stamp.identity || now.size < file.stamp.size;
} catch (const Error&) {
  return true;
}

}  // namespace meltrun::ingest
