#include "decode/layout_resolver.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>
#include <set>

#include "base/datetime.h"
#include "decode/column_defaults.h"
#include "decode/decoder.h"
#include "decode/source_changes.h"
#include "iceberg/arrow_types.h"
#include "iceberg/data_file.h"
#include "transform/metadata_columns.h"

namespace meltrun::ingest {
namespace {

using iceberg::Field;
using iceberg::Type;

// Throws unless each key column exists and can be a key. Marks them as required, and spells them as the columns do.
void RequireKey(Layout& layout) {
  for (std::string& name : layout.key) {
    Field* column = layout.columns.row.Child(name);
    if (column == nullptr) {
      throw Error(fmt::format("there is no column {} to be the key", name),
                  "Check --key. " + SuggestAmong(name, layout.columns.row.ChildNames(), "columns"));
    }
    name = column->name;
    if (ContainsName(layout.key_inputs, name)) continue;
    if (!column->type.is_comparable() || column->type.is_floating()) {
      throw Error(
          fmt::format("the key column {} would be of type {}, which cannot be a key", name, ToString(column->type)),
          {Remedy::EditInput(), Remedy::Advice("Check --key."),
           Remedy::SetOption("give the column another type", "--schema",
                             name + (column->type.is_floating() ? " long" : " string"))});
    }
    column->required = true;
  }
}

// Throws for a reserved or ambiguous column name, with which other engines could not open the table.
void RequireUsableNames(const Type& row) {
  std::set<std::string> taken = {iceberg::RowIdField().name, iceberg::LastUpdatedField().name};
  for (const iceberg::FieldPath& path : AllPaths(row)) {
    if (taken.insert(absl::AsciiStrToLower(path.name)).second) continue;
    throw Error(path.name + (path.name.contains('.') ? " would name both a column and a member of a struct"
                                                     : " is a name that Iceberg reserves"),
                "Rename it in the source, or leave it out with --select.");
  }
}

// Throws unless the layout has all of `names`. A mistyped name would otherwise silently pass no row, or store no
// column.
void RequireColumns(const std::vector<std::string>& names, const Layout& layout, const RecordProbe& probe) {
  for (const std::string& name : names) {
    if (layout.columns.row.Child(name) != nullptr) continue;
    throw Error::Usage(
        fmt::format("the route names a column {}, which the record lacks", name),
        SuggestAmong(name, probe.columns, "columns") + " If only some records have it, declare it with --schema.");
  }
}

// Throws if an assumed header row names none of the table's columns. A first row of words always looks like names, so
// only the table can show that it is data.
void RequireKnownName(const CsvHeader& header, const Layout& layout) {
  const auto is_column = [&](const std::string& name) {
    return layout.columns.row.Child(name) != nullptr || ContainsName(layout.table_columns, name);
  };
  if (std::ranges::any_of(header.names, is_column)) return;
  throw Error("the first row of the file names none of the table's columns, so it may be data",
              {Remedy::SetOption("read it as the names of new columns", "--header", "yes"),
               Remedy::SetOption("read it as data, with all columns named in --schema", "--header", "no")},
              ErrorKind::kUnsafe);
}

Error OtherKey(const std::vector<std::string>& stored, const std::vector<std::string>& given) {
  return Error::Usage(fmt::format("the table's key is {}, not {}", fmt::join(stored, ", "), fmt::join(given, ", ")),
                      "Leave out --key, or ingest into another table.");
}

// Format version 2 has no nanosecond timestamps.
void UseMicroseconds(Type& type) {
  if (type.is_timestamp()) type.id = type.has_zone() ? iceberg::TypeId::kTimestampTz : iceberg::TypeId::kTimestamp;
  for (Field& child : type.fields) UseMicroseconds(child.type);
}

// The date or timestamp type that suits `text`. Empty if the text is not in ISO 8601.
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
                {Remedy::SetOption("discard its old values and go on", "--schema-changes", "evolve")},
                ErrorKind::kUnsafe);
  }
  if (layout.columns.TraitsAt(ChildPath("", name)).origin != ColumnTraits::Origin::kDeclared) {
    layout.columns.Keep([&](const std::string& other) { return other != name; });
    layout.columns.CopyColumnFrom(schema, name);
  }
  Field& field = *layout.columns.row.Child(name);
  field = {.name = name, .type = field.type};
}

// Recomputes the parts of a layout that follow from its columns and its key.
void UpdateDerivedFields(Layout& layout) {
  RequireKey(layout);
  layout.selection.Bind(layout.columns, layout.key);
  Type key = Type::Struct({});
  for (const std::string& name : std::array{layout.key, layout.version_inputs} | std::views::join) {
    if (layout.key.empty() || key.Child(name) != nullptr || layout.columns.row.Child(name) == nullptr) continue;
    key.fields.push_back(*layout.columns.row.Child(name));
    key.fields.back().required = false;  // An old row may lack a key column.
  }
  layout.row_schema = ToArrow(layout.columns.row);
  layout.key_schema = ToArrow(key);
}

}  // namespace

LayoutResolver::LayoutResolver(DecodeOptions options, Target target)
    : options_(std::move(options)), target_(std::move(target)) {
  const TransformOptions& transforms = options_.transforms;
  const std::vector<std::string> key =
      options_.key.empty() && options_.write_mode != WriteMode::kAppend ? target_.key : options_.key;
  const auto is_made = [&](const std::string& name) { return transforms.Computes(name) || transforms.IsOwn(name); };
  if (std::ranges::none_of(key, is_made)) return;
  if (target_.is_key_fixed && !std::ranges::is_permutation(key, target_.key, absl::EqualsIgnoreCase))
    throw OtherKey(target_.key, key);
  table_key_ = key;
  target_.is_key_fixed = false;
  for (std::vector<std::string>* names : {&options_.key, &target_.key}) {
    std::vector<std::string> inputs = TopLevelNames(transforms.InputsOf(*names));
    names->clear();
    std::ranges::copy_if(inputs, std::back_inserter(*names),
                         [&](const std::string& name) { return !ContainsName(*names, name); });
  }
}

Layout LayoutResolver::Start() const {
  Layout layout{
      .format = options_.format,
      .with_keys = options_.with_keys,
      .schemas = options_.schemas,
      .csv = {options_.delimiter, options_.declared.row.ChildNames(), options_.has_decimal_commas},
      .table_columns = target_.columns.row.ChildNames(),
      .is_partial = target_.owned.has_value(),
      .is_keyed = !options_.key.empty() || !target_.key.empty(),
      .version_inputs = TopLevelNames(options_.transforms.InputsOf({options_.transforms.merge.version_column})),
      .metadata_columns = options_.transforms.FeedMetadataColumns(),
      .has_source_table_key = ContainsName(table_key_, kSourceTableColumn),
      .keeps_old_rows = options_.transforms.merge.keeps_old_rows(),
      .columns = target_.columns,
      .selection = ColumnSelection(options_.transforms),
      .placeholder = options_.placeholder,
      .source = target_.source,
      .merges_sources = options_.merges_sources};
  std::erase(layout.version_inputs, "");
  for (const std::string& name : options_.key.empty() ? target_.key : options_.key) {
    if (!table_key_.empty() && (!ContainsName(table_key_, name) || options_.transforms.Computes(name)))
      layout.key_inputs.push_back(name);
  }
  if (!layout.columns.row.fields.empty()) {
    layout.skips_unknown_members = options_.schema_changes == SchemaChanges::kIgnore;
    for (const std::string& name : options_.key) layout.key.push_back(PathNamed(layout.columns.row, name).name);
    if (layout.key.empty() && options_.write_mode != WriteMode::kAppend) layout.key = target_.key;
    if (target_.is_key_fixed && !layout.key.empty() && !std::ranges::is_permutation(target_.key, layout.key))
      throw OtherKey(target_.key, layout.key);
    UpdateDerivedFields(layout);
    layout.columns.Keep([&](const std::string& name) {
      if (std::ranges::contains(layout.key, name) || layout.selection.Consults(name)) return true;
      return layout.selection.Reads(name) && (!target_.owned || std::ranges::contains(*target_.owned, name));
    });
    At("--schema", [&] { Merge(layout, options_.declared, SchemaChanges::kEvolve); });
  }
  UpdateDerivedFields(layout);
  return layout;
}

Layout LayoutResolver::Resolve(Layout layout, const Block& block, uint32_t record) const {
  const RecordProbe probe = ProbeRecord(layout, block, record);
  const bool meets_status = probe.dialect.has_status_messages && !layout.dialect.has_status_messages;
  if (meets_status && !layout.dialect.has_changes())
    layout.notices.emplace_back(
        "skipping Debezium's DDL, heartbeat and transaction messages; --input-format json stores them");
  layout.dialect = probe.dialect;
  const bool creating = layout.columns.row.fields.empty();
  const Type row_before = layout.columns.row;
  const bool is_outdated = ApplyProbe(layout, probe, block, creating);
  const SchemaChanges policy = creating ? SchemaChanges::kEvolve : options_.schema_changes;
  AdaptToRecord(layout, block, record, policy, is_outdated);
  if (creating && DeclareTimeColumns(layout, block, record)) AdaptToRecord(layout, block, record, policy, is_outdated);
  if (layout.columns.row != row_before) RequireUsableNames(layout.columns.row);
  layout.skips_unknown_members =
      options_.schema_changes == SchemaChanges::kIgnore && !layout.columns.row.fields.empty();
  return layout;
}

// Makes each change to the layout that the record's LayoutMismatch asks for, until the record decodes.
void LayoutResolver::AdaptToRecord(Layout& layout, const Block& block, uint32_t record, SchemaChanges policy,
                                   bool is_outdated) const {
  while (true) {
    try {
      return AddFields(layout, block, {&record, 1}, policy);
    } catch (const LayoutMismatch& mismatch) {
      if (const auto* type = std::get_if<LayoutMismatch::NewType>(&mismatch.request)) {
        AddOrWidenField(layout, *type, policy);
      } else if (const auto* traits = std::get_if<LayoutMismatch::NewEncoding>(&mismatch.request)) {
        layout.columns.traits_by_path[traits->path] = traits->traits;
      } else {
        const auto [hash, is_of_row] = std::get<LayoutMismatch::NewSchema>(mismatch.request);
        Invariant((is_of_row && is_outdated ? layout.outdated_schemas : layout.known_schemas).insert(hash).second);
      }
    }
  }
}

// Gives the string columns among DecodeOptions::time_columns a date or timestamp type. Returns whether any changed.
bool LayoutResolver::DeclareTimeColumns(Layout& layout, const Block& block, uint32_t record) const {
  if (options_.time_columns.empty()) return false;
  const BatchPtr rows = DecodeWhatFits(layout, block, {&record, 1}).changes.rows;
  bool has_changed = false;
  for (const std::string& name : options_.time_columns) {
    Field* column = layout.columns.row.Child(name);
    if (column == nullptr || column->type.id != iceberg::TypeId::kString) continue;
    ColumnTraits& traits = layout.columns.traits_by_path[ChildPath("", name)];
    const ArrayPtr values = rows->GetColumnByName(column->name);
    const bool has_value = values && values->length() > 0 && values->IsValid(0);
    const auto type = has_value ? TimeTypeOf(BytesAt(*values, 0)) : Type{iceberg::TypeId::kTimestampTz};
    if (!type || traits.origin == ColumnTraits::Origin::kDeclared) continue;
    column->type = *type;
    traits = {ColumnTraits::Origin::kDeclared};
    has_changed = true;
  }
  return has_changed;
}

// Each round takes twice as many records, and starts again at the first: the type that a later record gives a field may
// not suit an earlier record's {}.
Layout LayoutResolver::ResolveAhead(Layout layout, const Block& block, std::span<const uint32_t> records) const {
  const auto is_alike = [&](uint32_t record) { return ProbeRecord(layout, block, record).dialect == layout.dialect; };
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

// Adds fields until the records decode. Throws a LayoutMismatch if they need any other change.
void LayoutResolver::AddFields(Layout& layout, const Block& block, std::span<const uint32_t> records,
                               SchemaChanges policy) const {
  while (true) {
    UpdateDerivedFields(layout);
    const std::vector<LayoutMismatch::NewType> fields = FindNewFields(layout, block, records);
    if (fields.empty()) return;
    for (const LayoutMismatch::NewType& field : fields) AddOrWidenField(layout, field, policy);
  }
}

// Adds or widens a field. If the table already has the column, its type is taken from there.
void LayoutResolver::AddOrWidenField(Layout& layout, const LayoutMismatch::NewType& field, SchemaChanges policy) const {
  const size_t known = layout.columns.row.fields.size();
  layout.columns.CopyColumnFrom(target_.columns, field.names[0]);
  if (layout.columns.row.fields.size() == known) SetInferredType(layout.columns, field, policy);
}

// Merges the columns that the route reads. A column of the table keeps its type, even if it is new to this stream.
void LayoutResolver::Merge(Layout& layout, Columns incoming, SchemaChanges policy) const {
  incoming.Keep(
      [&](const std::string& name) { return layout.selection.Reads(name) || ContainsName(layout.key, name); });
  for (const Field& field : incoming.row.fields) layout.columns.CopyColumnFrom(target_.columns, field.name);
  MergeColumns(layout.columns, incoming, policy);
}

// Updates the layout with what a record says of its source, key and columns. `creating` means that there are no columns
// yet. Returns whether the record's schema is an outdated one.
bool LayoutResolver::ApplyProbe(Layout& layout, RecordProbe probe, const Block& block, bool creating) const {
  if (!probe.has_value) {
    TrackSourceKey(layout, probe, !options_.key.empty());
    return false;
  }
  if (creating && probe.columns.empty() && !probe.needs_table) return false;
  if (creating && probe.columns.empty() && options_.declared.row.fields.empty()) {
    throw Error("the first record has no columns to make a table from",
                {Remedy::EditInput(), Remedy::Advice("Columns can be declared with --schema.")});
  }
  layout.source.has_documents |= probe.facts.has_documents && layout.dialect.style == RecordStyle::kEnvelope;
  if (!creating && block.csv && block.csv->is_header_assumed) RequireKnownName(*block.csv, layout);
  if (layout.key.empty()) DecideKey(layout, probe.key);
  TrackSourceName(layout, probe, block);
  TrackSourceKey(layout, probe, !options_.key.empty());
  if (HasFolderColumns(layout)) probe.columns.append_range(block.folder_columns | std::views::keys);
  AddProbedColumns(layout, probe, creating);
  if (creating) Merge(layout, options_.declared, SchemaChanges::kEvolve);
  if (probe.schema && target_.format_version < 3) UseMicroseconds(probe.schema->row);
  const bool is_outdated = MergeProbedSchema(layout, probe, block, creating);

  const auto add_text_column = [&](std::string_view name) {
    MergeColumns(layout.columns, {Type::Struct({{.name = std::string(name), .type = {iceberg::TypeId::kString}}})},
                 SchemaChanges::kEvolve);
  };
  if (layout.key.empty() && layout.dialect.has_changes()) add_text_column(kOperationColumn);
  if (std::ranges::contains(layout.key, kShardColumn)) add_text_column(kShardColumn);
  RequireKey(layout);
  FindUnprovenKey(layout, probe);
  if (probe.has_new_row) RequireColumns(layout.selection.consulted(), layout, probe);
  std::vector<std::string> selected = layout.selection.selected();
  std::erase_if(selected, [&](const std::string& name) { return !layout.selection.Reads(name); });
  if (probe.has_new_row && creating) RequireColumns(selected, layout, probe);
  return is_outdated;
}

void LayoutResolver::AddProbedColumns(Layout& layout, const RecordProbe& probe, bool creating) const {
  // The columns take the record's order, whichever way each gets its type.
  for (const std::string& name : probe.columns) {
    if (!ContainsName(layout.key, name) && !layout.selection.Reads(name)) continue;
    layout.columns.CopyColumnFrom(target_.columns, name);
    if (!layout.columns.row.Child(name) && (creating || layout.selection.Consults(name)))
      SetInferredType(layout.columns, {{name}}, SchemaChanges::kEvolve);
  }
}

// Merges the record's schema, if it has one, into the layout. Returns whether that schema is an outdated one.
bool LayoutResolver::MergeProbedSchema(Layout& layout, const RecordProbe& probe, const Block& block,
                                       bool creating) const {
  const SchemaChanges policy = creating ? SchemaChanges::kEvolve : options_.schema_changes;
  if (!probe.schema) return false;
  const Columns before = layout.columns;
  const std::vector<std::string> sent_before = layout.source.columns;
  const TrackedColumns tracked = TrackSourceColumns(layout, probe, block);
  for (const std::string& name : tracked.readded) ResetColumn(layout, *probe.schema, name, policy);
  Merge(layout, *probe.schema, policy);
  if (layout.columns.traits_by_path != before.traits_by_path) layout.known_schemas.clear();

  // A new column's default also applies to older rows. That is wrong for appended events, which are a history, and for
  // partial updates, where the older rows may have come from other streams.
  const bool fills_older_rows =
      !creating && !layout.is_partial && !(layout.dialect.has_changes() && layout.key.empty());
  for (const std::string& name : layout.columns.row.ChildNames()) {
    // --schema may have added the column before any event had it.
    const bool is_first_sent =
        !sent_before.empty() && !ContainsName(sent_before, name) && !target_.columns.row.Child(name);
    const bool is_new = !before.row.Child(name) || is_first_sent || std::ranges::contains(tracked.readded, name);
    if (fills_older_rows && is_new && !std::ranges::contains(tracked.renamed, name))
      SetInitialDefault(layout, probe, name);
  }
  return tracked.is_outdated;
}

void LayoutResolver::DecideKey(Layout& layout, const std::vector<std::string>& message_key) const {
  layout.key = options_.key;
  if (!table_key_.empty()) return;
  const bool upserts = options_.write_mode == WriteMode::kUpsert || layout.is_partial ||
                       !options_.transforms.merge.is_default() ||
                       (options_.write_mode != WriteMode::kAppend && layout.dialect.has_changes());
  if (layout.key.empty() && upserts) layout.key = message_key;
  if (layout.key.empty() && upserts) {
    throw Error::Usage("these records change rows, but no key says which", "Name the primary key, like --key id.")
        .With(Remedy::SetOption("keep every event as a row", "--write-mode", "append"));
  }
}

}  // namespace meltrun::ingest
