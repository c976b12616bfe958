#include "live/held_tables.h"

#include "base/datetime.h"
#include "iceberg/time_travel.h"
#include "live/writers.h"

namespace meltrun::live {

std::optional<HeldTable> HeldTable::Of(const table::Table& table) {
  for (const auto& [pipeline, state] : PipelinesOf(table)) {
    if (state.is_mirror && table.current_snapshot() == nullptr) {
      throw Error(fmt::format("there is no table {} yet: it {}", table.name().ToString(),
                              state.hold ? state.hold->ToString() : "is being copied"),
                  "meltrun pipeline status shows how far the copy has come.", ErrorKind::kNotFound);
    }
    if (state.hold) return HeldTable{table.name(), pipeline, *state.hold};
  }
  return std::nullopt;
}

std::shared_ptr<const table::Table> HeldTable::AtMoment(const std::shared_ptr<const table::Table>& other) const {
  const ingest::PipelineState state = PipelinesOf(*other)[pipeline];
  if (state.hold && state.hold->moment == hold.moment) return other;
  if (const std::string tag = ingest::TagOfMoment(hold.moment); other->metadata().refs.contains(tag)) {
    const iceberg::TableView view = ViewOfSnapshot(other->metadata(), other->metadata().refs.at(tag).snapshot_id);
    const auto metadata = std::make_shared<iceberg::TableMetadata>(other->metadata());
    metadata->refs["main"].snapshot_id = view.snapshot->id;
    metadata->current_schema_id = view.schema->id;
    return std::make_shared<const table::Table>(other->environment(), other->name(),
                                                catalog::TableVersion{other->metadata_location(), metadata});
  }
  const bool was_held_earlier = state.hold && state.hold->moment < hold.moment;
  if (state.passed_moment < hold.moment && !was_held_earlier) return other;
  throw Error(
      fmt::format("{} {}, and {} has no snapshot from the same moment, so the query could see a part of a transaction",
                  name.ToString(), hold.ToString(), other->name().ToString()),
      fmt::format("Read the two in separate queries, or wait until {} is up to date. {}", name.ToString(),
                  hold.remedy));
}

std::string HeldTable::Notice() const {
  return fmt::format("{} {}. The query reads it and the other tables of pipeline {} as they were {}", name.ToString(),
                     hold.ToString(), pipeline,
                     hold.moment == ingest::Hold::kNoMoment
                         ? "before that"
                         : "at their last commit before " + FormatInstant(hold.moment));
}

}  // namespace meltrun::live
