#include "connectors/files/known_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <ranges>

#include "storage/stores.h"

namespace meltrun::ingest {
namespace {

constexpr const char* kTraceMember = "file";
constexpr const char* kLocationMember = "path";

// The positions of some deleted files are kept, since the files may come back, and a rollback that would need one of
// them must be refused.
constexpr size_t kGoneFilesKept = 32;

// Positions that earlier releases stored have no samples, but only a hash of the first line, or of the end of a Parquet
// or Avro file.
std::string UnsampledStartKey(const Json& position) {
  return OptionalMember<std::string>(position, position.contains("head") ? "head" : "hash").value_or("");
}

std::string IdentityKey(uint32_t identity) { return identity == 0 ? "" : fmt::format("identity {}", identity); }

}  // namespace

FileTrace FileTrace::In(const Json& position) {
  constexpr size_t kDigits = 8;
  const std::string text = OptionalMember<std::string>(position, kTraceMember).value_or("");
  FileTrace trace;
  if (text.size() <= 2 * kDigits) return trace;
  std::from_chars(text.data(), &text[kDigits], trace.root, 16);
  std::from_chars(&text[kDigits], &text[2 * kDigits], trace.identity, 16);
  std::from_chars(&text[2 * kDigits], &text[text.size()], trace.changed_ms, 16);
  return trace;
}

Json KnownFiles::MembersFor(const std::string& stream, const std::string& location, const FileTrace& trace) {
  Json members = {{kTraceMember, fmt::format("{:08x}{:08x}{:x}", trace.root, trace.identity, trace.changed_ms)}};
  if (location != stream) members[kLocationMember] = location;
  return members;
}

std::string KnownFiles::LocationOf(const std::string& stream, const Json& position) {
  return OptionalMember<std::string>(position, kLocationMember).value_or(stream);
}

void KnownFiles::Load(const table::Positions& positions) {
  std::vector<KnownFile*> loaded;
  for (const auto& [stream, position] : positions) {
    if (!stream.starts_with("file:") && !stream.starts_with("pipe:") && !storage::IsRemote(stream)) continue;
    loaded.push_back(&(files_[stream] = {.stream = stream, .position = position}));
  }
  // Among several files with one location, the most recently changed has replaced the others.
  std::ranges::stable_sort(loaded, {}, [](KnownFile* file) { return FileTrace::In(file->position).changed_ms; });
  for (KnownFile* file : loaded) {
    Move(*file, LocationOf(file->stream, file->position), /*now_ms=*/0);
    AddToIndex(*file, Json::object());
  }
}

KnownFile* KnownFiles::Find(const std::string& stream) {
  const auto found = files_.find(stream);
  return found == files_.end() ? nullptr : &found->second;
}

KnownFile* KnownFiles::At(const std::string& location) {
  const auto found = by_location_.find(location);
  return found == by_location_.end() ? nullptr : found->second;
}

KnownFile* KnownFiles::LastMovedFrom(const std::string& location) {
  KnownFile* last = nullptr;
  // A stream's name is its first location, optionally followed by a space and a number.
  for (auto& [stream, file] : std::ranges::subrange(files_.lower_bound(location), files_.lower_bound(location + '!'))) {
    if (file.location == location || file.replaced_ms || LocationOf(stream, file.position) == stream) continue;
    if (!last || FileTrace::In(file.position).changed_ms > FileTrace::In(last->position).changed_ms) last = &file;
  }
  return last;
}

std::vector<KnownFile*> KnownFiles::SimilarTo(uint32_t identity, const Json& start) const {
  // Any number of files may start alike, and checking each one that still exists costs a read.
  constexpr int64_t kPresentMax = 16;
  std::vector<KnownFile*> similar;
  std::set<const KnownFile*> added;
  const auto add = [&](const Index& index, const std::string& key, int64_t most) {
    const auto found = index.find(key);
    if (found == index.end()) return;
    for (KnownFile* file : found->second | std::views::reverse | std::views::take(most)) {
      if (added.insert(file).second) similar.push_back(file);
    }
  };
  add(by_start_or_identity_, IdentityKey(identity), kPresentMax);
  const RecordSamples samples = RecordSamples::In(start);
  for (const std::string& key : {samples.StartKey(2), samples.StartKey(1), UnsampledStartKey(start)}) {
    add(missing_by_start_, key, INT64_MAX);
    add(by_start_or_identity_, key, kPresentMax);
  }
  return similar;
}

void KnownFiles::AddToIndex(KnownFile& file, const Json& position_before) {
  if (file.stream.starts_with("pipe:")) return;
  const auto add = [&](const auto& key_of) {
    const std::string key = key_of(file.position);
    if (!key.empty() && key != key_of(position_before)) by_start_or_identity_[key].push_back(&file);
  };
  add([](const Json& position) { return IdentityKey(FileTrace::In(position).identity); });
  add([](const Json& position) { return RecordSamples::In(position).StartKey(2); });
}

KnownFile& KnownFiles::Advance(const std::string& stream, const std::string& location, Json position, int64_t now_ms) {
  KnownFile& file = files_.try_emplace(stream, KnownFile{.stream = stream, .position = Json::object()}).first->second;
  if (file.location != location) Move(file, location, now_ms);
  const Json before = std::exchange(file.position, std::move(position));
  AddToIndex(file, before);
  return file;
}

void KnownFiles::Move(KnownFile& file, const std::string& location, int64_t now_ms) {
  if (At(file.location) == &file) by_location_.erase(file.location);
  if (KnownFile* other = std::exchange(by_location_[location], &file)) {
    other->replaced_ms = now_ms;
    replaced_.insert(other);
  }
  replaced_.erase(&file);
  file.location = location;
  file.replaced_ms.reset();
  file.is_missing = false;
}

void KnownFiles::NoteListing(const std::set<std::string>& locations) {
  has_new_listing_ = true;
  missing_by_start_.clear();
  for (KnownFile& file : files_ | std::views::values) {
    file.is_missing = !locations.contains(file.location) && !file.stream.starts_with("pipe:");
    if (!file.is_missing) continue;
    const std::string key = RecordSamples::In(file.position).StartKey(2);
    missing_by_start_[key.empty() ? UnsampledStartKey(file.position) : key].push_back(&file);
  }
}

std::vector<std::string> KnownFiles::Forget(int64_t replaced_until_ms,
                                            const std::function<bool(const KnownFile&)>& is_gone,
                                            const std::set<std::string>& in_use) {
  std::vector<KnownFile*> gone;
  if (std::exchange(has_new_listing_, false)) {
    for (KnownFile& file : files_ | std::views::values) {
      if (file.is_missing && !file.replaced_ms && is_gone(file)) gone.push_back(&file);
    }
    std::ranges::stable_sort(gone, {}, [](KnownFile* file) { return FileTrace::In(file->position).changed_ms; });
    gone.resize(gone.size() - std::min(gone.size(), kGoneFilesKept));
  }
  std::ranges::copy_if(replaced_, std::back_inserter(gone),
                       [&](KnownFile* file) { return file->replaced_ms <= replaced_until_ms; });
  std::erase_if(gone, [&](KnownFile* file) { return in_use.contains(file->stream); });
  if (gone.empty()) return {};

  const std::set<KnownFile*> forgotten(std::from_range, gone);
  for (Index* index : {&by_start_or_identity_, &missing_by_start_}) {
    for (std::vector<KnownFile*>& files : *index | std::views::values)
      std::erase_if(files, [&](KnownFile* file) { return forgotten.contains(file); });
    std::erase_if(*index, [](const auto& entry) { return entry.second.empty(); });
  }
  std::vector<std::string> streams;
  for (KnownFile* file : gone) {
    if (At(file->location) == file) by_location_.erase(file->location);
    replaced_.erase(file);
    files_.erase(streams.emplace_back(file->stream));
  }
  return streams;
}

}  // namespace meltrun::ingest
