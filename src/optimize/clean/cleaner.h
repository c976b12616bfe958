#pragma once

#include <optional>
#include <string>
#include <vector>

#include "optimize/clean/policy.h"
#include "table/ownership.h"
#include "table/reachable.h"

namespace meltrun::optimize {

struct CleaningReport {
  std::vector<std::string> tags_created;
  std::vector<std::string> data_files_expired;
  int64_t rows_expired = 0;  // As stored, deleted ones included.
  int64_t dangling_deletes = 0;
  int64_t manifests_merged = 0;
  std::vector<int64_t> snapshots_expired;
  std::vector<std::string> refs_expired;
  std::vector<std::string> files_deleted;  // Those of expired snapshots, old metadata files and unused sidecars.
  std::vector<std::string> orphans_deleted;
  std::vector<std::string> notices;  // What was left alone, and why.

  // "expired 12 snapshots, deleted 40 files". Empty if there was nothing to do.
  std::string Describe(bool dry_run) const;
};

// Cleans one table, as often as it is asked to. It deletes a file only after a commit has made it unreachable.
class Cleaner {
 public:
  struct Options {
    bool expires = true;
    bool deletes_orphans = false;
    bool dry_run = false;
  };

  explicit Cleaner(std::shared_ptr<table::TableFolders> folders = std::make_shared<table::TableFolders>())
      : folders_(std::move(folders)) {}

  CleaningReport Clean(table::Table& table, const CleaningPolicy& policy, Options options);

 private:
  class Run;

  table::Reachability reachability_;
  std::shared_ptr<table::TableFolders> folders_;
};

}  // namespace meltrun::optimize
