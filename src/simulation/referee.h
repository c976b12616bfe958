#pragma once

#include "connectors/mirror/staging_branch.h"
#include "simulation/model.h"
#include "simulation/process.h"
#include "table/gc/reachable.h"

namespace meltrun::simulation {

// The summary key that marks the snapshots of the other engine, which stores no positions.
inline constexpr const char* kForeignKey = "engine-name";

// Checks the tables after every commit and every deletion of a file:
//  - Each snapshot holds exactly the model's rows at the position that it stores, and no position goes back.
//  - A snapshot that moves no position keeps the row lineage.
//  - No file that a snapshot needs is gone, and a restart would resume from the right position.
//  - A table has had no change in a range that is stored as quiet for it.
//  - The tables of a mirror commit whole transactions together, if the catalog can do that, but for those held.
//  - With a SQL catalog, no commit undoes a command.
// It remembers what it has seen of each snapshot, even after that has expired.
class Referee {
 public:
  Referee(World& world, const Model& model) : world_(world), model_(model) {
    for (const catalog::TableName& name : model.tables()) {
      tables_.emplace_back(world.environment, name, std::nullopt);
      furthest_[name] = {};
    }
    world.after_change = [this] {
      try {
        const std::vector<std::string> deleted = world_.store.TakeDeleted();
        for (table::Table& table : tables_) Check(table, deleted);
        CheckQuietRanges();
        CheckCommittedTogether(std::exchange(advanced_, {}));
      } catch (const std::exception& error) {
        world_.Require(false, [&] { return fmt::format("a table cannot be read: {}", error.what()); });
      }
    };
  }

  // The offsets of the current snapshot of the model's table of that number.
  Model::Offsets OffsetsOf(size_t table) const {
    const iceberg::Snapshot* snapshot = tables_.at(table).current_snapshot();
    return snapshot ? seen_.at(snapshot->id).offsets : Model::Offsets();
  }
  // The same, moved to the end of the table's quiet ranges.
  Model::Offsets ResumedOffsetsOf(size_t number) const {
    const table::Table& table = tables_.at(number);
    const std::optional<table::Positions> stored = PositionsUnlessLost(table);
    return stored ? OffsetsIn(pipelines_.Extended(table, *stored)) : OffsetsOf(number);
  }
  // How often a table has been found at an earlier snapshot than before.
  int64_t rollbacks() const { return rollbacks_; }
  // Whether the pipeline has been dropped while a table was held, which leaves that table behind the others.
  bool has_dropped_hold() const { return !dropped_holds_.empty(); }
  const std::set<std::string>& FilesOf(int64_t snapshot_id) const { return seen_.at(snapshot_id).files; }

  // Whether a rollback and an expiry have erased some table's positions, so that a pipeline is right to refuse to run.
  bool has_lost_positions() const { return !lost_.empty(); }
  // How often a table has been found without its positions.
  int64_t losses() const { return losses_; }

  int64_t FurthestOffsetOf(const catalog::TableName& name) const { return furthest_.at(name)[0]; }

  // A source may discard what is acknowledged, so every table must have had it. A table of a topic may stay behind
  // where the topic has nothing for it, but a mirror's table may not.
  void CheckAcknowledged(int partition, int64_t offset) {
    for (const table::Table& table : tables_) {
      Model::Offsets had{};
      had.at(partition) = furthest_[table.name()].at(partition);
      Model::Offsets told{};
      told.at(partition) = std::max(offset, had.at(partition));
      world_.Require(
          model_.is_mirrored() ? told == had || ExcuseAsHeld(table) : HasSameRows(table.name(), told, had),
          [&] { return fmt::format("{} was acknowledged, and {} has had {}", told, table.name().ToString(), had); });
    }
  }

  // The files in the tables' folders that no metadata refers to. A folder with the metadata file of a failed creation
  // is skipped, since cleaning takes that file for another table's and leaves the folder alone.
  std::vector<std::string> Orphans() const {
    std::set<std::string> needed;
    for (const table::Table& table : tables_) {
      if (!table.exists()) continue;
      needed.merge(FilesOfMetadata(table, table.metadata()));
      for (const int64_t id : table.metadata().snapshots | std::views::keys) needed.insert_range(FilesOf(id));
    }
    std::vector<std::string> orphans;
    for (const table::Table& table : tables_) {
      if (!table.exists()) continue;
      std::vector<std::string> own(std::from_range, world_.store.List(table.metadata().location) |
                                                        std::views::transform(&storage::ObjectInfo::location));
      std::erase_if(own, [&](const std::string& file) { return needed.contains(file); });
      const auto is_first_version = [](const std::string& file) { return file.contains("/metadata/00000-"); };
      if (std::ranges::none_of(own, is_first_version)) orphans.append_range(own);
    }
    return orphans;
  }

 private:
  // What the referee has read from one snapshot.
  struct Seen {
    std::optional<int64_t> parent_id;
    Model::Offsets offsets{};
    Model::Rows rows;
    std::multiset<std::string> lineage;
    std::set<std::string> files;
  };

  static bool HasPositions(const iceberg::Snapshot* snapshot) {
    return snapshot->summary.contains("meltrun.positions");
  }

  // Whether a mirror's table that is behind may be so, since it gets a copy before it needs the log again. A pipeline
  // that has been dropped and still runs can store no hold.
  bool ExcuseAsHeld(const table::Table& table) {
    if (table.current_snapshot() == nullptr) return true;
    const std::optional<ingest::PipelineState> state = ingest::PipelineState::In(table, kPipeline);
    if (!state) dropped_holds_.insert(table.name());
    return (state && state->hold) || dropped_holds_.contains(table.name());
  }

  bool HasSameRows(const catalog::TableName& name, const Model::Offsets& one, const Model::Offsets& other) const {
    return model_.RowsAt(name, one) == model_.RowsAt(name, other);
  }

  void CheckQuietRanges() {
    if (world_.has_ended()) return;
    pipelines_.Refresh();
    for (const table::Table& table : tables_) {
      for (const auto& [stream, range] : pipelines_.QuietRangesOf(table)) {
        const Model::Offsets from = OffsetsIn({{stream, range.from}});
        const Model::Offsets to = OffsetsIn({{stream, range.to}});
        ++world_.tally["a quiet range counts"];
        world_.Require(HasSameRows(table.name(), from, to), [&] {
          return fmt::format("{} counts as quiet from {} to {}", table.name().ToString(), from, to);
        });
        for (auto&& [furthest, start, end] : std::views::zip(furthest_[table.name()], from, to)) {
          if (start <= furthest) furthest = std::max(furthest, end);
        }
      }
    }
  }

  // The tables that one commit has advanced must be at one transaction, and the rest must lack no change before it.
  void CheckCommittedTogether(const std::set<Model::Offsets>& advanced) {
    if (advanced.empty() || !model_.is_mirrored() || !world_.has_transactions()) return;
    world_.Require(advanced.size() == 1, [&] { return fmt::format("one commit has left tables at {}", advanced); });
    const Model::Offsets& reached = *advanced.begin();
    for (const table::Table& table : tables_) {
      const catalog::TableName& name = table.name();
      const Model::Offsets& had = furthest_[name];
      world_.Require(had >= reached || HasSameRows(name, had, reached) || ExcuseAsHeld(table), [&] {
        return fmt::format("a commit at {} has left {} behind, at {}", reached, name.ToString(), had);
      });
    }
  }

  // Only a command may pause or resume a pipeline, and no command may be undone. The REST protocol cannot make a
  // commit depend on a table's properties, so there the last of two concurrent changes of the state wins.
  void CheckCommands(const table::Table& table) {
    const std::optional<ingest::PipelineState> now = ingest::PipelineState::In(table, kPipeline);
    const std::optional<ingest::PipelineState> before = std::exchange(states_[table.name()], now);
    if (before && before->hold && !now) dropped_holds_.insert(table.name());
    if (now && now->hold != before.value_or(ingest::PipelineState()).hold)
      world_.Note(fmt::format("{} is {}", table.name().ToString(),
                              now->hold ? fmt::format("held at the moment {}", now->hold->moment) : "released"));
    if (!now || !before) return;
    const bool is_kept =
        now->revision > before->revision || (now->revision == before->revision && now->is_paused == before->is_paused);
    if (!is_kept && world_.catalog_kind != CatalogKind::kSql) {
      world_.Count("a command is overwritten over REST");
    } else {
      world_.Require(is_kept, [&] { return "a command has been undone in " + table.name().ToString(); });
    }
  }

  // Dropping the pipeline of a table whose positions are lost gives them up, and the source is then read from its
  // start.
  bool HasGivenUpPositions(const table::Table& table) const {
    return lost_.contains(table.name()) && HasPositions(table.current_snapshot()) &&
           !ingest::PipelineState::In(table, kPipeline);
  }

  // `deleted` has the files that have gone since the last check. Of a snapshot that was checked then, only those can be
  // missing.
  void Check(table::Table& table, const std::vector<std::string>& deleted) {
    const std::optional<catalog::TableVersion> before = table.version();
    const bool has_moved = table.Refresh();
    if (!table.exists() || world_.has_ended()) return;
    if (HasGivenUpPositions(table)) return world_.Abandon("a drop gives up lost positions");
    const auto require = [&](const std::string& file) {
      world_.Require(world_.store.Has(file), [&] { return file + " is needed and gone"; });
    };
    require(table.metadata_location());
    for (const iceberg::Snapshot* snapshot : table.metadata().SnapshotsInOrder()) {
      if (!seen_.contains(snapshot->id)) seen_[snapshot->id] = Examine(table, *snapshot);
      const std::set<std::string>& files = FilesOf(snapshot->id);
      if (!before || !before->metadata->snapshots.contains(snapshot->id)) std::ranges::for_each(files, require);
      for (const std::string& file : deleted) {
        if (files.contains(file)) require(file);
      }
    }
    if (has_moved) CheckCommands(table);
    if (const iceberg::Snapshot* earlier = before ? before->metadata->current_snapshot() : nullptr) {
      const iceberg::Snapshot* now = table.current_snapshot();
      rollbacks_ += now == nullptr || now->sequence_number < earlier->sequence_number ? 1 : 0;
    }
    if (has_moved && table.current_snapshot()) CheckWhereItWouldResume(table);
  }

  Seen Examine(const table::Table& table, const iceberg::Snapshot& snapshot) {
    if (snapshot.summary.contains(ingest::mirror::kStagedSummaryKey))
      return {.files = FilesOfSnapshots(table, std::array{&snapshot})};
    const Seen parent = snapshot.parent_id ? seen_.at(*snapshot.parent_id) : Seen();
    const bool is_foreign = snapshot.summary.contains(kForeignKey);
    Seen seen{snapshot.parent_id, HasPositions(&snapshot) ? OffsetsIn(PositionsAt(table, snapshot)) : parent.offsets};
    seen.files = FilesOfSnapshots(table, std::array{&snapshot});
    Read(table, snapshot, seen);
    const std::string title = fmt::format("{} {} of {} at {}", snapshot.summary.at("operation"), snapshot.id,
                                          table.name().ToString(), seen.offsets);
    world_.Note(title);
    ++world_.tally[is_foreign ? "foreign replace" : snapshot.summary.at("operation")];

    const Model::Rows expected = model_.RowsAt(table.name(), seen.offsets);
    world_.Require(seen.rows == expected,
                   [&] { return fmt::format("{} has\n{}, not\n{}", title, seen.rows, expected); });
    world_.Require(seen.offsets != parent.offsets || seen.lineage == parent.lineage,
                   [&] { return fmt::format("{} has the lineage\n{}, not\n{}", title, seen.lineage, parent.lineage); });
    for (auto&& [now, before, furthest] : std::views::zip(seen.offsets, parent.offsets, furthest_[table.name()])) {
      world_.Require(now >= before, [&] { return title + " has gone back"; });
      furthest = std::max(furthest, now);
    }
    if (seen.offsets != parent.offsets) advanced_.insert(seen.offsets);
    return seen;
  }

  static void Read(const table::Table& table, const iceberg::Snapshot& snapshot, Seen& seen) {
    iceberg::Type row = Model::ColumnsIn(table.metadata().schema().row);
    row.fields.insert(row.fields.end(), {iceberg::RowIdField(), iceberg::LastUpdatedField()});
    table::Scan(table, PairWithDeletes(table, ListFiles(table, &snapshot)), {row})
        .ForEach([&](const table::FileRows& rows) {
          const BatchPtr live = rows.LiveRows();
          for (int64_t i = 0; i < live->num_rows(); ++i) {
            const auto at = [&](int column) { return Model::LongAt(*live, column, i); };
            seen.rows.insert(Model::RowAt(*live, i));
            seen.lineage.insert(fmt::format("{}:{}@{}", at(0), at(3), at(4)));
          }
        });
  }

  void CheckWhereItWouldResume(const table::Table& table) {
    lost_.erase(table.name());
    try {
      const Model::Offsets resumed = OffsetsIn(StoredPositions(table));
      const Model::Offsets& right = seen_.at(table.current_snapshot()->id).offsets;
      world_.Require(resumed == right, [&] {
        return fmt::format("{} would resume at {}, not {}", table.name().ToString(), resumed, right);
      });
    } catch (const table::LostPositions&) {
      if (std::ranges::any_of(table.metadata().Ancestry(), HasPositions)) throw;
      lost_.insert(table.name());
      ++losses_;
    }
  }

  Model::Offsets OffsetsIn(const table::Positions& positions) const {
    Model::Offsets offsets{};
    for (const int partition : {0, 1}) {
      const auto position = positions.find(model_.StreamOf(partition));
      if (position != positions.end()) offsets.at(partition) = position->second.at("offset");
    }
    return offsets;
  }

  World& world_;
  const Model& model_;
  std::deque<table::Table> tables_;
  std::map<int64_t, Seen> seen_;                           // By snapshot id.
  std::map<catalog::TableName, Model::Offsets> furthest_;  // The most that each table has had. No rollback lowers it.
  std::set<catalog::TableName> dropped_holds_;
  std::set<Model::Offsets> advanced_;  // Where the commit that is being checked has moved tables to.
  std::map<catalog::TableName, std::optional<ingest::PipelineState>> states_;
  std::set<catalog::TableName> lost_;
  int64_t losses_ = 0;
  int64_t rollbacks_ = 0;
  ingest::PipelinesTable pipelines_{world_.environment};
};

}  // namespace meltrun::simulation
