#pragma once

#include "connectors/mirror/target.h"

namespace meltrun::ingest::mirror {

using TargetMap = std::map<catalog::TableName, Target>;

// Stores the holds of a mirror's tables in their states, and keeps the moments of those holds in the other tables. See
// Hold.
class HoldKeeper {
 public:
  HoldKeeper(FeedContext& context, TargetMap& targets) : context_(context), targets_(targets) {}

  // Must be called for each target that is added, and before it is removed.
  void Add(Target& target);
  void Remove(Target& target);
  // Whether the table is held and does not say so yet. No other table may commit, or be read live, until it does.
  bool is_unstored(const Target& target) const;
  // Commits whatever has changed about the holds.
  void Store();
  // Has the tables commit whose tags are no longer needed.
  void MarkStaleTags();
  void NoteCommitted();

 private:
  // The part of a table's PipelineState that this class writes. Its hold has no progress.
  struct Stored {
    std::optional<Hold> hold;
    std::map<std::string, Hold> absent_tables;
    int64_t passed_moment = Hold::kNoMoment;

    bool operator==(const Stored&) const = default;
  };

  const std::string& pipeline() const { return context_.destinations.pipeline(); }
  Stored StoredIn(const table::Table& table) const;
  int64_t PresentMoment() const;
  std::set<std::string> NeededTags() const;
  std::map<std::string, Hold> AbsentTables() const;
  table::Change ChangeFor(Destination& destination, const Stored& wanted) const;
  void EditCommit(const Target& target, iceberg::TableMetadata& table) const;

  FeedContext& context_;
  TargetMap& targets_;
  std::map<catalog::TableName, Stored> stored_;
  std::map<catalog::TableName, int64_t> moments_;  // Of the stored holds.
};

}  // namespace meltrun::ingest::mirror
