#include "table/claims.h"

#include <fmt/format.h>
#include <sys/file.h>

#include <array>

#include "base/hash.h"
#include "base/random.h"

namespace meltrun::table {
namespace {

std::filesystem::path ClaimsFolder(const Table& table) {
  return table.environment().cache_folder / "claims" / fmt::format("{:016x}", Hash64(table.metadata().uuid));
}

std::string ClaimPrefix(Claim::Kind kind) {
  return std::array{"turn_", "snapshot_", "keys_"}.at(static_cast<size_t>(kind));
}

bool IsLocked(const std::filesystem::path& path) try {
  return flock(File(path, O_RDONLY).descriptor(), LOCK_SH | LOCK_NB) != 0;
} catch (const Error&) {
  return false;
}

}  // namespace

Claim::Claim(const Table& table, Kind kind, int64_t value) {
  if (!table.exists()) return;
  const std::filesystem::path draft = ClaimsFolder(table) / RandomUuid();
  try {
    std::filesystem::create_directories(draft.parent_path());
    path_ = draft;
    flock(file_.emplace(draft, O_RDWR | O_CREAT | O_EXCL).descriptor(), LOCK_EX);
    // It gets its name only now, or it could be taken for one that a dead process left.
    path_.replace_filename(fmt::format("{}{}_{}", ClaimPrefix(kind), value, draft.filename().native()));
    std::filesystem::rename(draft, path_);
  } catch (const std::exception&) {
    file_.reset();
  }
}

Claim::~Claim() {
  std::error_code ignored;
  std::filesystem::remove(path_, ignored);
}

std::vector<int64_t> Claim::Held(const Table& table, Kind kind) {
  std::vector<int64_t> values;
  if (!table.exists()) return values;
  const std::string prefix = ClaimPrefix(kind);
  std::error_code ignored;
  for (std::filesystem::directory_iterator entry(ClaimsFolder(table), ignored), end; entry != end;
       entry.increment(ignored)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with(prefix)) continue;
    if (IsLocked(entry->path())) {
      values.push_back(std::strtoll(&name[prefix.size()], nullptr, 10));
    } else {
      std::filesystem::remove(entry->path(), ignored);
    }
  }
  return values;
}

}  // namespace meltrun::table
