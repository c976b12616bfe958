#pragma once

#include "simulation/model.h"
#include "simulation/process.h"
#include "table/reachable.h"

namespace meltrun::simulation {

// Marks the snapshots of the other engine, which stores no positions.
inline constexpr const char* kForeignKey = "engine-name";

// Checks the promises after every commit and deletion. It remembers snapshots that have expired.
class Referee {
 public:
  Referee(World& world, const Model& model) : world_(world), model_(model) {
    world.after_change = [this] {
      try {
        for (table::Table& table : tables_) Check(table);
      } catch (const std::exception& error) {
        world_.Require(false, [&] { return fmt::format("a table cannot be read: {}", error.what()); });
      }
    };
  }

  // Of its current snapshot.
  Model::Offsets OffsetsOf(size_t table) const {
    const iceberg::Snapshot* snapshot = tables_.at(table).current_snapshot();
    return snapshot ? seen_.at(snapshot->id).offsets : Model::Offsets();
  }
  const std::set<std::string>& FilesOf(int64_t snapshot_id) const { return seen_.at(snapshot_id).files; }

  // Whether a pipeline is right to stop.
  bool has_lost_positions() const { return !lost_.empty(); }
  int64_t losses() const { return losses_; }

  // A source may forget what it is told to.
  void CheckAcknowledged(int partition, int64_t offset) {
    for (const table::Table& table : tables_) {
      Model::Offsets had{};
      had.at(partition) = furthest_[table.name()].at(partition);
      Model::Offsets told{};
      told.at(partition) = std::max(offset, had.at(partition));
      world_.Require(model_.RowsAt(table.name(), told) == model_.RowsAt(table.name(), had), [&] {
        return fmt::format("{} was acknowledged, and {} has had {}", told, table.name().ToString(), had);
      });
    }
  }

  // Those that nothing leads to. None beside a first commit that failed, which cleaning takes for another table's.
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
                                                        std::views::transform(&storage::Listed::location));
      std::erase_if(own, [&](const std::string& file) { return needed.contains(file); });
      const auto is_first_version = [](const std::string& file) { return file.contains("/metadata/00000-"); };
      if (std::ranges::none_of(own, is_first_version)) orphans.append_range(own);
    }
    return orphans;
  }

 private:
  struct Seen {
    std::optional<int64_t> parent_id;
    Model::Offsets offsets{};
    Model::Rows rows;
    std::multiset<std::string> lineage;
    std::set<std::string> files;
  };

  // The world's own connection, without faults.
  struct Direct final : catalog::SqlDatabase {
    explicit Direct(SqlDatabase& own) : inner(own) {}
    Result Execute(const std::string& statement, const Values& values) override {
      return inner.Execute(statement, values);
    }
    std::vector<Values> ColumnsOf(const std::string& table) override { return inner.ColumnsOf(table); }
    void BeginWriting() override { inner.BeginWriting(); }

    SqlDatabase& inner;
  };

  static bool HasPositions(const iceberg::Snapshot* snapshot) {
    return snapshot->summary.contains("meltrun.positions");
  }

  void Check(table::Table& table) {
    const bool has_moved = table.Refresh();
    if (!table.exists()) return;
    const auto require = [&](const std::string& file) {
      world_.Require(world_.store.Has(file), [&] { return file + " is needed and gone"; });
    };
    require(table.metadata_location());
    for (const iceberg::Snapshot* snapshot : table.metadata().SnapshotsInOrder()) {
      if (!seen_.contains(snapshot->id)) seen_[snapshot->id] = Examine(table, *snapshot);
      std::ranges::for_each(FilesOf(snapshot->id), require);
    }
    if (has_moved && table.current_snapshot()) CheckWhereItWouldResume(table);
  }

  Seen Examine(const table::Table& table, const iceberg::Snapshot& snapshot) {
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
    return seen;
  }

  static void Read(const table::Table& table, const iceberg::Snapshot& snapshot, Seen& seen) {
    iceberg::Type row = iceberg::Type::Struct({});
    for (const char* name : {"id", "value", "note"}) row.fields.push_back(*table.metadata().schema().row.Child(name));
    row.fields.insert(row.fields.end(), {iceberg::RowIdField(), iceberg::LastUpdatedField()});
    table::Scan(table, PairWithDeletes(table, ListFiles(table, &snapshot)), {row})
        .ForEach([&](const table::FileRows& rows) {
          const BatchPtr live = rows.LiveRows();
          for (int64_t i = 0; i < live->num_rows(); ++i) {
            const auto at = [&](int column) {
              return live->column(column)->IsNull(i) ? -1 : As<arrow::Int64Array>(*live->column(column)).Value(i);
            };
            seen.rows.insert(Model::RowOf(at(0), at(1), As<arrow::StringArray>(*live->column(2)).GetView(i)));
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
      const auto position = positions.find(model_.topic.StreamOf(partition));
      if (position != positions.end()) offsets.at(partition) = position->second.at("offset");
    }
    return offsets;
  }

  World& world_;
  const Model& model_;
  catalog::SqlCatalog catalog_{std::make_unique<Direct>(*world_.database), "default", World::kWarehouse, world_.store};
  ThreadPool pool_{1};
  table::Environment environment_{world_.store, catalog_, world_.clock, pool_, kGiB, {}, world_.folder.path};
  std::array<table::Table, 2> tables_{table::Table(environment_, Model::Tables()[0], std::nullopt),
                                      table::Table(environment_, Model::Tables()[1], std::nullopt)};
  std::map<int64_t, Seen> seen_;
  std::map<catalog::TableName, Model::Offsets> furthest_;
  std::set<catalog::TableName> lost_;
  int64_t losses_ = 0;
};

}  // namespace meltrun::simulation
