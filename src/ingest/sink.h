#pragma once

#include <optional>
#include <variant>

#include "base/ahead.h"
#include "ingest/bookmarks.h"
#include "ingest/decode/decoder.h"
#include "ingest/rejects.h"
#include "ingest/route.h"

namespace meltrun::ingest {

using LayoutPtr = std::shared_ptr<const Layout>;

struct BadRecord {
  uint32_t record;  // Its number in its block.
  Error error;
};

// One table of one route: its layout, its pending changes and its positions.
class Sink {
 public:
  // What some records would do, in order. Making one changes nothing, so that all tables can stop at the same record.
  struct Plan {
    struct NewLayout {
      uint32_t record;
      LayoutPtr layout;
    };
    std::vector<std::variant<Decoded, NewLayout, BadRecord>> steps;  // A bad record among them is rejected.
    std::optional<BadRecord> failure;                                // After the steps.
  };
  struct Counts {
    int64_t skipped_tombstones = 0;
    int64_t filtered_rows = 0;
    int64_t rejected = 0;
  };

  // `annotate` goes into every commit.
  Sink(const Route& route, std::unique_ptr<table::Table> table, table::Annotate annotate);

  const Route& route() const { return route_; }
  // These two wait for a commit that is under way.
  table::Table& table() { return AwaitCommit(), *table_; }
  Bookmarks& bookmarks() { return AwaitCommit(), bookmarks_; }
  // As the last commit that was waited for left it.
  const Json& StoredPosition(const std::string& key) const { return bookmarks_.Stored(key); }
  Rejects* rejects() { return rejects_.get(); }
  const Counts& counts() const { return counts_; }
  // No columns until a record has had some, unless the table exists.
  const iceberg::Type& row() const { return tiles_ ? tiles_->row() : layout_->selection.stored(); }

  // The number of fields, at any depth, that decoding fills for each record.
  size_t width() const { return width_; }

  // Each file and topic is recognised by its own first record.
  LayoutPtr LayoutFor(const Block& block);
  // For a file that was replaced.
  void ForgetDialect(const std::string& stream) { dialects_[stream] = {}; }
  // `ahead` is the start of the work, done under `layout`. It is done again if that is outdated.
  Plan Prepare(const Block& block, std::span<const uint32_t> records, const LayoutPtr& layout,
               std::optional<Decoded> ahead);
  // The columns that the table would have after them. Throws at a bad record.
  iceberg::Type Preview(const Block& block, std::span<const uint32_t> records);
  // Whether what is pending must be committed before it.
  bool NeedsCommitBefore(const Plan& plan) const;
  // Stops at a record whose layout the table cannot take.
  std::optional<BadRecord> Apply(const Block& block, Plan plan);
  // Says that it has had all of its records before `position`.
  void Reach(const Block& block, Json position);

  // For a source that decodes its own rows, and writes them through writer(): sets what its commits say of the table.
  void Dictate(const iceberg::Type& row, const std::vector<std::string>& key, table::Annotate annotate);
  table::TableWriter& writer() { return writer_; }

  // Whether its one commit, at the end of the input, replaces the table's rows and positions.
  bool overwrites() const { return route_.decode.write_mode == WriteMode::kOverwrite; }
  // Puts the pending rows out of memory.
  void Spill();

  // Records that had no columns, such as tombstones, make no table.
  bool can_commit() const { return table_->exists() || !row().fields.empty(); }
  bool has_rows() const;
  int64_t pending_bytes() const;
  // False if there is nothing to commit, or no table yet to hold a position. Without `threads`, whoever waits does it.
  // Until it is finished, records may be dealt to this sink and decoded, but not applied.
  bool BeginCommit(ThreadPool* threads);
  // Throws if it has failed. After a table::LostValue the changes are still pending, and more may follow.
  void FinishCommit();

 private:
  std::vector<table::Advance> Advances() const;
  void ActOnDecisions(const Layout& layout);
  void Adopt(LayoutPtr layout);
  std::optional<Tiles> TilesFor(const Layout& layout) const;
  void FlushTiles();
  void AwaitCommit();

  const Route& route_;
  const std::unique_ptr<table::Table> table_;
  const table::Annotate annotate_;
  Bookmarks bookmarks_{*table_, /*starts_over=*/overwrites()};
  Columns loaded_;
  const Fitter fitter_;
  table::TableWriter writer_;
  std::optional<Tiles> tiles_;
  std::unique_ptr<Rejects> rejects_;

  LayoutPtr layout_;
  size_t width_ = 0;
  std::map<std::string, Dialect> dialects_;  // By topic, or else by stream.
  Counts counts_;

  std::exception_ptr commit_failure_;
  std::optional<Ahead<std::exception_ptr>> commit_;  // Last, since its work uses the rest.
};

}  // namespace meltrun::ingest
