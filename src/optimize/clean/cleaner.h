#pragma once

#include <string>
#include <vector>

#include "optimize/clean/policy.h"
#include "table/gc/ownership.h"
#include "table/gc/reachable.h"

namespace meltrun::optimize {

// What one cleaning did or, in a dry run, would do.
struct CleaningReport {
  std::vector<std::string> tags_created;
  std::vector<std::string> data_files_expired;
  int64_t rows_expired = 0;      // The rows in those files, deleted rows included.
  int64_t dangling_deletes = 0;  // Delete files dropped because they applied to no data file.
  int64_t manifests_merged = 0;
  std::vector<int64_t> snapshots_expired;
  std::vector<std::string> refs_expired;
  std::vector<std::string> files_deleted;  // The files of expired snapshots, old metadata files and unused index files.
  std::vector<std::string> orphans_deleted;
  std::vector<std::string> notices;  // What was left alone, and why.

  // For example, "expired 12 snapshots, deleted 40 files". Empty if there was nothing to do.
  std::string Describe(bool dry_run) const;
};

// Cleans one table: creates tags, expires data and snapshots, merges manifests, and deletes unused files. It deletes a
// file only once the table no longer refers to it. Reusing a Cleaner saves reading the same manifests again.
class Cleaner {
 public:
  struct Options {
    bool expires = true;  // Whether to expire snapshots and delete old metadata files.
    bool deletes_orphans = false;
    bool dry_run = false;
    // Whether to put off expiry until some snapshot is a tenth past its time, so that one commit expires many.
    bool is_patient = false;
    // If this is set, the snapshots expire for which it is true, and the policy is ignored. See PlanForcedExpiry.
    std::function<bool(const iceberg::Snapshot&)> must_expire;
  };

  // `folders` tells which folders other tables use, so that their files are not taken for orphans. Cleaners of one
  // catalog's tables may share it.
  explicit Cleaner(std::shared_ptr<table::TableFolders> folders = std::make_shared<table::TableFolders>())
      : folders_(std::move(folders)) {}

  CleaningReport Clean(table::Table& table, const CleaningPolicy& policy, Options options);

 private:
  class Run;  // The state of one call of Clean.

  table::Reachability reachability_;
  std::shared_ptr<table::TableFolders> folders_;
};

}  // namespace meltrun::optimize
