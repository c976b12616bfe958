#include "ingest/sink.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include <array>
#include <ranges>

#include "base/text.h"
#include "base/units.h"
#include "ingest/column_claims.h"
#include "ingest/state.h"

namespace meltrun::ingest {
namespace {

// A file's position also says what it turned out to hold, so that a restart reads the next record as this run would.
constexpr const char* kShapeKey = "shape";
constexpr std::array<std::string_view, 6> kShapeNames = {"", "debezium", "flattened", "json", "canal", "maxwell"};

Fitter::Target TargetOf(const table::Table& table, const Columns& columns, const Route& route) {
  Fitter::Target target{route.write.new_table.format_version, columns};
  if (route.write.is_partial) target.owned.emplace();
  if (!table.exists()) return target;
  const iceberg::TableMetadata& metadata = table.metadata();
  target.format_version = metadata.format_version;
  target.key = table::KeyColumns(metadata);
  target.is_key_fixed = !metadata.schema().identifier_ids.empty();
  if (route.write.is_partial) target.owned = ColumnsOwnedBy(route.owner, metadata.properties);
  if (route.decode.write_mode != WriteMode::kOverwrite)
    target.source = SourceHistory::In(metadata.properties, route.owner);
  return target;
}

// A mirror's table must hold just what its source does.
void RequireNoMirror(const catalog::TableName& table, const Properties& properties) {
  for (const auto& [pipeline, state] : PipelineState::AllIn(properties)) {
    if (!state.postgres) continue;
    throw Error::Usage(
        fmt::format("{} mirrors a PostgreSQL table, and only its pipeline {} may write to it", table.ToString(),
                    pipeline),
        fmt::format("Ingest into another table, or end the mirror with: meltrun pipeline drop '{}'", pipeline));
  }
}

// Decoding speaks of lines and how to mend them, which no one can do to a message.
Error InTermsOf(const Block& block, const Error& error) {
  if (!block.has_messages()) return error;
  std::string hint = absl::StrReplaceAll(error.hint(), {{"Mend or remove the line. ", ""},
                                                        {"Mend or remove the line, or ", "You can "},
                                                        {"Mend the line, or ", "You can "},
                                                        {", or mend or remove the line", ""}});
  if (RE2::PartialMatch(hint, R"(\bline\b|--encoding)")) hint.clear();
  return Error(absl::StrReplaceAll(error.what(), {{": the line ", ": the record "}}), hint, error.kind());
}

// Each change of layout makes a new Arrow schema.
bool DecodesAlike(const Layout& a, const Layout& b) { return a.row_schema == b.row_schema && a.dialect == b.dialect; }

}  // namespace

Sink::Sink(const Route& route, std::unique_ptr<table::Table> table, table::Annotate annotate)
    : route_(route),
      table_(std::move(table)),
      annotate_(std::move(annotate)),
      loaded_(table_->exists() ? Columns::Of(table_->metadata(), /*inputs_only=*/route.tiles.has_value()) : Columns()),
      fitter_(route.decode, TargetOf(*table_, loaded_, route)),
      writer_(*table_, route.write),
      rejects_(route.rejects ? std::make_unique<Rejects>(table_->environment(), table_->name(), route) : nullptr) {
  if (table_->exists() && !route.write.owns_schema) RequireNoMirror(table_->name(), table_->metadata().properties);
  Adopt(std::make_shared<const Layout>(fitter_.Start()));
  if (overwrites() && table_->exists()) writer_.Truncate();
}

LayoutPtr Sink::LayoutFor(const Block& block) {
  const auto [known, is_new] = dialects_.try_emplace(block.topic_or_stream());
  if (is_new && block.resumes && route_.decode.format == InputFormat::kAuto) {
    const Json& position = bookmarks_.Stored(route_.PositionKey(block.stream));
    const auto* name = std::ranges::find(kShapeNames, OptionalMember<std::string>(position, kShapeKey).value_or(""));
    if (name != kShapeNames.end()) known->second.earlier_shape = static_cast<Shape>(name - kShapeNames.begin());
  }
  if (layout_->dialect == known->second) return layout_;
  const auto layout = std::make_shared<Layout>(*layout_);
  layout->dialect = known->second;
  return layout;
}

Sink::Plan Sink::Prepare(const Block& block, std::span<const uint32_t> records, const LayoutPtr& layout,
                         std::optional<Decoded> ahead) {
  LayoutPtr current = LayoutFor(block);
  if (!DecodesAlike(*layout, *current)) ahead.reset();
  Plan plan;
  for (int64_t rejected = counts_.rejected, fits = 0;;) {
    Decoded decoded = ahead ? *std::move(ahead) : DecodeWhatFits(*current, block, records);
    ahead = std::nullopt;
    const bool was_fitted = !plan.steps.empty() && std::holds_alternative<Plan::NewLayout>(plan.steps.back());
    Invariant(decoded.records > 0 || !was_fitted);
    records = records.subspan(decoded.records);
    plan.steps.emplace_back(std::move(decoded));
    if (records.empty()) return plan;
    try {
      Layout next = At(block.PlaceOf(records[0]), [&] { return fitter_.Fit(*current, block, records[0]); });
      // A layout and a batch for each of many new fields would take memory by the square of their number.
      constexpr int kSingleFitsMax = 8;
      if (++fits > kSingleFitsMax) next = fitter_.FitAhead(std::move(next), block, records);
      current = std::make_shared<const Layout>(std::move(next));
      plan.steps.emplace_back(Plan::NewLayout{records[0], current});
    } catch (const Error& caught) {
      const Error error = InTermsOf(block, caught);
      plan.failure = {records[0], error};
      if (!rejects_ || error.kind() != ErrorKind::kFailed) return plan;
      const bool is_new = !rejects_->Has(block, records[0]);
      if (is_new && ++rejected > route_.rejects_max) {
        plan.failure = {records[0],
                        Error(error.what(), fmt::format("That is one more than --max-rejects allows. {}", error.hint()),
                              ErrorKind::kUnsafe)};
        return plan;
      }
      plan.failure.reset();
      if (is_new) plan.steps.emplace_back(BadRecord{records[0], error});
      records = records.subspan(1);
    }
  }
}

// Rows that wait to be appended cannot share a commit with upserts.
bool Sink::NeedsCommitBefore(const Plan& plan) const {
  return writer_.has_pending() && std::ranges::any_of(plan.steps, [&](const auto& step) {
           const auto* next = std::get_if<Plan::NewLayout>(&step);
           return next != nullptr && next->layout->key != layout_->key;
         });
}

std::optional<BadRecord> Sink::Apply(const Block& block, Plan plan) {
  for (auto& step : plan.steps) {
    if (auto* decoded = std::get_if<Decoded>(&step)) {
      counts_.skipped_tombstones += decoded->skipped_tombstones;
      counts_.filtered_rows += decoded->filtered_rows;
      table::ChangeBatch& changes = decoded->changes;
      if (!changes.truncates && changes.rows->num_rows() == 0 && changes.steps.empty()) continue;
      tiles_ ? tiles_->Add(*changes.rows) : writer_.Add(std::move(changes));
    } else if (const auto* bad = std::get_if<BadRecord>(&step)) {
      ++counts_.rejected;
      rejects_->Add(block, bad->record, std::string(bad->error.what()).substr(block.PlaceOf(bad->record).size() + 2));
    } else {
      const auto& [record, layout] = std::get<Plan::NewLayout>(step);
      try {
        At(block.PlaceOf(record), [&] { Adopt(layout); });
      } catch (const Error& error) {
        return BadRecord{record, error};
      }
      dialects_[block.topic_or_stream()] = layout->dialect;
    }
  }
  return std::nullopt;
}

iceberg::Type Sink::Preview(const Block& block, std::span<const uint32_t> records) {
  LayoutPtr layout = LayoutFor(block);
  const Plan plan = Prepare(block, records, layout, std::nullopt);
  if (plan.failure) throw Error(plan.failure->error);
  for (const auto& step : plan.steps) {
    if (const auto* next = std::get_if<Plan::NewLayout>(&step)) layout = next->layout;
  }
  const std::optional<Tiles> tiles = TilesFor(*layout);
  return tiles ? tiles->row() : layout->selection.stored();
}

std::optional<Tiles> Sink::TilesFor(const Layout& layout) const {
  if (!route_.tiles || layout.columns.row.fields.empty()) return std::nullopt;
  if (!layout.key.empty())
    throw Error::Usage("tiles sum up rows that never change, and these records change rows",
                       "To count the events themselves, use --write-mode append.");
  return Tiles(*route_.tiles, layout.selection.stored(), [&](const std::string& name) {
    return layout.columns.NoteAt(ChildPath("", name)).origin == Note::Origin::kUntyped;
  });
}

void Sink::ActOnDecisions(const Layout& layout) {
  for (const auto& column : layout.readded_columns | std::views::drop(layout_->readded_columns.size())) {
    writer_.DropColumn(column.name, [column, owner = route_.owner](const Properties& properties) {
      const SourceHistory stored = SourceHistory::In(properties, owner);
      return stored.columns_ms > column.left_ms && FindNamed(stored.columns, column.name) != stored.columns.end();
    });
  }
  for (const std::string& notice : layout.notices | std::views::drop(layout_->notices.size())) {
    if (route_.decode.notify)
      route_.decode.notify(absl::StrReplaceAll(notice, {{"{table}", table_->name().ToString()}}));
  }
}

void Sink::Adopt(LayoutPtr layout) {
  const Columns& columns = layout->columns;
  std::optional<Tiles> tiles = TilesFor(*layout);
  std::vector<std::string> unstored;
  std::vector<std::string> owned;
  for (const iceberg::Field& field : columns.row.fields) {
    if (tiles || !layout->selection.Stores(field.name)) {
      unstored.push_back(field.name);
    } else if (!std::ranges::contains(layout->key, field.name)) {
      owned.push_back(field.name);
    }
  }
  const auto annotate = [this, layout, unstored, owned](Properties& properties) {
    if (!route_.write.owns_schema) {
      RequireNoMirror(table_->name(), properties);
      if (overwrites()) properties.erase(SourceHistory::kProperty);
      layout->source.Store(properties, route_.owner, layout->merges_sources || layout->source.is_merged);
    }
    if (!layout->key.empty())
      route_.write.is_partial ? ClaimColumns(route_.owner, owned, properties) : RequireNoOwners(properties);
    DefineTiles(route_.tiles ? route_.tiles->Meanings() : Properties(), properties);
    layout->columns.StoreNotes(loaded_, unstored, properties);
    if (annotate_) annotate_(properties);
  };
  // So that a column which means something else stops this record, and not the commit of those before it.
  if (Properties properties = table_->exists() ? table_->metadata().properties : Properties();
      route_.write.is_partial || route_.tiles)
    annotate(properties);
  FlushTiles();
  if (layout_) ActOnDecisions(*layout);
  writer_.Reshape(tiles ? tiles->row() : layout->selection.stored(), layout->key, annotate);
  if (tiles) tiles_.emplace(*std::move(tiles));
  width_ = AllPaths(columns.row).size();
  layout_ = std::move(layout);
}

void Sink::Dictate(const iceberg::Type& row, const std::vector<std::string>& key, table::Annotate annotate) {
  writer_.Reshape(row, key, [this, annotate = std::move(annotate)](Properties& properties) {
    if (annotate_) annotate_(properties);
    annotate(properties);
  });
}

void Sink::FlushTiles() {
  if (BatchPtr rows = tiles_ ? tiles_->Take() : nullptr) writer_.Add({.rows = std::move(rows)});
}

void Sink::Reach(const Block& block, Json position) {
  if (!block.has_messages() && !block.rows)
    position[kShapeKey] = kShapeNames[static_cast<size_t>(LayoutFor(block)->dialect.known_shape())];
  bookmarks_.Reach(route_.PositionKey(block.stream), position);
}

bool Sink::has_rows() const { return writer_.has_pending() || pending_bytes() > 0; }

int64_t Sink::pending_bytes() const {
  return writer_.pending_bytes() + (tiles_ ? tiles_->bytes() : 0) + (rejects_ ? rejects_->pending_bytes() : 0);
}

void Sink::Spill() {
  FlushTiles();
  writer_.Spill();
}

std::vector<table::Advance> Sink::Advances() const {
  if (!overwrites()) return bookmarks_.Advances();
  const table::Positions& reached = bookmarks_.reached();
  table::Positions stored = PositionsUnlessLost(*table_).value_or(table::Positions());
  for (const std::string& key : reached | std::views::keys) stored.try_emplace(key);
  std::vector<table::Advance> advances;
  for (const auto& [key, from] : stored)
    advances.push_back({key, from, reached.contains(key) ? reached.at(key) : Json()});
  return advances;
}

bool Sink::BeginCommit(ThreadPool* threads) {
  if ((bookmarks_.reached().empty() && !writer_.has_pending()) || !can_commit()) return false;
  FlushTiles();
  commit_.emplace(threads, [this, advances = Advances()]() -> std::exception_ptr {
    try {
      writer_.Commit(advances);
      return nullptr;
    } catch (...) {
      return std::current_exception();
    }
  });
  return true;
}

// A failure is kept for FinishCommit, as whoever waits here would take it for one of a record or of the source.
void Sink::AwaitCommit() {
  if (!commit_) return;
  commit_failure_ = commit_->Get();
  commit_.reset();
  if (!commit_failure_) bookmarks_.NoteCommitted();
}

void Sink::FinishCommit() {
  AwaitCommit();
  if (commit_failure_) std::rethrow_exception(std::exchange(commit_failure_, nullptr));
}

}  // namespace meltrun::ingest
