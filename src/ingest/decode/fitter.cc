#include "ingest/decode/fitter.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "base/error.h"
#include "base/text.h"
#include "iceberg/arrow_types.h"
#include "iceberg/data_file.h"
#include "ingest/decode/decoder.h"
#include "ingest/decode/sighting.h"

namespace meltrun::ingest {
namespace {

using iceberg::Field;
using iceberg::Type;

void RequireKey(Layout& layout) {
  for (std::string& name : layout.key) {
    Field* column = layout.columns.row.Child(name);
    if (column == nullptr) {
      throw Error(fmt::format("there is no column {} to be the key", name),
                  "Check --key. " + SuggestAmong(name, layout.columns.row.ChildNames(), "columns"));
    }
    if (column->type.is_nested() || column->type.is_floating()) {
      throw Error(
          fmt::format("the key column {} would be of type {}, which cannot be a key", name, ToString(column->type)),
          fmt::format("Mend the line, choose another --key, or declare the column: --schema \"{} {}\".", name,
                      column->type.is_nested() ? "string" : "long"));
    }
    name = column->name;
    column->required = true;
  }
}

// Other engines could not open a table with such columns.
void RequireUsableNames(const Type& row) {
  std::set<std::string> taken = {iceberg::RowIdField().name, iceberg::LastUpdatedField().name};
  for (const iceberg::FieldPath& path : AllPaths(row)) {
    if (taken.insert(absl::AsciiStrToLower(path.name)).second) continue;
    throw Error(path.name + (path.name.contains('.') ? " would name both a column and a member of a struct"
                                                     : " is a name that Iceberg reserves"),
                "Rename it on the way in, for instance with jq.");
  }
}

// A name with a typing error would otherwise pass no row, or store no column, and say nothing.
void RequireColumns(const std::vector<std::string>& names, const Layout& layout, const Sighting& seen) {
  for (const std::string& name : names) {
    if (layout.columns.row.Child(name) != nullptr) continue;
    throw Error::Usage(
        fmt::format("the route names a column {}, which the record lacks", name),
        SuggestAmong(name, seen.columns, "columns") + " If only some records have it, declare it with --schema.");
  }
}

// Format version 2 has no nanosecond timestamps.
void UseMicroseconds(Type& type) {
  if (type.is_timestamp()) type.id = type.has_zone() ? iceberg::TypeId::kTimestampTz : iceberg::TypeId::kTimestamp;
  for (Field& child : type.fields) UseMicroseconds(child.type);
}

void Compile(Layout& layout) {
  RequireKey(layout);
  layout.selection.Bind(layout.columns, layout.key);
  Type key = Type::Struct({});
  for (const std::string& name : layout.key) {
    key.fields.push_back(*layout.columns.row.Child(name));
    key.fields.back().required = false;  // An old row may lack it.
  }
  layout.row_schema = ToArrow(layout.columns.row);
  layout.key_schema = ToArrow(key);
}

}  // namespace

Layout Fitter::Start() const {
  Layout layout{.format = options_.format,
                .with_keys = options_.with_keys,
                .schemas = options_.schemas,
                .csv = {options_.delimiter, options_.declared.row.ChildNames(), options_.has_decimal_commas},
                .table_columns = target_.columns.row.ChildNames(),
                .is_partial = target_.owned.has_value(),
                .columns = target_.columns,
                .selection = Selection(options_.selection)};
  if (!layout.columns.row.fields.empty()) {
    layout.skips_unknown_members = options_.schema_changes == SchemaChanges::kIgnore;
    for (const std::string& name : options_.key) layout.key.push_back(PathNamed(layout.columns.row, name).name);
    if (layout.key.empty() && options_.write_mode != WriteMode::kAppend) layout.key = target_.key;
    if (target_.is_key_fixed && !layout.key.empty() && !std::ranges::is_permutation(target_.key, layout.key)) {
      throw Error::Usage(
          fmt::format("the table's key is {}, not {}", fmt::join(target_.key, ", "), fmt::join(layout.key, ", ")),
          "Leave out --key, or ingest into another table.");
    }
    Compile(layout);
    layout.columns.Keep([&](const std::string& name) {
      if (std::ranges::contains(layout.key, name) || layout.selection.Consults(name)) return true;
      return layout.selection.Reads(name) && (!target_.owned || std::ranges::contains(*target_.owned, name));
    });
    At("--schema", [&] { Merge(layout, options_.declared, SchemaChanges::kEvolve); });
  }
  Compile(layout);
  return layout;
}

Layout Fitter::Fit(Layout layout, const Block& block, uint32_t record) const {
  const Sighting seen = Sight(layout, block, record);
  layout.dialect = seen.dialect;
  const bool creating = layout.columns.row.fields.empty();
  const Type row_before = layout.columns.row;
  if (seen.has_value) LearnColumns(layout, seen, creating);
  const SchemaChanges policy = creating ? SchemaChanges::kEvolve : options_.schema_changes;
  while (true) {
    try {
      AddFields(layout, block, {&record, 1}, policy);
      break;
    } catch (const Misfit& misfit) {
      if (const auto* type = std::get_if<Misfit::NewType>(&misfit.request)) {
        Grant(layout, *type, policy);
      } else if (const auto* note = std::get_if<Misfit::NewNote>(&misfit.request)) {
        layout.columns.notes[note->path] = note->note;
      } else {
        layout.known_schemas.insert(std::get<Misfit::NewSchema>(misfit.request).hash);
      }
    }
  }
  if (layout.columns.row != row_before) RequireUsableNames(layout.columns.row);
  layout.skips_unknown_members =
      options_.schema_changes == SchemaChanges::kIgnore && !layout.columns.row.fields.empty();
  return layout;
}

// Each round takes twice the records, from the first on: a later one's type may not suit an earlier one's {}.
Layout Fitter::FitAhead(Layout layout, const Block& block, std::span<const uint32_t> records) const {
  const auto is_alike = [&](uint32_t record) { return Sight(layout, block, record).dialect == layout.dialect; };
  for (size_t known = 1; known < records.size(); known *= 2) {
    const std::span run = records.first(std::min(2 * known, records.size()));
    try {
      if (!std::ranges::all_of(run.subspan(known), is_alike)) break;
      Layout next = layout;
      AddFields(next, block, run, options_.schema_changes);
      RequireUsableNames(next.columns.row);
      layout = std::move(next);
    } catch (const std::exception&) {
      break;
    }
  }
  return layout;
}

// Until the records decode. Throws what else they need.
void Fitter::AddFields(Layout& layout, const Block& block, std::span<const uint32_t> records,
                       SchemaChanges policy) const {
  while (true) {
    Compile(layout);
    const std::vector<Misfit::NewType> fields = Examine(layout, block, records);
    if (fields.empty()) return;
    for (const Misfit::NewType& field : fields) Grant(layout, field, policy);
  }
}

void Fitter::Grant(Layout& layout, const Misfit::NewType& field, SchemaChanges policy) const {
  const size_t known = layout.columns.row.fields.size();
  layout.columns.Borrow(target_.columns, field.names[0]);
  if (layout.columns.row.fields.size() == known) Infer(layout.columns, field, policy);
}

// A column that the table has keeps its type, even if this stream has not had it before.
void Fitter::Merge(Layout& layout, Columns incoming, SchemaChanges policy) const {
  incoming.Keep([&](const std::string& name) {
    return layout.selection.Reads(name) || FindNamed(layout.key, name) != layout.key.end();
  });
  for (const Field& field : incoming.row.fields) layout.columns.Borrow(target_.columns, field.name);
  MergeColumns(layout.columns, incoming, policy);
}

void Fitter::LearnColumns(Layout& layout, Sighting seen, bool creating) const {
  if (creating && seen.columns.empty() && !seen.needs_table) return;
  if (creating && seen.columns.empty() && options_.declared.row.fields.empty()) {
    throw Error("the first record has no columns to make a table from",
                "Remove the line, or declare the columns with --schema.");
  }
  if (layout.key.empty()) DecideKey(layout, seen.key);
  // The columns take the record's order, whichever way each gets its type.
  for (const std::string& name : seen.columns) {
    const bool is_key = FindNamed(layout.key, name) != layout.key.end();
    if (!is_key && !layout.selection.Reads(name)) continue;
    layout.columns.Borrow(target_.columns, name);
    if (!layout.columns.row.Child(name) && (creating || layout.selection.Consults(name)))
      Infer(layout.columns, {{name}}, SchemaChanges::kEvolve);
  }
  if (creating) Merge(layout, options_.declared, SchemaChanges::kEvolve);
  if (seen.schema) {
    if (target_.format_version < 3) UseMicroseconds(seen.schema->row);
    const auto notes_before = layout.columns.notes;
    Merge(layout, *seen.schema, creating ? SchemaChanges::kEvolve : options_.schema_changes);
    if (layout.columns.notes != notes_before) layout.known_schemas.clear();
  }
  if (layout.key.empty() && layout.dialect.has_changes()) {
    MergeColumns(layout.columns, {Type::Struct({{.name = kOperationColumn, .type = {iceberg::TypeId::kString}}})},
                 SchemaChanges::kEvolve);
  }
  if (!seen.has_new_row) return;
  RequireColumns(layout.selection.consulted(), layout, seen);
  if (creating) RequireColumns(layout.selection.selected(), layout, seen);
}

void Fitter::DecideKey(Layout& layout, const std::vector<std::string>& message_key) const {
  layout.key = options_.key;
  const bool upserts = options_.write_mode == WriteMode::kUpsert || layout.is_partial ||
                       (options_.write_mode == WriteMode::kAuto && layout.dialect.has_changes());
  if (layout.key.empty() && upserts) layout.key = message_key;
  if (layout.key.empty() && upserts) {
    throw Error::Usage("these records change rows, but no key says which",
                       "Name the primary key, like --key id. To keep every event as a row, use --write-mode append.");
  }
}

}  // namespace meltrun::ingest
