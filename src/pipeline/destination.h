#pragma once

#include <optional>

#include "base/ahead.h"
#include "pipeline/position_tracker.h"
#include "pipeline/route.h"

namespace meltrun::ingest {

// One table that a pipeline writes, with its transforms and the changes and positions that wait for its next commit.
// Feeds add to it, and the driver commits it.
class Destination {
 public:
  // Edits a table's properties in each of its commits. See is_announced.
  using StoreState = std::function<void(Properties&, bool is_announced)>;
  // What all destinations of a pipeline have in common.
  struct Common {
    PipelinesTable pipelines;
    int64_t pending_bytes = 0;  // The sum of theirs.
    bool is_dry_run = false;    // Whether no table may be changed.
  };

  // `route` is the pipeline's route number `route_index`. It and `common` must outlive this. `table` need not exist
  // yet, and `store_state` may be null.
  Destination(Common& common, size_t route_index, const Route& route, std::unique_ptr<table::Table> table,
              StoreState store_state);

  size_t route_index() const { return route_index_; }
  const Route& route() const { return route_; }
  const catalog::TableName& name() const { return name_; }
  // These two wait for a commit that is under way.
  table::Table& table();
  PositionTracker& positions();
  // See table::Tombstones. No commit may be under way.
  const table::Table& tombstones() const { return writer_.tombstones(); }
  // The same as positions().Stored(key), but it does not wait, and so may be from before a commit that is under way.
  const Json& StoredPosition(const std::string& key) const { return positions_.Stored(key); }

  // Throws if the table has been written with transforms that the route contradicts. With `applies_new_rules`, it then
  // drops or masks the stored values that the route's rules are new to, and may return a notice of that.
  std::optional<std::string> AdoptTable(bool applies_new_rules);

  // Describes the changes that follow. `annotate`, which may be null, edits the table's properties in their commits.
  // Throws, and changes nothing, if the table cannot take the rows that come out of `transforms`.
  void SetSchema(TransformChain transforms, table::Annotate annotate);
  // The columns of the rows after their transforms. There are none before SetSchema.
  const iceberg::Type& row() const { return transforms_.output().row; }
  // See TableWriter::DropColumn.
  void DropColumn(const std::string& name, std::function<bool(const Properties&)> is_done);

  // Transforms `changes` and keeps them for the next commit. Returns how many rows were filtered out.
  int64_t Add(table::ChangeBatch changes);
  // The two halves of Add. In place of the first, which throws for a bad row, a feed may use an equal TransformChain.
  int64_t Transform(table::ChangeBatch& changes) { return transforms_.ApplyToRows(changes); }
  void AddTransformed(table::ChangeBatch changes);
  // For what a feed has transformed by itself, or what needs no transforms. `use` is given the table's writer.
  void Write(const std::function<void(table::TableWriter&)>& use);
  // Asks for a commit even if no rows are added, as when only the columns or the properties have changed.
  void MarkChanged() { is_marked_changed_ = true; }

  // Discards all that waits for a commit. Until Release, the table is shown to readers without a tail.
  void Hold();
  void Release() { is_held_ = false; }
  // Says that the pipeline has removed its state from the table, and its position in `stream`.
  void Disown(const std::string& stream);
  bool is_held() const { return is_held_; }
  // Stores the pipeline's state in properties that are committed to the table by other means. Any thread may call it.
  const StoreState& store_state() const { return store_state_; }

  // Whether anything but positions waits for a commit.
  bool has_changes() const { return is_marked_changed_ || writer_.has_pending() || pending_bytes() > 0; }
  // The memory that the waiting changes take.
  int64_t pending_bytes() const { return writer_.pending_bytes() + transforms_.held_bytes(); }
  // False while the table neither exists nor has columns to be created with.
  bool can_commit() const { return table_->exists() || !row().fields.empty(); }
  // Moves the waiting changes from memory to disk.
  void Spill();

  // Whether the table is known to have stored the pipeline's state, from which readers learn whom to ask for its tail.
  bool is_announced() const { return is_announced_; }
  void MarkAnnounced() { is_announced_ = true; }
  // What a commit with the positions `more` would do now, for readers. The table must exist. Returns nothing if some of
  // the waiting changes are no longer in memory, or need rows that cannot be read.
  std::optional<table::Tail> MakeTail(table::Positions more);
  // See TableWriter::FindReplacedRows.
  void FindReplacedRows();

  // Whether only positions wait, and they can be stored as quiet ranges in place of a commit.
  bool IsQuiet() const;

  // Starts a commit on `threads`. If that is null, whoever waits for the commit makes it. Returns false if there is
  // nothing to commit. Nothing may be added until FinishCommit.
  bool BeginCommit(ThreadPool* threads);
  // Waits for the commit, and throws if it has failed. After a table::LostValue the changes still wait, and more may be
  // added.
  void FinishCommit();
  // Commits several tables in one transaction of the catalog, or in this order if the catalog has no transactions.
  static void CommitTogether(const std::vector<Destination*>& destinations);

 private:
  std::vector<table::Advance> Advances() const;
  void CountPendingBytes();
  void FlushHeldRows();
  void AwaitCommit();
  void NoteCommitted();

  Common& common_;
  const size_t route_index_;
  const Route& route_;
  const std::unique_ptr<table::Table> table_;
  const catalog::TableName name_ = table_->name();
  const StoreState store_state_;
  PositionTracker positions_{*table_, common_.pipelines, /*starts_over=*/route_.overwrites};
  table::TableWriter writer_{*table_, route_.write};
  TransformChain transforms_;
  bool is_marked_changed_ = false;
  bool is_announced_ = false;
  bool is_held_ = false;
  int64_t counted_bytes_ = 0;  // This destination's share of Common::pending_bytes.

  std::exception_ptr commit_failure_;
  std::optional<Ahead<std::exception_ptr>> commit_;  // Declared last, since the commit uses the other members.
};

}  // namespace meltrun::ingest
