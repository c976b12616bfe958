#include "connectors/records/table_decoder.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <array>
#include <ranges>

#include "base/text.h"
#include "base/units.h"
#include "connectors/records/column_claims.h"
#include "pipeline/state.h"
#include "pipeline/stored_route.h"
#include "transform/stored_transforms.h"

namespace meltrun::ingest {
namespace {

// A file's position also names the style of its records, so that a restart reads the next record as this run would.
// A partition's position does so for the replay of its rejects.
constexpr const char* kStyleKey = "shape";
constexpr std::array<std::string_view, 6> kStyleNames = {"", "debezium", "flattened", "json", "canal", "maxwell"};

LayoutResolver::Target TargetOf(const table::Table& table, const Columns& columns, const RecordRoute& route) {
  LayoutResolver::Target target{route.write.new_table.format_version, columns};
  if (route.write.is_partial) target.owned.emplace();
  if (!table.exists()) return target;
  const iceberg::TableMetadata& metadata = table.metadata();
  target.format_version = metadata.format_version;
  target.key = table::KeyColumns(metadata);
  const bool is_history = route.write.merge.keeps_periods() && std::erase(target.key, table::kValidToColumn) > 0;
  target.is_key_fixed = is_history || !metadata.schema().identifier_ids.empty();
  if (route.write.is_partial) target.owned = ColumnsOwnedBy(route.owner, metadata.properties);
  if (!route.overwrites) target.source = SourceHistory::In(metadata.properties, route.owner);
  return target;
}

// The table's columns as the source has them: without those that transforms add, and with the types from before those.
Columns SourceColumnsOf(const table::Table& table, const TransformOptions& transforms) {
  if (!table.exists()) return {};
  const auto is_derived = [&](const std::string& name) { return transforms.Derives(name); };
  iceberg::Type row = transforms.tiles ? iceberg::Type::Struct({}) : table.metadata().schema().row;
  const Json former_types = StoredTransforms::In(table.metadata().properties).former_types;
  for (iceberg::Field& field : row.fields) {
    if (is_derived(field.name) && former_types.contains(field.name))
      field.type = iceberg::TypeFromJson(former_types[field.name]);
  }
  Columns columns = Columns::Of(table.metadata(), std::move(row), is_derived);
  const std::vector<std::string> inputs = TopLevelNames(transforms.InputColumns());
  std::erase_if(columns.row.fields, [&](const iceberg::Field& field) {
    return transforms.IsOwn(field.name) || (transforms.Computes(field.name) && !ContainsName(inputs, field.name));
  });
  for (iceberg::Field& field : columns.row.fields) field.required &= !is_derived(field.name);
  return columns;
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
      stored_columns_(SourceColumnsOf(destination.table(), route.transforms)),
      resolver_(route.decode, TargetOf(destination.table(), stored_columns_, route)),
      rejects_(Rejects::Open(destinations, destination, route)),
      pipeline_(destinations.pipeline()) {
  if (destination.table().exists()) RequireNoMirror(destination.name(), destination.table().metadata().properties);
  destination.AdoptTable(/*applies_new_rules=*/false);
  const auto layout = std::make_shared<const Layout>(resolver_.Start());
  TransformsFor(*layout);  // Throws before any stored value is changed.
  if (const auto notice = destination.AdoptTable(/*applies_new_rules=*/true); notice && route.decode.notify)
    route.decode.notify(*notice);
  Adopt(layout);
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
  std::shared_ptr<TransformChain> transforms = transforms_;
  Plan plan;
  const int64_t rejects_reach = rejects_ ? rejects_->ReachIn(block) : 0;
  // A transform fails for a whole batch. Its bad record is found by halving the batches, which then grow again.
  size_t batch_max = records.size();
  for (int64_t rejected = rejected_, fits = 0;;) {
    const std::span batch = records.first(std::min(batch_max, records.size()));
    Decoded decoded = ahead ? *std::move(ahead) : DecodeWhatFits(*current, block, batch);
    ahead = std::nullopt;
    const size_t count = decoded.records;
    const auto* fitted = plan.steps.empty() ? nullptr : std::get_if<Plan::NewLayout>(&plan.steps.back());
    Invariant(count > 0 || fitted == nullptr || records.empty() || fitted->record != records[0]);
    try {
      decoded.filtered = transforms->ApplyToRows(decoded.changes);
    } catch (const Error& error) {
      if (count == 0) throw;
      batch_max = std::max<size_t>(count / 2, 1);
      if (count > 1) continue;
      if (!PlanBadRecord(block, records[0], error.At(block.PlaceOf(records[0])), rejected, plan)) return plan;
      records = records.subspan(1);
      continue;
    }
    for (size_t i = 0; i < count && block.records[records[i]].offset < rejects_reach; ++i)
      plan.retried.push_back(block.records[records[i]].offset);
    records = records.subspan(count);
    plan.steps.emplace_back(std::move(decoded));
    if (records.empty()) return plan;
    if (count == batch.size()) {
      batch_max *= 2;
      continue;
    }
    try {
      current = std::make_shared<const Layout>(At(block.PlaceOf(records[0]), [&] {
        Layout next = resolver_.Resolve(*current, block, records[0]);
        // A layout and a batch for each of many new fields would take memory by the square of their number.
        constexpr int kSingleFitsMax = 8;
        if (++fits > kSingleFitsMax) next = resolver_.ResolveAhead(std::move(next), block, records);
        // This may throw, while all tables can still stop at this record.
        transforms = std::make_shared<TransformChain>(TransformsFor(next));
        return next;
      }));
      plan.steps.emplace_back(Plan::NewLayout{records[0], current});
    } catch (const Error& error) {
      if (!PlanBadRecord(block, records[0], error, rejected, plan)) return plan;
      records = records.subspan(1);
    }
  }
}

bool TableDecoder::PlanBadRecord(const Block& block, uint32_t record, Error error, int64_t& rejected,
                                 Plan& plan) const {
  error = route_.transforms.privacy.Showable(block.has_messages() ? error.Without(Remedy::Kind::kEditInput) : error);
  if (!route_.rejects || error.kind() != ErrorKind::kFailed) {
    plan.failure = {record, error};
  } else if (block.records[record].offset < rejects_->ReachIn(block)) {
    return true;
  } else if (++rejected > route_.rejects_max) {
    plan.failure = {record,
                    error.With(Remedy::Advice("That is one more than --max-rejects allows.")).As(ErrorKind::kUnsafe)};
  } else {
    plan.steps.emplace_back(BadRecord{record, error});
  }
  return !plan.failure;
}

// Rows that wait to be appended cannot share a commit with upserts.
bool TableDecoder::NeedsCommitBefore(const Plan& plan) const {
  return destination_.has_changes() && std::ranges::any_of(plan.steps, [&](const auto& step) {
           const auto* next = std::get_if<Plan::NewLayout>(&step);
           return next != nullptr && next->layout->key != layout_->key;
         });
}

std::optional<BadRecord> TableDecoder::Apply(const Block& block, Plan plan, Report& counts) {
  if (!plan.retried.empty()) rejects_->Retract(block, plan.retried);
  for (auto& step : plan.steps) {
    if (auto* decoded = std::get_if<Decoded>(&step)) {
      counts.skipped_tombstones += decoded->skipped_tombstones;
      counts.filtered += decoded->filtered;
      destination_.AddTransformed(std::move(decoded->changes));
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
  // No row is decoded until the columns that transforms read are known. A delete needs only its key.
  if (!layout.selection.is_bound()) {
    const auto lacks_input = [&](const ComputedColumn& column) {
      return std::ranges::any_of(TopLevelNames(route_.transforms.InputsOf({column.name})),
                                 [&](const std::string& name) { return layout.columns.row.Child(name) == nullptr; });
    };
    std::erase_if(options.computed, lacks_input);
    options.where.clear();
    options.sample_rate = 1;
    const std::string& version = options.merge.version_column;
    if (layout.columns.row.Child(version) == nullptr && !options.Computes(version) && !options.IsOwn(version))
      options.merge.version_column.clear();
  }
  const auto is_untyped = [&](const std::vector<std::string>& names) {
    const std::string path = std::ranges::fold_left(names, std::string(), ChildPath);
    return layout.columns.TraitsAt(path).origin == ColumnTraits::Origin::kUntyped;
  };
  return {options,
          {layout.columns.row,
           layout.key,
           {kOperationColumn},
           is_untyped,
           resolver_.table_key(),
           layout.dialect.has_changes()}};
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
    if (tiles || route_.transforms.Derives(field.name) ||
        (!route_.transforms.select.empty() && stored.Child(field.name) == nullptr))
      unstored.push_back(field.name);
  }
  for (const iceberg::Field& field : stored.fields) {
    if (!std::ranges::contains(transforms.output().key, field.name)) owned.push_back(field.name);
  }
  const auto annotate = [this, layout, unstored, owned, &tiles](Properties& properties) {
    RequireNoMirror(destination_.name(), properties);
    if (route_.overwrites) properties.erase(SourceHistory::kProperty);
    layout->source.Store(properties, route_.owner, layout->merges_sources || layout->source.is_merged);
    if (!layout->key.empty() && route_.write.is_partial) ClaimColumns(route_.owner, owned, properties);
    if (!layout->key.empty() && !route_.write.is_partial) RequireNoOwners(properties);
    DefineTiles(tiles ? tiles->Meanings() : Properties(), properties);
    layout->columns.StoreTraits(stored_columns_, unstored, properties);
    if (rejects_ && !route_.options.is_null()) StoredRoute{pipeline_, route_.owner, route_.options}.Store(properties);
  };
  // A trial, so that a column which means something else stops this record, and not the commit of those before it.
  if (route_.write.is_partial || tiles) {
    Properties trial = destination_.table().exists() ? destination_.table().metadata().properties : Properties();
    annotate(trial);
  }
  if (layout_) ActOnDecisions(*layout);
  destination_.SetSchema(std::move(transforms), annotate);
  width_ = AllPaths(decoded).size();
  transforms_ = std::make_shared<TransformChain>(TransformsFor(*layout));
  layout_ = std::move(layout);
}

void TableDecoder::AdvanceTo(const Block& block, Json position) {
  PositionTracker& positions = destination_.positions();
  const std::string key = route_.PositionKey(block.stream);
  const Json& before = positions.pending().contains(key) ? positions.pending().at(key) : positions.Stored(key);
  if (!block.rows && (!block.has_messages() || route_.rejects)) {
    const auto style = static_cast<size_t>(LayoutFor(block)->dialect.known_style());
    position[kStyleKey] = kStyleNames[style];
    if (style == 0 && block.has_messages() && before.contains(kStyleKey)) position[kStyleKey] = before[kStyleKey];
  }
  if (!transforms_->output().key.empty()) turns_.Stamp(positions, key, before, position);
  positions.Advance(key, position);
}

}  // namespace meltrun::ingest
