#pragma once

#include "connectors/mirror/source_table.h"
#include "simulation/source_database.h"
#include "simulation/world.h"

namespace meltrun::simulation {

inline iceberg::Type MirroredRow() { return test::RowOf("id long, value long, note string"); }
inline Json JsonOf(const SourceDatabase::Row& row) { return {row.id, row.value, row.note}; }

// One table of a SourceDatabase, as copies read it. Each id counts as a byte of it.
class SimulatedTable final : public ingest::mirror::SourceTable {
 public:
  using KeyRange = ingest::mirror::KeyRange;
  using KeyText = ingest::mirror::KeyText;
  using SourceSnapshot = ingest::mirror::SourceSnapshot;
  static constexpr int64_t kIdCount = 8;

  // `meanwhile` is called wherever a real read would wait for the source. It may throw, and may do other work.
  SimulatedTable(World& world, SourceDatabase& database, size_t table, std::function<void()> meanwhile)
      : world_(world), database_(database), table_(table), meanwhile_(std::move(meanwhile)) {}

  bool HaveWritersEnded() override {
    if (!written_until_) written_until_ = database_.end();
    return database_.Visible(world_.dice) >= written_until_;
  }
  SourceSnapshot Snapshot() override {
    SourceSnapshot snapshot = SnapshotAt(database_.Visible(world_.dice));
    meanwhile_();
    return snapshot;
  }
  int64_t Measure() override { return kIdCount; }

  std::vector<KeyRange> Split(const KeyRange& range, int64_t count) override {
    const auto [first, end] = IdsOf(range);
    std::vector<KeyRange> ranges = {{range.from, {}, range.bytes / count}};
    for (int64_t part = 1; part < count; ++part) {
      const KeyText bound = ranges.back().to = {std::to_string(first + (end - first) * part / count)};
      ranges.push_back({bound, {}, range.bytes / count});
    }
    ranges.back().to = range.to;
    return ranges;
  }

  std::vector<ComparableRange> SplitForAudit(int64_t /*bytes*/) override { return {{}}; }

  void ReadRange(const KeyRange& range, const Consume& consume) override {
    Read([ids = IdsOf(range)](int64_t id) { return id >= ids.first && id < ids.second; }, consume);
  }

  std::vector<bool> ReadRows(std::span<const KeyText> keys, const Consume& consume) override {
    world_.Count("a copy reads a row again");
    std::vector<bool> exists(keys.size());
    Read(
        [&](int64_t id) {
          const auto found = std::ranges::find(keys, KeyText{std::to_string(id)});
          if (found != keys.end()) exists[found - keys.begin()] = true;
          return found != keys.end();
        },
        consume);
    return exists;
  }

 private:
  static std::pair<int64_t, int64_t> IdsOf(const KeyRange& range) {
    return {range.from.empty() ? 0 : std::stol(range.from[0]), range.to.empty() ? kIdCount : std::stol(range.to[0])};
  }

  SourceSnapshot SnapshotAt(int64_t visible) const {
    return {database_.end(), [visible](const ingest::mirror::Transaction& one) { return one.commit < visible; }};
  }

  void Read(const std::function<bool(int64_t id)>& is_wanted, const Consume& consume) {
    meanwhile_();
    const int64_t visible = database_.Visible(world_.dice);
    const SourceSnapshot snapshot = SnapshotAt(visible);
    const SourceDatabase::Table& rows = database_.TableAt(table_, visible);
    meanwhile_();
    consume(snapshot, [&, next = rows.begin()] mutable -> BatchPtr {
      meanwhile_();
      if (world_.dice.Below(40) == 0) throw ingest::mirror::Interrupted("it has given way");
      Json some = Json::array();
      for (; next != rows.end() && some.size() < 2; ++next) {
        if (is_wanted(next->first)) some.push_back(JsonOf(next->second));
      }
      return some.empty() ? nullptr : test::BatchOf(MirroredRow(), some.dump());
    });
  }

  World& world_;
  SourceDatabase& database_;
  const size_t table_;
  const std::function<void()> meanwhile_;
  std::optional<int64_t> written_until_;
};

}  // namespace meltrun::simulation
