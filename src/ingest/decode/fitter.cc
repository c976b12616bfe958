#include "ingest/decode/fitter.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>
#include <set>

#include "base/datetime.h"
#include "base/error.h"
#include "base/text.h"
#include "iceberg/arrow_types.h"
#include "iceberg/data_file.h"
#include "ingest/decode/column_defaults.h"
#include "ingest/decode/decoder.h"
#include "ingest/decode/source_changes.h"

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
                "Rename it in the source, or leave it out with --select.");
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

// A first row of words looks like names, so only the table's columns can show that it is data.
void RequireKnownName(const CsvHeader& header, const Layout& layout) {
  const auto is_column = [&](const std::string& name) {
    return layout.columns.row.Child(name) != nullptr ||
           FindNamed(layout.table_columns, name) != layout.table_columns.end();
  };
  if (std::ranges::any_of(header.names, is_column)) return;
  throw Error("the first row of the file names none of the table's columns, so it may be data",
              "If it has the names of new columns, give --header yes. If it is data, give --header no and name all "
              "columns in --schema.",
              ErrorKind::kUnsafe);
}

// Format version 2 has no nanosecond timestamps.
void UseMicroseconds(Type& type) {
  if (type.is_timestamp()) type.id = type.has_zone() ? iceberg::TypeId::kTimestampTz : iceberg::TypeId::kTimestamp;
  for (Field& child : type.fields) UseMicroseconds(child.type);
}

// The type of a column that is used as a time, by its first text. Empty if that is no time.
std::optional<Type> TimeTypeOf(std::string_view text) {
  constexpr size_t kDateLength = 10;
  if (!ParseTimestamp(text)) return std::nullopt;
  if (text.size() == kDateLength) return Type{iceberg::TypeId::kDate};
  const bool has_zone = text.find_first_of("Zz+-", kDateLength) != std::string_view::npos;
  return Type{has_zone ? iceberg::TypeId::kTimestampTz : iceberg::TypeId::kTimestamp};
}

// Gives a column that has come back to the events the type that it has now, as if it were new.
void ResetColumn(Layout& layout, const Columns& schema, const std::string& name, SchemaChanges policy) {
  if (policy == SchemaChanges::kStop) {
    throw Error(fmt::format("column {} was dropped from the source and added again", name),
                "Use --schema-changes evolve, which discards its old values.", ErrorKind::kUnsafe);
  }
  if (layout.columns.NoteAt(ChildPath("", name)).origin != Note::Origin::kDeclared) {
    layout.columns.Keep([&](const std::string& other) { return other != name; });
    layout.columns.Borrow(schema, name);
  }
  Field& field = *layout.columns.row.Child(name);
  field = {.name = name, .type = field.type};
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
                .is_keyed = !options_.key.empty() || !target_.key.empty(),
                .columns = target_.columns,
                .selection = Selection(options_.selection),
                .placeholder = options_.placeholder,
                .source = target_.source,
                .merges_sources = options_.merges_sources};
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
  const bool meets_status = seen.dialect.has_status_messages && !layout.dialect.has_status_messages;
  if (meets_status && !layout.dialect.has_changes())
    layout.notices.emplace_back(
        "skipping Debezium's DDL, heartbeat and transaction messages; --input-format json stores them");
  layout.dialect = seen.dialect;
  const bool creating = layout.columns.row.fields.empty();
  const Type row_before = layout.columns.row;
  const bool is_outdated = Learn(layout, seen, block, creating);
  const SchemaChanges policy = creating ? SchemaChanges::kEvolve : options_.schema_changes;
  Settle(layout, block, record, policy, is_outdated);
  if (creating && DeclareTimeColumns(layout, block, record)) Settle(layout, block, record, policy, is_outdated);
  if (layout.columns.row != row_before) RequireUsableNames(layout.columns.row);
  layout.skips_unknown_members =
      options_.schema_changes == SchemaChanges::kIgnore && !layout.columns.row.fields.empty();
  return layout;
}

// Grants what the record asks for, until it decodes.
void Fitter::Settle(Layout& layout, const Block& block, uint32_t record, SchemaChanges policy, bool is_outdated) const {
  while (true) {
    try {
      return AddFields(layout, block, {&record, 1}, policy);
    } catch (const Misfit& misfit) {
      if (const auto* type = std::get_if<Misfit::NewType>(&misfit.request)) {
        Grant(layout, *type, policy);
      } else if (const auto* note = std::get_if<Misfit::NewNote>(&misfit.request)) {
        layout.columns.notes[note->path] = note->note;
      } else {
        const auto [hash, is_of_row] = std::get<Misfit::NewSchema>(misfit.request);
        Invariant((is_of_row && is_outdated ? layout.outdated_schemas : layout.known_schemas).insert(hash).second);
      }
    }
  }
}

// Returns whether it changed a type.
bool Fitter::DeclareTimeColumns(Layout& layout, const Block& block, uint32_t record) const {
  if (options_.time_columns.empty()) return false;
  const BatchPtr rows = DecodeWhatFits(layout, block, {&record, 1}).changes.rows;
  bool has_changed = false;
  for (const std::string& name : options_.time_columns) {
    Field* column = layout.columns.row.Child(name);
    if (column == nullptr || column->type.id != iceberg::TypeId::kString) continue;
    Note& note = layout.columns.notes[ChildPath("", name)];
    const ArrayPtr values = rows->GetColumnByName(column->name);
    const bool has_value = values && values->length() > 0 && values->IsValid(0);
    const auto type = has_value ? TimeTypeOf(BytesAt(*values, 0)) : Type{iceberg::TypeId::kTimestampTz};
    if (!type || note.origin == Note::Origin::kDeclared) continue;
    column->type = *type;
    note = {Note::Origin::kDeclared};
    has_changed = true;
  }
  return has_changed;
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

// Takes in what a record says of its source, key and columns. Returns whether its schema is an outdated one.
bool Fitter::Learn(Layout& layout, Sighting seen, const Block& block, bool creating) const {
  if (!seen.has_value) {
    FollowSourceKey(layout, seen, !options_.key.empty());
    return false;
  }
  if (creating && seen.columns.empty() && !seen.needs_table) return false;
  if (creating && seen.columns.empty() && options_.declared.row.fields.empty()) {
    throw Error("the first record has no columns to make a table from",
                "Remove the line, or declare the columns with --schema.");
  }
  layout.source.has_documents |= seen.facts.has_documents && layout.dialect.shape == Shape::kEnvelope;
  if (!creating && block.csv && block.csv->is_header_assumed) RequireKnownName(*block.csv, layout);
  if (layout.key.empty()) DecideKey(layout, seen.key);
  FollowSourceName(layout, seen, block);
  FollowSourceKey(layout, seen, !options_.key.empty());
  if (HasFolderColumns(layout)) seen.columns.append_range(block.folder_columns | std::views::keys);
  LearnColumnNames(layout, seen, creating);
  if (creating) Merge(layout, options_.declared, SchemaChanges::kEvolve);
  if (seen.schema && target_.format_version < 3) UseMicroseconds(seen.schema->row);
  const bool is_outdated = LearnSchema(layout, seen, block, creating);

  const auto add_text_column = [&](std::string_view name) {
    MergeColumns(layout.columns, {Type::Struct({{.name = std::string(name), .type = {iceberg::TypeId::kString}}})},
                 SchemaChanges::kEvolve);
  };
  if (layout.key.empty() && layout.dialect.has_changes()) add_text_column(kOperationColumn);
  if (std::ranges::contains(layout.key, kShardColumn)) add_text_column(kShardColumn);
  RequireKey(layout);
  FindUnprovenKey(layout, seen);
  if (seen.has_new_row) RequireColumns(layout.selection.consulted(), layout, seen);
  if (seen.has_new_row && creating) RequireColumns(layout.selection.selected(), layout, seen);
  return is_outdated;
}

void Fitter::LearnColumnNames(Layout& layout, const Sighting& seen, bool creating) const {
  // The columns take the record's order, whichever way each gets its type.
  for (const std::string& name : seen.columns) {
    const bool is_key = FindNamed(layout.key, name) != layout.key.end();
    if (!is_key && !layout.selection.Reads(name)) continue;
    layout.columns.Borrow(target_.columns, name);
    if (!layout.columns.row.Child(name) && (creating || layout.selection.Consults(name)))
      Infer(layout.columns, {{name}}, SchemaChanges::kEvolve);
  }
}

// Returns whether the schema is an outdated one.
bool Fitter::LearnSchema(Layout& layout, const Sighting& seen, const Block& block, bool creating) const {
  const SchemaChanges policy = creating ? SchemaChanges::kEvolve : options_.schema_changes;
  if (!seen.schema) return false;
  const Columns before = layout.columns;
  const std::vector<std::string> sent_before = layout.source.columns;
  const ColumnsFollowed followed = FollowSourceColumns(layout, seen, block);
  for (const std::string& name : followed.readded) ResetColumn(layout, *seen.schema, name, policy);
  Merge(layout, *seen.schema, policy);
  if (layout.columns.notes != before.notes) layout.known_schemas.clear();

  // Appended events are a history, and with partial updates the older rows may be other streams'.
  const bool fills_older_rows =
      !creating && !layout.is_partial && !(layout.dialect.has_changes() && layout.key.empty());
  for (const std::string& name : layout.columns.row.ChildNames()) {
    // --schema may have added it before any event had it.
    const bool is_first_sent =
        !sent_before.empty() && FindNamed(sent_before, name) == sent_before.end() && !target_.columns.row.Child(name);
    const bool is_new = !before.row.Child(name) || is_first_sent || std::ranges::contains(followed.readded, name);
    if (fills_older_rows && is_new && !std::ranges::contains(followed.renamed, name))
      SetInitialDefault(layout, seen, name);
  }
  return followed.is_outdated;
}

void Fitter::DecideKey(Layout& layout, const std::vector<std::string>& message_key) const {
  layout.key = options_.key;
  const bool upserts = options_.write_mode == WriteMode::kUpsert || layout.is_partial ||
                       (options_.write_mode != WriteMode::kAppend && layout.dialect.has_changes());
  if (layout.key.empty() && upserts) layout.key = message_key;
  if (layout.key.empty() && upserts) {
    throw Error::Usage("these records change rows, but no key says which",
                       "Name the primary key, like --key id. To keep every event as a row, use --write-mode append.");
  }
}

}  // namespace meltrun::ingest
