#include "connectors/mirror/staging_branch.h"

#include <fmt/format.h>

#include "table/write/erased_rows.h"

namespace meltrun::ingest::mirror {
namespace {

std::optional<int64_t> HeadOfBranch(const iceberg::TableMetadata& table) {
  const auto ref = table.refs.find(kStagingBranch);
  return ref == table.refs.end() ? std::nullopt : std::optional(ref->second.snapshot_id);
}

}  // namespace

Error BranchWasMoved(const catalog::TableName& name) {
  return Error(fmt::format("another process has moved the branch {} of {}", kStagingBranch, name.ToString()),
               "Run the command again.", ErrorKind::kOvertaken);
}

StagingBranch::StagingBranch(const table::Table& table, bool resumes, table::Annotate annotate)
    : catalog_(table.environment().catalog),
      annotate_(std::move(annotate)),
      snapshot_id_(resumes && table.exists() ? HeadOfBranch(table.metadata()) : std::nullopt),
      environment_(table.environment().WithCatalog(*this)),
      table_(environment_, table.name(), ViewOf(table.version())) {}

StagingBranch::Version StagingBranch::ViewOf(const Version& real) {
  real_ = real;
  if (!real) return std::nullopt;
  const auto view = std::make_shared<iceberg::TableMetadata>(*real->metadata);
  view->refs.clear();
  view->snapshots.clear();
  view->snapshot_log.clear();
  std::erase_if(view->properties, [](const auto& one) {
    return one.first.starts_with("meltrun.") && one.first != table::kErasedProperty;
  });
  if (snapshot_id_) {
    const auto& snapshot = view->snapshots[*snapshot_id_] = real->metadata->snapshots.at(*snapshot_id_);
    view->refs["main"].snapshot_id = snapshot->id;
    view->current_schema_id = snapshot->schema_id.value_or(view->current_schema_id);
  }
  return catalog::TableVersion{real->metadata_location, view};
}

StagingBranch::Version StagingBranch::Load(const TableName& name, const Version& known) {
  const Version real = catalog_.Load(name, real_);
  if (real && known && real->metadata_location == known->metadata_location) return known;
  if (real && snapshot_id_ && HeadOfBranch(*real->metadata) != snapshot_id_) throw BranchWasMoved(name);
  return ViewOf(real);
}

// The branch's earlier snapshot is removed at once. If it expired after the copy was published, some engines would
// delete the files that it had added, since it is no ancestor of main.
iceberg::TableMetadata StagingBranch::WithBranchOf(const iceberg::TableMetadata& view) const {
  iceberg::TableMetadata real = *real_.value_or(catalog::TableVersion()).metadata;
  real.schemas = view.schemas;
  real.last_column_id = view.last_column_id;
  real.last_sequence_number = view.last_sequence_number;
  real.last_updated_ms = view.last_updated_ms;
  real.next_row_id = view.next_row_id;
  if (snapshot_id_) real.snapshots.erase(*snapshot_id_);
  const int64_t id = view.refs.at("main").snapshot_id;
  real.snapshots[id] = view.snapshots.at(id);
  real.refs[kStagingBranch].snapshot_id = id;
  if (annotate_) annotate_(real.properties);
  return real;
}

// A commit that creates the table is passed on as it is.
catalog::CommitResult StagingBranch::Commit(std::vector<catalog::TableUpdate> updates) {
  Invariant(updates.size() == 1);
  catalog::TableUpdate& update = updates[0];
  if (update.base) update = {update.name, real_, WithBranchOf(update.next)};
  const std::optional<int64_t> head = HeadOfBranch(update.next);
  catalog::CommitResult result = catalog_.Commit(std::move(updates));
  if (result.outcome != catalog::Outcome::kCommitted) return result;
  snapshot_id_ = head;
  if (head && HeadOfBranch(*result.versions.at(0).metadata) != head)
    throw BranchWasMoved(table_.name()).As(ErrorKind::kUncertain);
  result.versions[0] = ViewOf(result.versions[0]).value_or(catalog::TableVersion());
  return result;
}

}  // namespace meltrun::ingest::mirror
