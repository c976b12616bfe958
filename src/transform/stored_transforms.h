#pragma once

#include "table/table.h"
#include "transform/chain.h"

// What a table remembers of its route's transforms, so that no later run mixes other kinds of values or rows into it.
namespace meltrun::ingest {

struct StoredTransforms {
  table::MergeRule::Mode mode = table::MergeRule::Mode::kUpsert;
  Properties masks;                          // The mask of each masked column, by its name in lower case.
  std::string key_fingerprint;               // Of the key of the hashes.
  std::vector<std::string> matched_rules;    // See PrivacyRules::Matched.
  std::vector<std::string> derived_columns;  // See TransformOptions::Derives.
  Json former_types;                         // By name, those of the columns that a rule was added for later.

  static StoredTransforms In(const Properties& properties);
  // Adds what `options` do to a table whose rows are of type `row`.
  static void Store(const TransformOptions& options, const iceberg::Type& row, Properties& properties);
};

// Throws if the table has been written with a mode, a rule, a mask key or a version column that `options` lack, or if
// it cannot take one of their rules.
void RequireSameTransforms(const table::Table& table, const TransformOptions& options);

// The table's columns for which `options` have a rule that their stored values have not had.
iceberg::Type ColumnsWithNewRules(const iceberg::TableMetadata& table, const TransformOptions& options);

// Applies the rules that are new to the table to the rows that it has. Returns a notice if there are such rules.
std::optional<std::string> ApplyNewRules(table::Table& table, const TransformOptions& options);

}  // namespace meltrun::ingest
