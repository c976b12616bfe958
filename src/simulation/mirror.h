#pragma once

#include "connectors/mirror/targets.h"
#include "simulation/model.h"
#include "simulation/source_table.h"

namespace meltrun::simulation {

// The key of a mirror's position.
inline constexpr const char* kSlot = "slot";
// The kind of source in a mirror's pipeline state.
inline constexpr const char* kMirrorKind = "simulated";

// Mirrors a SourceDatabase with the same Targets as ReplicationFeed uses for PostgreSQL. It allows commits only between
// transactions, and of all changed tables together. The jobs of copies run on its own thread, at random points of its
// reads and of each other's.
class MirrorFeed final : public ingest::Feed {
 public:
  MirrorFeed(World& world, SourceDatabase& database, ingest::mirror::History& history, ingest::FeedContext& context,
             const SourceHooks& hooks)
      : world_(world), database_(database), context_(context), hooks_(hooks), targets_(context, settings_, history) {}

  void Start() override {
    hooks_.before_fetch();
    reached_ = database_.end();
    for (size_t table = 0; table < SourceDatabase::kTableCount; ++table) Open(table);
    for (const Target& target : targets_.all() | std::views::values) {
      if (target.Takes(INT64_MAX)) reached_ = std::min(reached_, target.start());
    }
    if (!context_.follows) end_ = database_.end();
  }

  State state() const override {
    if (changes_read_ > 0) return State::kMidTransaction;
    if (targets_.needs_commit()) return State::kNeedsCommit;
    return is_stopping_ || is_at_end() ? State::kEnded : State::kConsistent;
  }

  bool Read(const Deadlines& deadlines) override {
    has_spilled_ |= changes_read_ > 0 && context_.destinations.pending_bytes() < pending_bytes_;
    hooks_.before_fetch();
    const int64_t records = context_.pending.records;
    const bool has_read = ReadSome();
    const bool has_worked = (!has_read || world_.dice.Below(2) == 0) && targets_.copier().RunOneJob();
    const bool has_changes = has_read || context_.pending.records > records;
    if (!has_read && !has_worked)
      hooks_.await_more(std::min(deadlines.patience, std::max(targets_.patience(), Millis(20))));
    if (changes_read_ == 0) Poll();
    pending_bytes_ = context_.destinations.pending_bytes();
    return has_changes;
  }

  void Stop() override { is_stopping_ = true; }
  bool IsBehind(ingest::Destination& destination) override {
    return !destination.is_held() && StoredOffset(destination) < reached_;
  }

  std::optional<ingest::Cut> CutFor(const std::vector<ingest::Destination*>& due) override {
    return targets_.CutFor(due, [&](Target&) { return table::Positions{{kSlot, position().stored}}; });
  }

  void Acknowledge() override {
    if (std::exchange(has_spilled_, false)) world_.Count("a spilled transaction");
    for (const Target& target : targets_.all() | std::views::values) {
      if (!target.handover()) continue;
      world_.Count(target.reason());
      if (target.handover()->staged_snapshot_id) world_.Count("a staged copy");
    }
    targets_.NoteCommitted(position());
    AcknowledgeSlot();
  }

  std::function<bool()> MarkEnd() override {
    return [this, end = database_.end()] { return reached_ >= end && !targets_.expects_new_table(); };
  }

  bool Close() override {
    const bool is_done = state() == State::kEnded && is_at_end();
    if (const std::optional<Error> fault = is_done ? targets_.FirstFault() : std::nullopt) throw Error(*fault);
    return is_done;
  }
  bool has_transactions() const override { return true; }

 private:
  using Change = SourceDatabase::Change;
  using Target = ingest::mirror::Target;

  static int64_t StoredOffset(const ingest::Destination& destination) {
    return ingest::OffsetOf(destination.StoredPosition(kSlot));
  }
  static ingest::mirror::Position PositionAt(int64_t offset) { return {offset, {{"offset", offset}}}; }
  static void Describe(Properties& properties) {
    properties[std::string("meltrun.") + kMirrorKind] = "{}";  // See PipelineState::is_mirror.
  }

  ingest::mirror::Position position() const { return PositionAt(reached_); }
  bool is_at_end() const { return reached_ >= end_ && !targets_.has_copies(); }
  Target& TargetOf(size_t table) { return targets_.Open(*context_.destinations.all().at(table)); }

  // The reason is also the name of the copy in the world's tally.
  std::optional<std::string> WhyCopy(ingest::Destination& destination) const {
    const auto state = ingest::PipelineState::In(destination.table(), kPipeline).value_or(ingest::PipelineState());
    if (StoredOffset(destination) < 0) return "a first copy";
    if (state.needs_copy) return "a recopy for a command";
    if (state.hold) return "a recopy after a hold";
    if (StoredOffset(destination) < database_.acknowledged) return "a recopy after a rollback";
    return std::nullopt;
  }

  void Open(size_t table) {
    Target& target = TargetOf(table);
    const std::optional<std::string> reason = WhyCopy(target.destination());
    if (reason) {
      target.RequestCopy(*reason);
    } else {
      target.StreamFrom(StoredOffset(target.destination()));
    }
    ingest::RowSchema schema{row_};
    if (table != SourceDatabase::kKeylessTable) schema.key = {"id"};
    target.SetSchema(schema, {}, Describe, nullptr);
    const auto staged = reason ? ingest::mirror::StagedCopy::In(target.destination().table()) : std::nullopt;
    if (!staged || staged->checkpoint.applied.offset < database_.acknowledged) return;
    world_.Count("a copy resumes");
    StartCopy(table, {.start = staged->checkpoint.applied, .resumes = staged->checkpoint});
  }

  void StartCopy(size_t table, ingest::mirror::CopyPlan plan) {
    plan.source = std::make_shared<SimulatedTable>(world_, database_, table, [this] { Meanwhile(); });
    plan.describe = Describe;
    TargetOf(table).StartCopy(std::move(plan));
  }

  // What a real feed and other jobs would do while a job waits for the source.
  void Meanwhile() {
    hooks_.before_fetch();
    for (int64_t steps = world_.dice.Below(4); steps > 0; --steps) ReadSome();
    for (const Target& target : targets_.all() | std::views::values) {
      if (target.copy() != nullptr && changes_read_ == 0) target.copy()->Mark(position());
    }
    if (job_depth_ == 2 || world_.dice.Below(3) != 0) return;
    ++job_depth_;
    targets_.copier().RunOneJob();
    --job_depth_;
  }

  // A fault stands for what a survey may find, such as a lost grant.
  void Poll() {
    for (size_t table = 0; table < SourceDatabase::kTableCount; ++table) {
      Target& target = TargetOf(table);
      if (context_.follows && hooks_.has_faults() && world_.dice.Below(100) == 0) {
        target.Stop(Error("it has a fault"));
      } else if (context_.follows && target.state() == Target::State::kStopped && world_.dice.Below(3) == 0) {
        target.RequestCopy("a recopy after a fault");
      }
      if (target.is_copy_due()) StartCopy(table, {.start = PositionAt(database_.StartCopy())});
    }
    targets_.Poll(position());
    AcknowledgeSlot();
  }

  void AcknowledgeSlot() {
    const int64_t least =
        targets_.DiscardableUntil(reached_, [](Target& target) { return StoredOffset(target.destination()); });
    if (least <= database_.acknowledged) return;
    // A feed cannot know that another process has published a table that it is copying. Only here can two read at once.
    const auto is_overtaken = [&](const Target& target) {
      return target.destination().is_held() && hooks_.furthest_offset(target.destination().name()) >
                                                   std::max<int64_t>(StoredOffset(target.destination()), 0);
    };
    if (std::ranges::none_of(targets_.all() | std::views::values, is_overtaken)) hooks_.on_acknowledge(0, least);
    database_.acknowledged = least;
  }

  // Reads a few changes, and never past the end of a transaction. Returns false at the end of the log.
  bool ReadSome() {
    if (reached_ == database_.end()) return false;
    const SourceDatabase::Transaction& transaction = database_.TransactionAt(reached_);
    for (int64_t left = 1 + world_.dice.Below(3); left > 0 && changes_read_ < transaction.size(); --left)
      Apply(transaction[changes_read_++]);
    if (changes_read_ == transaction.size()) {
      changes_read_ = 0;
      ++reached_;
    }
    return true;
  }

  void Apply(const Change& change) {
    Target& target = TargetOf(change.table);
    if (!target.Takes(reached_)) return;
    if (change.kind == Change::Kind::kRewrite) return target.RequestCopy("a recopy for the feed");
    ingest::mirror::StreamChanges changes{BatchFor(change), {{0, reached_}}};
    if (change.omits_note && change.before && change.after)
      changes.partial_updates = {
          {0, reached_, {std::to_string(change.before->id)}, {std::to_string(change.after->id)}}};
    Invariant(!target.Add(std::move(changes)));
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
  ingest::FeedContext& context_;
  const SourceHooks& hooks_;
  const iceberg::Type row_ = MirroredRow();
  const iceberg::Type key_ = test::RowOf("id long");
  const ingest::mirror::Settings settings_{.sizes = {.connections = 0,
                                                     .range_bytes_min = world_.dice.Among({2, 4, 8}),
                                                     .range_bytes_max = world_.dice.Among({8, 1000}),
                                                     .handover_bytes = world_.dice.Among({4 * kKiB, kMiB})},
                                           .notify = [this](const std::string& message) { world_.Note(message); }};
  ingest::mirror::Targets targets_;

  int64_t reached_ = 0;      // The position after the last whole transaction.
  size_t changes_read_ = 0;  // Of the transaction that follows it.
  int64_t end_ = INT64_MAX;
  int job_depth_ = 0;
  int64_t pending_bytes_ = 0;  // As of the last Read. If they fall within a transaction, the driver has spilled.
  bool has_spilled_ = false;
  bool is_stopping_ = false;
};

// The connector of a simulated mirror. Unlike a real slot it lets two processes read at once, so only the fence keeps
// them apart.
class MirrorConnector final : public ingest::Connector {
 public:
  MirrorConnector(World& world, SourceDatabase& database, SourceHooks hooks)
      : world_(world), database_(database), hooks_(std::move(hooks)) {}

  std::unique_ptr<ingest::Feed> Open(ingest::FeedContext& context) override {
    hooks_.on_open(context);
    return std::make_unique<MirrorFeed>(world_, database_, history_, context, hooks_);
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
  ingest::mirror::History history_;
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
