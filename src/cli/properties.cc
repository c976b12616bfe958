#include "cli/properties.h"

#include "avro/container.h"
#include "base/text.h"
#include "cli/terminal.h"
#include "iceberg/metrics.h"
#include "optimize/clean/data_expiry.h"
#include "optimize/planner.h"
#include "parquet/writer.h"
#include "table/write/file_encoder.h"

namespace meltrun::cli {
namespace {

constexpr std::string_view kBloomFilterPrefix = "write.parquet.bloom-filter-enabled.column.";

void RequireBloomFilterColumn(const iceberg::Type& row, const std::string& name) {
  const iceberg::FieldPath path = PathNamed(row, name);
  if (path.name != name) throw Error::Usage("the column is spelled " + path.name);
  if (!path.field->type.is_comparable() || path.field->type.id == iceberg::TypeId::kBoolean)
    throw Error::Usage(fmt::format("a column of type {} cannot have a Bloom filter", ToString(path.field->type)));
}

}  // namespace

void RequireValidProperties(const Properties& properties) {
  const iceberg::TableMetadata table{.properties = properties};
  if (properties.contains(kSortOrderProperty)) {
    throw Error::Usage("a sort order is not a property of a new table",
                       "Once it exists, use: meltrun table set TABLE sort-order=COLUMNS");
  }
  optimize::Policy::Of(properties);
  // What turning data expiry on needs may be among the table's other properties.
  table.BooleanProperty("data-expire.enabled", false);
  optimize::CleaningPolicy::Of(Overlaid(properties, {{"data-expire.enabled", "false"}}));
  if (!Json::parse(table.Property("schema.name-mapping.default", "[]"), nullptr, /*allow_exceptions=*/false)
           .is_array()) {
    throw Error("schema.name-mapping.default is not a JSON array",
                R"(Write it like [{"field-id": 1, "names": ["id"]}].)");
  }
  const std::vector<std::string> known = optimize::Policy::PropertyNames();
  for (const auto& [name, value] : properties) {
    if (name.starts_with("self-optimizing.") && !std::ranges::contains(known, name))
      PrintNotice(
          fmt::format("the property {} has no effect in meltrun. {}", name, SuggestAmong(name, known, "properties")));
    if (!name.starts_with("write.") && !name.starts_with("commit.") && name != "gc.enabled") continue;
    if (name.ends_with("parquet.compression-codec")) At(name, [&] { parquet::RequireCodec(value); });
    if (name.ends_with("avro.compression-codec")) At(name, [&] { avro::CodecNamed(value); });
    if (name.starts_with("write.metadata.metrics.column.") || name == "write.metadata.metrics.default") {
      iceberg::MetricsMode::Parse(name, value);
    } else if (name.ends_with(".enabled")) {
      table.BooleanProperty(name, false);
    } else if (name.ends_with("-bytes") || name.ends_with("-max") || name.ends_with("-level") ||
               name.ends_with("-to-merge")) {
      table.IntegerProperty(name, 0);
    }
  }
  for (const auto content : {iceberg::Content::kData, iceberg::Content::kEqualityDeletes})
    table::FileFormat::Of(table, content, kMiB);
}

void RequireValidPolicies(const iceberg::TableMetadata& table, const Properties& changed,
                          const std::vector<std::string>& removed) {
  if (changed.contains(optimize::kFilterProperty)) FilterOf(table, optimize::Policy::Of(changed));
  if (changed.contains(optimize::kZOrderProperty))
    ConfiguredOrder(table, optimize::Policy::Of(changed), [](const Error& error) { throw Error(error); });
  for (const auto& [name, value] : changed) {
    if (!name.starts_with(kBloomFilterPrefix) || !table.BooleanProperty(name, false)) continue;
    At(name, [&] { RequireBloomFilterColumn(table.schema().row, name.substr(kBloomFilterPrefix.size())); });
  }
  const auto is_of_expiry = [](const std::string& name) { return name.starts_with("data-expire."); };
  if (std::ranges::none_of(changed | std::views::keys, is_of_expiry) && std::ranges::none_of(removed, is_of_expiry))
    return;
  if (const auto expiry = optimize::CleaningPolicy::Of(table.properties).data_expiry)
    PlanDataExpiry(table, {}, *expiry, 0);
}

}  // namespace meltrun::cli
