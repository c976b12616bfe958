#pragma once

#include "simulation/model.h"
#include "simulation/source_database.h"

namespace meltrun::simulation {

// The key of a mirror's position.
inline constexpr const char* kSlot = "slot";
// The kind of source in a mirror's pipeline state.
inline constexpr const char* kMirrorKind = "simulated";

// Mirrors a SourceDatabase in the way that ReplicationFeed mirrors PostgreSQL. It allows commits only between
// transactions, and of all changed tables together. A copy waits until the other tables have reached its position.
class MirrorFeed final : public ingest::Feed {
 public:
  // `rewritten` has the tables that an attempt has found to need a copy. It lasts from one attempt to the next.
  MirrorFeed(World& world, SourceDatabase& database, std::set<size_t>& rewritten, ingest::FeedContext& context,
             const SourceHooks& hooks)
      : world_(world), database_(database), rewritten_(rewritten), context_(context), hooks_(hooks) {}

  void Start() override {
    hooks_.before_fetch();
    for (size_t table = 0; table < SourceDatabase::kTableCount; ++table) {
      const std::optional<std::string> reason = WhyCopy(table);
      SetSchema(table, /*is_copied=*/reason.has_value());
      starts_.at(table) = reason ? Copy(table, *reason) : StoredOffset(DestinationOf(table));
    }
    reached_ = std::ranges::min(starts_);
    if (!context_.follows) end_ = database_.end();
  }

  State state() const override {
    if (is_aborted_) return State::kAborted;
    if (changes_read_ > 0 || reached_ < copied_at_) return State::kMidTransaction;
    if (copied_at_) return State::kNeedsCommit;
    return is_stopping_ || reached_ >= end_ ? State::kEnded : State::kConsistent;
  }

  // Reads a few changes, and never past the end of a transaction.
  bool Read(const Deadlines& deadlines) override {
    has_spilled_ |= changes_read_ > 0 && context_.destinations.pending_bytes() < pending_bytes_;
    hooks_.before_fetch();
    if (reached_ == database_.end()) {
      hooks_.await_more(deadlines.patience);
      return false;
    }
    const SourceDatabase::Transaction& transaction = database_.TransactionAt(reached_);
    for (int64_t left = 1 + world_.dice.Below(3); left > 0 && changes_read_ < transaction.size(); --left)
      Apply(transaction[changes_read_++]);
    if (changes_read_ == transaction.size()) {
      changes_read_ = 0;
      ++reached_;
    }
    pending_bytes_ = context_.destinations.pending_bytes();
    return true;
  }

  void Stop() override { is_stopping_ = true; }
  bool IsBehind(ingest::Destination& destination) override { return StoredOffset(destination) < reached_; }

  std::optional<ingest::Cut> CutFor(const std::vector<ingest::Destination*>& due) override {
    ingest::Cut::Round round;
    for (ingest::Destination* destination : due) round.push_back({destination, {{kSlot, Json{{"offset", reached_}}}}});
    return ingest::Cut{.rounds = {std::move(round)}, .is_atomic = true};
  }

  void Acknowledge() override {
    if (std::exchange(has_spilled_, false)) world_.Count("a spilled transaction");
    for (const std::string& reason : std::exchange(copy_reasons_, {})) world_.Count(reason);
    if (std::exchange(copied_at_, std::nullopt)) rewritten_.clear();
    int64_t least = reached_;
    for (const auto& destination : context_.destinations.all()) least = std::min(least, StoredOffset(*destination));
    hooks_.on_acknowledge(0, least);
    database_.acknowledged = std::max(database_.acknowledged, least);
  }

  bool Close() override { return state() == State::kEnded && reached_ >= end_; }
  bool has_transactions() const override { return true; }

 private:
  using Change = SourceDatabase::Change;

  static int64_t StoredOffset(const ingest::Destination& destination) {
    return ingest::OffsetOf(destination.StoredPosition(kSlot));
  }
  static Json JsonOf(const SourceDatabase::Row& row) { return {row.id, row.value, row.note}; }

  ingest::Destination& DestinationOf(size_t table) const { return *context_.destinations.all().at(table); }

  // The reason is also the name of the copy in the world's tally.
  std::optional<std::string> WhyCopy(size_t table) const {
    ingest::Destination& destination = DestinationOf(table);
    const auto state = ingest::PipelineState::In(destination.table(), kPipeline);
    if (StoredOffset(destination) < 0) return "a first copy";
    if (state && state->needs_copy) return "a recopy for a command";
    if (rewritten_.contains(table)) return "a recopy for the feed";
    if (StoredOffset(destination) < database_.acknowledged) return "a recopy after a rollback";
    return std::nullopt;
  }

  void SetSchema(size_t table, bool is_copied) {
    ingest::RowSchema schema{row_};
    if (table != SourceDatabase::kKeylessTable) schema.key = {"id"};
    ingest::Destination& destination = DestinationOf(table);
    destination.SetSchema({destination.route().transforms, schema}, [this, is_copied](Properties& properties) {
      properties[std::string("meltrun.") + kMirrorKind] = "{}";  // See PipelineState::is_mirror.
      if (is_copied && copied_at_)
        ingest::PipelineState::Edit(properties, kPipeline, [](auto& state) { state.needs_copy = false; });
    });
  }

  // Writes all rows of a table, to replace its own in the next commit. Returns the position of the copy.
  int64_t Copy(size_t table, const std::string& reason) {
    const int64_t position = copied_at_ ? *copied_at_ : database_.TakeSnapshot();
    copied_at_ = position;
    copy_reasons_.push_back(reason);
    const SourceDatabase::Table& rows = database_.TableAt(table, position);
    DestinationOf(table).Replace([&, next = rows.begin()] mutable -> BatchPtr {
      hooks_.before_fetch();
      Json some = Json::array();
      for (; next != rows.end() && some.size() < 4; ++next) some.push_back(JsonOf(next->second));
      return some.empty() ? nullptr : test::BatchOf(row_, some.dump());
    });
    return position;
  }

  void Apply(const Change& change) {
    if (reached_ < starts_.at(change.table)) return;
    if (change.kind == Change::Kind::kRewrite) {
      rewritten_.insert(change.table);
      is_aborted_ = true;
      return;
    }
    DestinationOf(change.table).Add(BatchFor(change));
    ++context_.pending.records;
  }

  table::ChangeBatch BatchFor(const Change& change) const {
    Json rows = Json::array();
    if (change.after) rows.push_back(JsonOf(*change.after));
    if (change.omits_note) rows[0][2] = nullptr;
    table::ChangeBatch batch{.truncates = change.kind == Change::Kind::kTruncate,
                             .rows = test::BatchOf(row_, rows.dump())};
    if (change.table == SourceDatabase::kKeylessTable) {
      if (change.before) batch.old_keys = test::BatchOf(row_, fmt::format("[{}]", JsonOf(*change.before).dump()));
      return batch;
    }
    constexpr int32_t kNone = table::ChangeBatch::kNone;
    batch.old_keys = test::BatchOf(key_, change.before ? fmt::format("[[{}]]", change.before->id) : "[]");
    if (!batch.truncates) batch.steps.push_back({change.before ? 0 : kNone, change.after ? 0 : kNone});
    if (change.after && !change.before) batch.new_rows = {0};
    if (change.omits_note) batch.unchanged["note"].push_back({.row = 0, .needs_old_row = true});
    return batch;
  }

  World& world_;
  SourceDatabase& database_;
  std::set<size_t>& rewritten_;
  ingest::FeedContext& context_;
  const SourceHooks& hooks_;
  const iceberg::Type row_ = test::RowOf("id long, value long, note string");
  const iceberg::Type key_ = test::RowOf("id long");

  std::array<int64_t, SourceDatabase::kTableCount> starts_{};  // Each table skips the transactions before its start.
  int64_t reached_ = 0;                                        // The position after the last whole transaction.
  size_t changes_read_ = 0;                                    // Of the transaction that follows it.
  int64_t end_ = INT64_MAX;
  std::optional<int64_t> copied_at_;  // The position of the copies that wait for a commit, if there are any.
  std::vector<std::string> copy_reasons_;
  int64_t pending_bytes_ = 0;  // As of the last Read. If they fall within a transaction, the driver has spilled.
  bool has_spilled_ = false;
  bool is_stopping_ = false;
  bool is_aborted_ = false;
};

// The connector of a simulated mirror. Unlike a real slot it lets two processes read at once, so only the fence keeps
// them apart.
class MirrorConnector final : public ingest::Connector {
 public:
  MirrorConnector(World& world, SourceDatabase& database, SourceHooks hooks)
      : world_(world), database_(database), hooks_(std::move(hooks)) {}

  std::unique_ptr<ingest::Feed> Open(ingest::FeedContext& context) override {
    hooks_.on_open(context);
    return std::make_unique<MirrorFeed>(world_, database_, rewritten_, context, hooks_);
  }
  void Describe(ingest::PipelineState& state) const override {
    state.source_kind = kMirrorKind;
    state.source = {{"slot", kSlot}};
  }
  bool allows_several_processes() const override { return true; }
  std::string address() const override { return "a simulated database"; }

 private:
  World& world_;
  SourceDatabase& database_;
  const SourceHooks hooks_;
  std::set<size_t> rewritten_;
};

// A SourceDatabase, with one Iceberg table for each of its tables.
class MirrorModel final : public Model {
 public:
  explicit MirrorModel(World& world) : world_(world) {}

  std::vector<catalog::TableName> tables() const override {
    return {{"shop", "orders"}, {"shop", "items"}, {"shop", "rare"}};
  }
  bool is_mirrored() const override { return true; }
  std::string StreamOf(int stream) const override { return stream == 0 ? kSlot : ""; }
  Offsets end() const override { return {database_.end(), 0}; }

  Rows RowsAt(const catalog::TableName& table, const Offsets& offsets) const override {
    const std::vector<catalog::TableName> names = tables();
    Rows rows;
    for (const auto& [id, row] : database_.TableAt(std::ranges::find(names, table) - names.begin(), offsets[0]))
      rows.insert(RowOf(id, row.value, row.note));
    return rows;
  }

  int64_t Extend() override { return database_.Write(world_.dice); }

  void Connect(ingest::PipelineDefinition& pipeline, std::vector<ingest::RecordRoute> routes,
               SourceHooks hooks) override {
    pipeline.routes.assign(routes.begin(), routes.end());
    for (ingest::Route& route : pipeline.routes) route.write.owns_schema = true;
    pipeline.connector = std::make_shared<MirrorConnector>(world_, database_, std::move(hooks));
  }

 private:
  World& world_;
  SourceDatabase database_;
};

}  // namespace meltrun::simulation
