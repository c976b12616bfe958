#pragma once

#include <optional>
#include <string>

#include "iceberg/metadata.h"

namespace meltrun::ingest {

// Says that a mirror keeps a table at its last good snapshot, while the pipeline's other tables go on.
//
// A query that reads a held table must read the others as they were when the hold began. That time is the hold's
// "moment". Each table's first commit after a moment tags the snapshot before it, and raises the table's
// PipelineState::passed_moment. So a table that has neither is still as it was.
struct Hold {
  enum class Kind {
    kCopying,
    kStalled,  // A copy waits for something in the source.
    kStopped,  // The table has a fault that the user must fix.
  };
  // How far a copy has come.
  struct Progress {
    int64_t rows = 0;
    double share = 0;  // From 0 to 1.
    std::optional<int64_t> expected_end_ms;

    // It has a table property of its own. A copy commits often, and a REST catalog could let that undo a command.
    static std::optional<Progress> In(const Properties& properties);
    void Store(Properties& properties) const;
    bool operator==(const Progress&) const = default;
  };
  // The moment of a table that has never been in step with the others.
  static constexpr int64_t kNoMoment = 0;

  Kind kind = Kind::kCopying;
  std::string reason;  // Without any value of a row.
  std::string remedy;
  int64_t moment = kNoMoment;  // A later one is larger.
  std::optional<Progress> progress;

  static Hold FromJson(const Json& json);
  Json ToJson() const;
  // "copying", "stalled" or "stopped".
  std::string_view state() const;
  // Completes "the table ...", like "is being copied (40% done), because it is new".
  std::string ToString() const;
  bool operator==(const Hold&) const = default;
};

// The branch that holds an unfinished copy, and so keeps its files from being cleaned up.
inline constexpr const char* kStagingBranch = "meltrun-copy";
// The names of the tags that keep a moment start with this.
inline constexpr std::string_view kMomentTagPrefix = "meltrun-hold-";
inline std::string TagOfMoment(int64_t moment) { return std::string(kMomentTagPrefix) + std::to_string(moment); }
inline constexpr const char* kProgressProperty = "meltrun.copy-progress";
// Removes that branch, those tags and that property from a table that is no longer mirrored.
void RemoveRefsOfMirror(iceberg::TableMetadata& table);

}  // namespace meltrun::ingest
