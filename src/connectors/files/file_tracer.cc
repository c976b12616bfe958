#include "connectors/files/file_tracer.h"

#include <algorithm>
#include <ranges>

#include "base/datetime.h"
#include "connectors/files/file_names.h"
#include "storage/stores.h"

namespace meltrun::ingest {
namespace {

// Two files that share a prefix of this length are not alike by chance.
constexpr int64_t kDistinctiveBytes = kKiB;

// A sort key that puts the oldest file of a rotation series first.
auto RotationOrder(const SourceFile& file) {
  return std::tuple(file.stamp.modified_ns, -RotationNumberOf(file.location), std::string_view(file.location));
}

}  // namespace

bool FileTracer::IsInPlace(const KnownFile& known) const {
  if (known.replaced_ms) return false;
  const std::optional<SourceFile> there = opener_.Find(known.location);
  if (!there) return false;
  const auto finished = finished_.find(known.location);
  const bool is_untouched = finished != finished_.end() && finished->second == there->stamp && there->stamp.size > 0 &&
                            FileTrace::In(known.position).changed_ms == there->stamp.changed_ns / kMillisecond;
  return is_untouched || opener_.MatchesPosition(*there, known.position);
}

FileTracer::Origin FileTracer::OriginOf(const SourceFile& file, const Json& start, bool appends) const {
  using Kind = Origin::Kind;
  Origin best;
  for (KnownFile* known : known_.SimilarTo(file.stamp.identity, start)) {
    if (known == known_.At(file.location)) continue;
    const uint32_t identity = FileTrace::In(known->position).identity;
    const int64_t offset = known->position.at("offset");
    const bool is_same_file = identity != 0 && identity == file.stamp.identity;
    const bool has_no_identity = identity == 0 || file.stamp.identity == 0;
    const bool is_named_after = IsNamedAfter(file.location, known->location);
    if (is_same_file && opener_.MatchesPosition(file, known->position)) return {Kind::kMoved, known};
    if (!is_same_file) {
      // A new file may well have the few bytes that a deleted one had, or repeat an earlier state of keyed rows.
      if (!is_named_after && !has_no_identity && (!appends || offset < kDistinctiveBytes)) continue;
      if (FolderColumnsOf(file.location) != FolderColumnsOf(known->location)) continue;
    }
    if (IsInPlace(*known)) {
      if (best.kind == Kind::kNone && (is_named_after || file.stamp.identity == 0)) best = {Kind::kMayBeMoving, known};
    } else if (!is_same_file && opener_.MatchesPosition(file, known->position)) {
      if (best.kind != Kind::kMoved || best.known->position.at("offset") < offset) best = {Kind::kMoved, known};
    } else if (best.kind != Kind::kMoved && is_same_file) {
      best = {Kind::kMovedEdited, known};
    } else if (best.kind != Kind::kMoved && identity != 0 && IsRotatedName(file.location, known->location) &&
               opener_.Find(known->location)) {
      const bool is_early = !file.is_sealed && file.stamp.size < offset;
      best = {is_early ? Kind::kRotatedEarly : Kind::kMovedEdited, known};
    }
  }
  return best;
}

const std::vector<SourceFile>& FileTracer::FilesBeside(const SourceFile& file) {
  const bool is_remote = storage::IsRemote(file.location);
  const std::filesystem::path folder = is_remote ? "" : storage::LocalPath(file.location).parent_path();
  const auto [listing, is_new] = listings_.try_emplace(folder);
  if (!is_new || is_remote) return listing->second;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(folder, unreadable)) {
    if (!entry.is_regular_file(unreadable)) continue;
    if (std::optional<SourceFile> found = opener_.Find(storage::LocalLocation(entry.path()))) {
      found->handle.reset();
      listing->second.push_back(*std::move(found));
    }
  }
  return listing->second;
}

std::vector<SourceFile> FileTracer::RotatedFrom(const KnownFile& known, const SourceFile& successor,
                                                const std::deque<SourceFile>& queued) {
  const uint32_t identity = FileTrace::In(known.position).identity;
  const auto is_same_file = [&](const SourceFile& file) { return identity != 0 && file.stamp.identity == identity; };
  std::map<std::string, SourceFile> related;  // By location.
  const auto add_related = [&](const auto& files, bool is_queued) {
    for (const SourceFile& file : files) {
      if (file.is_pipe || !file.stream.empty()) continue;
      if (!is_same_file(file) && !IsNamedAfter(file.location, successor.location)) continue;
      if (file.location == successor.location) continue;
      if (!is_same_file(file) && FolderColumnsOf(file.location) != FolderColumnsOf(successor.location)) continue;
      const auto [added, is_new] = related.try_emplace(file.location, file);
      if (is_new && !is_queued) added->second.root = successor.root;
    }
  };
  add_related(queued, /*is_queued=*/true);
  add_related(FilesBeside(successor), /*is_queued=*/false);

  std::vector<SourceFile> files(std::from_range, related | std::views::values);
  std::ranges::stable_partition(files, is_same_file);
  const auto moved = std::ranges::find_if(files, [&](const SourceFile& file) {
    const KnownFile* owner = known_.At(file.location);
    return opener_.MatchesPosition(file, known.position) &&
           (is_same_file(file) || owner == nullptr || !IsInPlace(*owner));
  });
  if (moved == files.end()) return {};
  std::vector<SourceFile> rotated = {*moved};
  for (const SourceFile& file : files) {
    if (IsRotatedName(file.location, successor.location) && AreInSameSeries(file.location, moved->location) &&
        RotationOrder(file) > RotationOrder(*moved))
      rotated.push_back(file);
  }
  std::ranges::sort(rotated, {}, RotationOrder);
  return rotated;
}

}  // namespace meltrun::ingest
