#include "connectors/records/table_decoder.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <array>
#include <ranges>

#include "base/text.h"
#include "base/units.h"
#include "connectors/records/column_claims.h"
#include "pipeline/state.h"

namespace meltrun::ingest {
namespace {

// A file's position also names the style of its records, so that a restart reads the next record as this run would.
constexpr const char* kStyleKey = "shape";
constexpr std::array<std::string_view, 6> kStyleNames = {"", "debezium", "flattened", "json", "canal", "maxwell"};

LayoutResolver::Target TargetOf(const table::Table& table, const Columns& columns, const RecordRoute& route) {
  LayoutResolver::Target target{route.write.new_table.format_version, columns};
  if (route.write.is_partial) target.owned.emplace();
  if (!table.exists()) return target;
  const iceberg::TableMetadata& metadata = table.metadata();
  target.format_version = metadata.format_version;
  target.key = table::KeyColumns(metadata);
  target.is_key_fixed = !metadata.schema().identifier_ids.empty();
  if (route.write.is_partial) target.owned = ColumnsOwnedBy(route.owner, metadata.properties);
  if (!route.overwrites) target.source = SourceHistory::In(metadata.properties, route.owner);
  return target;
}

// A mirror's table must hold nothing but the rows of its source.
void RequireNoMirror(const catalog::TableName& table, const Properties& properties) {
  for (const auto& [pipeline, state] : PipelineState::AllIn(properties)) {
    if (!state.is_mirror) continue;
    throw Error::Usage(
        fmt::format("{} mirrors a table of a database, and only its pipeline {} may write to it", table.ToString(),
                    pipeline),
        fmt::format("Ingest into another table, or end the mirror with: meltrun pipeline drop '{}'", pipeline));
  }
}

// Each change of layout makes a new Arrow schema.
bool DecodesAlike(const Layout& a, const Layout& b) { return a.row_schema == b.row_schema && a.dialect == b.dialect; }

}  // namespace

TableDecoder::TableDecoder(DestinationSet& destinations, Destination& destination, const RecordRoute& route)
    : destination_(destination),
      route_(route),
      stored_columns_(destination.table().exists() ? Columns::Of(destination.table().metadata(),
                                                                 /*inputs_only=*/route.transforms.tiles.has_value())
                                                   : Columns()),
      resolver_(route.decode, TargetOf(destination.table(), stored_columns_, route)),
      rejects_(route.rejects ? std::make_unique<Rejects>(destinations, destination, route) : nullptr) {
  if (destination.table().exists()) RequireNoMirror(destination.name(), destination.table().metadata().properties);
  Adopt(std::make_shared<const Layout>(resolver_.Start()));
}

LayoutPtr TableDecoder::LayoutFor(const Block& block) {
  const auto [known, is_new] = dialects_.try_emplace(block.topic_or_stream());
  if (is_new && block.resumes && route_.decode.format == InputFormat::kAuto) {
    const Json& position = destination_.StoredPosition(route_.PositionKey(block.stream));
    const auto* name = std::ranges::find(kStyleNames, OptionalMember<std::string>(position, kStyleKey).value_or(""));
    if (name != kStyleNames.end()) known->second.earlier_style = static_cast<RecordStyle>(name - kStyleNames.begin());
  }
  if (layout_->dialect == known->second) return layout_;
  const auto layout = std::make_shared<Layout>(*layout_);
  layout->dialect = known->second;
  return layout;
}

TableDecoder::Plan TableDecoder::Prepare(const Block& block, std::span<const uint32_t> records, const LayoutPtr& layout,
                                         std::optional<Decoded> ahead) {
  LayoutPtr current = LayoutFor(block);
  if (!DecodesAlike(*layout, *current)) ahead.reset();
  Plan plan;
  for (int64_t rejected = rejected_, fits = 0;;) {
    Decoded decoded = ahead ? *std::move(ahead) : DecodeWhatFits(*current, block, records);
    ahead = std::nullopt;
    const bool was_fitted = !plan.steps.empty() && std::holds_alternative<Plan::NewLayout>(plan.steps.back());
    Invariant(decoded.records > 0 || !was_fitted);
    records = records.subspan(decoded.records);
    plan.steps.emplace_back(std::move(decoded));
    if (records.empty()) return plan;
    try {
      current = std::make_shared<const Layout>(At(block.PlaceOf(records[0]), [&] {
        Layout next = resolver_.Resolve(*current, block, records[0]);
        // A layout and a batch for each of many new fields would take memory by the square of their number.
        constexpr int kSingleFitsMax = 8;
        if (++fits > kSingleFitsMax) next = resolver_.ResolveAhead(std::move(next), block, records);
        TransformsFor(next);  // Throws now, while all tables can still stop at this record.
        return next;
      }));
      plan.steps.emplace_back(Plan::NewLayout{records[0], current});
    } catch (const Error& caught) {
      const Error error = block.has_messages() ? caught.Without(Remedy::Kind::kEditInput) : caught;
      if (!rejects_ || error.kind() != ErrorKind::kFailed) {
        plan.failure = {records[0], error};
        return plan;
      }
      const bool is_new = !rejects_->Has(block, records[0]);
      if (is_new && ++rejected > route_.rejects_max) {
        const Remedy limit = Remedy::Advice("That is one more than --max-rejects allows.");
        plan.failure = {records[0], error.With(limit).As(ErrorKind::kUnsafe)};
        return plan;
      }
      if (is_new) plan.steps.emplace_back(BadRecord{records[0], error});
      records = records.subspan(1);
    }
  }
}

// Rows that wait to be appended cannot share a commit with upserts.
bool TableDecoder::NeedsCommitBefore(const Plan& plan) const {
  return destination_.has_changes() && std::ranges::any_of(plan.steps, [&](const auto& step) {
           const auto* next = std::get_if<Plan::NewLayout>(&step);
           return next != nullptr && next->layout->key != layout_->key;
         });
}

std::optional<BadRecord> TableDecoder::Apply(const Block& block, Plan plan, Report& counts) {
  for (auto& step : plan.steps) {
    if (auto* decoded = std::get_if<Decoded>(&step)) {
      counts.skipped_tombstones += decoded->skipped_tombstones;
      counts.filtered += destination_.Add(std::move(decoded->changes));
    } else if (const auto* bad = std::get_if<BadRecord>(&step)) {
      ++rejected_;
      ++counts.rejected;
      rejects_->Add(block, bad->record, bad->error.reason());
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

iceberg::Type TableDecoder::Preview(const Block& block, std::span<const uint32_t> records) {
  LayoutPtr layout = LayoutFor(block);
  const Plan plan = Prepare(block, records, layout, std::nullopt);
  if (plan.failure) throw Error(plan.failure->error);
  for (const auto& step : plan.steps) {
    if (const auto* next = std::get_if<Plan::NewLayout>(&step)) layout = next->layout;
  }
  return TransformsFor(*layout).output().row;
}

TransformChain TableDecoder::TransformsFor(const Layout& layout) const {
  TransformOptions options = destination_.route().transforms;
  // No row is decoded until the columns that the filters read are known.
  if (!layout.selection.is_bound()) options = {.select = options.select, .tiles = options.tiles};
  const auto is_untyped = [&](const std::vector<std::string>& names) {
    const std::string path = std::ranges::fold_left(names, std::string(), ChildPath);
    return layout.columns.TraitsAt(path).origin == ColumnTraits::Origin::kUntyped;
  };
  return {options, {layout.columns.row, layout.key, {kOperationColumn}, is_untyped}};
}

// Drops the columns and prints the notices that `layout` has and the present layout has not.
void TableDecoder::ActOnDecisions(const Layout& layout) {
  for (const auto& column : layout.readded_columns | std::views::drop(layout_->readded_columns.size())) {
    destination_.DropColumn(column.name, [column, owner = route_.owner](const Properties& properties) {
      const SourceHistory stored = SourceHistory::In(properties, owner);
      return stored.columns_ms > column.left_ms && FindNamed(stored.columns, column.name) != stored.columns.end();
    });
  }
  for (const std::string& notice : layout.notices | std::views::drop(layout_->notices.size())) {
    if (route_.decode.notify)
      route_.decode.notify(absl::StrReplaceAll(notice, {{"{table}", destination_.name().ToString()}}));
  }
}

void TableDecoder::Adopt(LayoutPtr layout) {
  TransformChain transforms = TransformsFor(*layout);
  const iceberg::Type& decoded = layout->columns.row;
  const iceberg::Type& stored = transforms.output().row;
  const auto& tiles = route_.transforms.tiles;
  std::vector<std::string> unstored;
  std::vector<std::string> owned;
  for (const iceberg::Field& field : decoded.fields) {
    if (tiles || (stored.fields.size() < decoded.fields.size() && stored.Child(field.name) == nullptr)) {
      unstored.push_back(field.name);
    } else if (!std::ranges::contains(layout->key, field.name)) {
      owned.push_back(field.name);
    }
  }
  const auto annotate = [this, layout, unstored, owned, &tiles](Properties& properties) {
    RequireNoMirror(destination_.name(), properties);
    if (route_.overwrites) properties.erase(SourceHistory::kProperty);
    layout->source.Store(properties, route_.owner, layout->merges_sources || layout->source.is_merged);
    if (!layout->key.empty() && route_.write.is_partial) ClaimColumns(route_.owner, owned, properties);
    if (!layout->key.empty() && !route_.write.is_partial) RequireNoOwners(properties);
    DefineTiles(tiles ? tiles->Meanings() : Properties(), properties);
    layout->columns.StoreTraits(stored_columns_, unstored, properties);
  };
  // A trial, so that a column which means something else stops this record, and not the commit of those before it.
  if (route_.write.is_partial || tiles) {
    Properties trial = destination_.table().exists() ? destination_.table().metadata().properties : Properties();
    annotate(trial);
  }
  if (layout_) ActOnDecisions(*layout);
  destination_.SetSchema(std::move(transforms), annotate);
  width_ = AllPaths(decoded).size();
  layout_ = std::move(layout);
}

void TableDecoder::AdvanceTo(const Block& block, Json position) {
  if (!block.has_messages() && !block.rows)
    position[kStyleKey] = kStyleNames[static_cast<size_t>(LayoutFor(block)->dialect.known_style())];
  destination_.positions().Advance(route_.PositionKey(block.stream), position);
}

}  // namespace meltrun::ingest
