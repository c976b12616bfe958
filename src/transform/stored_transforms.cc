#include "transform/stored_transforms.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

#include "base/json.h"
#include "base/text.h"
#include "table/write/erased_rows.h"
#include "table/write/key_columns.h"
#include "table/write/retype.h"
#include "table/write/tombstones.h"
#include "transform/mask.h"

namespace meltrun::ingest {
namespace {

constexpr const char* kModeProperty = "meltrun.write-mode";
constexpr const char* kMasksProperty = "meltrun.masks";
constexpr const char* kDerivedProperty = "meltrun.derived-columns";
// These two are the user's to remove.
constexpr const char* kDroppedProperty = "ingest.dropped-columns";
constexpr const char* kVersionProperty = "ingest.version-column";
constexpr std::array<std::string_view, 4> kModeNames = {"upsert", "soft-delete", "history", "append"};

Json PropertyOrEmpty(const Properties& properties, const char* name) {
  return properties.contains(name) ? VersionedProperty(properties, name) : Json::object();
}

// The columns of `row` that rules can apply to.
iceberg::Type WithoutOwnColumns(iceberg::Type row, const TransformOptions& options) {
  std::erase_if(row.fields,
                [&](const iceberg::Field& field) { return options.IsOwn(field.name) || field.name == "_op"; });
  return row;
}

// `former` has the columns of `row` that a new rule is applied to, as they were.
void StoreMasks(const TransformOptions& options, const iceberg::Type& row, Properties& properties,
                const iceberg::Type& former = {}) {
  StoredTransforms stored = StoredTransforms::In(properties);
  for (const iceberg::Field& column : former.fields) stored.former_types.emplace(column.name, ToJson(column.type));
  for (const std::string& column : WithoutOwnColumns(row, options).ChildNames()) {
    const PrivacyRules::Action action = options.privacy.ActionFor(column);
    if (action == PrivacyRules::Action::kKeep || action == PrivacyRules::Action::kDrop) continue;
    stored.masks[absl::AsciiStrToLower(column)] = ToString(action);
    if (action == PrivacyRules::Action::kHash) stored.key_fingerprint = options.privacy.key_fingerprint();
  }
  std::set<std::string> rules(std::from_range, stored.matched_rules);
  std::set<std::string> dropped(std::from_range, SplitList(TextProperty(properties, kDroppedProperty)));
  for (const std::string& rule : options.privacy.Matched()) {
    rules.insert(rule);
    if (std::string_view pattern = rule; absl::ConsumePrefix(&pattern, "--drop ")) dropped.emplace(pattern);
  }
  if (!dropped.empty()) properties[kDroppedProperty] = fmt::to_string(fmt::join(dropped, ","));
  properties[kMasksProperty] = JsonText({{"version", 1},
                                         {"columns", stored.masks},
                                         {"key", stored.key_fingerprint},
                                         {"rules", rules},
                                         {"former-types", stored.former_types}});
}

// Throws if `options` lack a --drop or a --version-column that the table has been written with.
void RequireKeptOptions(const table::Table& table, const TransformOptions& options) {
  const auto lacks = [&](const char* option, const std::string& value, const char* property) {
    const std::string name = table.name().ToString();
    return Error(
        fmt::format("{} is written with {} {}, and this route lacks that", name, option, value),
        {Remedy::SetOption("go on", option, value),
         Remedy::Advice(fmt::format("To do without it, run: meltrun table set {} --unset {}", name, property))},
        ErrorKind::kUsage);
  };
  for (const std::string& pattern : SplitList(table.metadata().Property(kDroppedProperty))) {
    if (options.privacy.ActionFor(pattern) == PrivacyRules::Action::kKeep)
      throw lacks("--drop", pattern, kDroppedProperty);
  }
  const std::string version = table.metadata().Property(kVersionProperty);
  if (!version.empty() && !absl::EqualsIgnoreCase(version, options.merge.version_column))
    throw lacks("--version-column", version, kVersionProperty);
}

// Erasures and tombstones know rows by hashes of their stored values, which a new rule would change.
void RequireRowsStayKnown(const table::Table& table, const TransformOptions& options) {
  const iceberg::Type identifying = table::ErasedRows::IdentifyingColumns(table.metadata());
  for (const std::string& column : ColumnsWithNewRules(table.metadata(), options).ChildNames()) {
    if (identifying.Child(column) == nullptr) continue;
    const auto refuse = [&](const char* rows, std::string remedy) {
      return Error::Usage(fmt::format("a new rule for column {} of {} would let its {} rows come back", column,
                                      table.name().ToString(), rows),
                          std::move(remedy));
    };
    if (!table.metadata().Property(table::kErasedProperty).empty())
      throw refuse("erased", "Ingest into a new table, and erase them from that.");
    const catalog::TableName tombstones{table.name().space, table.name().table + table::kTombstonesSuffix};
    if (table.environment().catalog.Load(tombstones, std::nullopt)) {
      throw refuse("deleted", fmt::format("Once no late change of them can come, run: meltrun table drop {} --purge",
                                          tombstones.ToString()));
    }
  }
}

}  // namespace

StoredTransforms StoredTransforms::In(const Properties& properties) {
  const Json masks = PropertyOrEmpty(properties, kMasksProperty);
  return {static_cast<table::MergeRule::Mode>(
              WordProperty(properties, kModeProperty, {"upsert", "soft-delete", "history", "append"})),
          PropertiesIn(masks, "columns"),
          masks.value("key", ""),
          masks.value("rules", std::vector<std::string>()),
          PropertyOrEmpty(properties, kDerivedProperty).value("columns", std::vector<std::string>()),
          masks.value("former-types", Json::object())};
}

void StoredTransforms::Store(const TransformOptions& options, const iceberg::Type& row, Properties& properties) {
  if (options.merge.keeps_old_rows())
    properties[kModeProperty] = kModeNames.at(static_cast<size_t>(options.merge.mode));
  if (!options.privacy.empty()) StoreMasks(options, row, properties);
  if (!options.merge.version_column.empty()) properties[kVersionProperty] = options.merge.version_column;
  std::vector<std::string> derived = row.ChildNames();
  std::erase_if(derived, [&](const std::string& name) { return !options.Derives(name); });
  if (!derived.empty()) {
    properties[kDerivedProperty] = JsonText({{"version", 1}, {"columns", derived}});
  } else {
    properties.erase(kDerivedProperty);
  }
}

void RequireSameTransforms(const table::Table& table, const TransformOptions& options) {
  if (!table.exists()) return;
  const StoredTransforms stored = StoredTransforms::In(table.metadata().properties);
  const std::string name = table.name().ToString();
  if (stored.mode != table::MergeRule::Mode::kUpsert && stored.mode != options.merge.mode) {
    const std::string mode(kModeNames.at(static_cast<size_t>(stored.mode)));
    throw Error(
        fmt::format("{} is written in the mode {}, and another would damage the old rows that it keeps", name, mode),
        {Remedy::SetOption("go on", "--write-mode", mode)}, ErrorKind::kUsage);
  }
  for (const auto& [column, mask] : stored.masks) {
    if (table.metadata().schema().row.Child(column) == nullptr) continue;
    const PrivacyRules::Action action = options.privacy.ActionFor(column);
    if (action == PrivacyRules::Action::kKeep || (action == PrivacyRules::Action::kHash && mask != ToString(action))) {
      throw Error(fmt::format("column {} of {} is masked by {}, and this route would store other values in it", column,
                              name, mask),
                  {Remedy::SetOption("go on", "--mask", fmt::format("{}={}", column, mask)),
                   Remedy::Advice("To store other values, ingest into a new table.")},
                  ErrorKind::kUsage);
    }
    if (action == PrivacyRules::Action::kHash && stored.key_fingerprint != options.privacy.key_fingerprint()) {
      throw Error::Usage(
          fmt::format("column {} of {} is hashed with another mask key, so equal values would no longer match", column,
                      name),
          "Give the key that it was written with. To change the key, ingest into a new table.");
    }
  }
  RequireKeptOptions(table, options);
  RequireRowsStayKnown(table, options);
}

iceberg::Type ColumnsWithNewRules(const iceberg::TableMetadata& table, const TransformOptions& options) {
  if (options.privacy.empty()) return iceberg::Type::Struct({});
  const Properties masks = StoredTransforms::In(table.properties).masks;
  iceberg::Type columns = WithoutOwnColumns(table.schema().row, options);
  std::erase_if(columns.fields, [&](const iceberg::Field& field) {
    return ToString(options.privacy.ActionFor(field.name)) ==
           TextProperty(masks, absl::AsciiStrToLower(field.name), "keep");
  });
  return columns;
}

std::optional<std::string> ApplyNewRules(table::Table& table, const TransformOptions& options) {
  if (!table.exists() || options.privacy.empty()) return std::nullopt;
  RowSchema affected;
  const auto plan = [&] {
    affected = {ColumnsWithNewRules(table.metadata(), options), table::KeyColumns(table.metadata())};
    RowSchema masked = affected;
    const auto mask = std::make_shared<MaskColumns>(options.privacy, masked);
    table::ColumnEdit edit{affected.row.ChildNames(), masked.row, nullptr,
                           [&options, row = masked.row, former = affected.row](Properties& properties) {
                             StoreMasks(options, row, properties, former);
                           }};
    std::erase_if(edit.dropped, [&](const std::string& name) { return masked.row.Child(name) != nullptr; });
    // A dropped column is left in the batch, since the rewrite finds the others by their places.
    edit.edit = [mask](const BatchPtr& rows) {
      BatchPtr edited = rows;
      const BatchPtr changed = mask->Masked(rows);
      for (int i = 0; i < changed->num_columns(); ++i)
        edited = WithColumn(*edited, changed->schema()->field(i), changed->column(i));
      return edited;
    };
    return edit;
  };
  if (!EditColumns(table, plan)) return std::nullopt;
  return fmt::format(
      "the stored values of {} in {} are dropped or masked now. Older snapshots have them until they expire",
      fmt::join(affected.row.ChildNames(), ", "), table.name().ToString());
}

}  // namespace meltrun::ingest
