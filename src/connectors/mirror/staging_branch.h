#pragma once

#include "pipeline/hold.h"
#include "table/write/retype.h"

namespace meltrun::ingest::mirror {

// Marks the snapshots of the branch, whose rows the source has never had as a whole.
inline constexpr const char* kStagedSummaryKey = "meltrun.unfinished-copy";

// Shows a table's staging branch as if it were the table's main branch, with a schema of its own, so that a TableWriter
// can write to it. The branch keeps only its latest snapshot, and the writer's changes to properties are dropped.
class StagingBranch final : catalog::Catalog {
 public:
  // With `resumes`, the branch goes on from the snapshot that it has now. Otherwise it starts empty, and its first
  // commit replaces any that exists. `annotate` edits the real table's properties in each commit.
  StagingBranch(const table::Table& table, bool resumes, table::Annotate annotate = nullptr);

  table::Table& table() { return table_; }
  // The snapshot that the branch has, if any.
  std::optional<int64_t> snapshot_id() const { return snapshot_id_; }

 private:
  using TableName = catalog::TableName;
  using Version = std::optional<catalog::TableVersion>;

  Version ViewOf(const Version& real);
  iceberg::TableMetadata WithBranchOf(const iceberg::TableMetadata& view) const;

  Version Load(const TableName& name, const Version& known) override;
  catalog::CommitResult Commit(std::vector<catalog::TableUpdate> updates) override;
  std::string NewTableLocation(const TableName& name) override { return catalog_.NewTableLocation(name); }
  std::vector<TableName> ListTables(const std::optional<std::string>& space) override {
    return catalog_.ListTables(space);
  }
  bool Register(const TableName& name, const std::string& location) override {
    return catalog_.Register(name, location);
  }
  bool Rename(const TableName& from, const TableName& to) override { return catalog_.Rename(from, to); }
  bool Drop(const TableName& name) override { return catalog_.Drop(name); }

  catalog::Catalog& catalog_;
  const table::Annotate annotate_;
  std::optional<int64_t> snapshot_id_;
  Version real_;  // The version that was shown last.
  const table::Environment environment_;
  table::Table table_;
};

// The error for a copy whose branch is no longer as the copy has left it.
Error BranchWasMoved(const catalog::TableName& name);

}  // namespace meltrun::ingest::mirror
