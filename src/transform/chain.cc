#include "transform/chain.h"

#include <absl/strings/match.h>

#include "base/text.h"
#include "transform/mask.h"
#include "transform/metadata_columns.h"
#include "transform/sample.h"
#include "transform/select.h"
#include "transform/where.h"
#include "transform/write_mode.h"

namespace meltrun::ingest {
namespace {

using ColumnNames = std::vector<std::string>;

// Whether a dotted name is that of `column`, or of a member of it.
bool IsWithin(std::string_view name, std::string_view column) {
  return absl::EqualsIgnoreCase(name.substr(0, name.find('.')), column);
}

// Replaces the computed ones among `names` by what they read. Returns for each computed column whether it is needed.
std::vector<bool> Trace(const std::vector<ComputedColumn>& computed, ColumnNames& names) {
  std::vector<bool> is_needed(computed.size());
  for (size_t i = computed.size(); i-- > 0;) {
    is_needed[i] = std::erase_if(names, [&](const std::string& name) { return IsWithin(name, computed[i].name); }) > 0;
    if (is_needed[i]) names.append_range(computed[i].reads);
  }
  return is_needed;
}

ColumnNames NamedByFilters(const TransformOptions& options) {
  ColumnNames names = options.sample_by;
  names.append_range(WhereFilter::ColumnsIn(options.where));
  return names;
}

// Leaves each name once, and none of the metadata columns.
ColumnNames OfSource(const ColumnNames& names, const TransformOptions& options) {
  ColumnNames own;
  for (const std::string& name : names) {
    if (FindNamed(options.metadata_columns, name) == options.metadata_columns.end() &&
        FindNamed(own, name) == own.end())
      own.push_back(name);
  }
  return own;
}

}  // namespace

bool TransformOptions::Computes(std::string_view column) const {
  return FindNamed(computed, column, &ComputedColumn::name) != computed.end();
}

bool TransformOptions::Derives(std::string_view column) const {
  return IsOwn(column) || Computes(column) || privacy.ActionFor(column) != PrivacyRules::Action::kKeep;
}

bool TransformOptions::IsOwn(std::string_view column) const {
  if (std::ranges::contains(metadata_columns, column)) return true;
  return merge.Adds(column) || (merge.keeps_old_rows() && column == kSourceTimeColumn);
}

bool TransformOptions::DependsOnMetadata(ColumnNames names) const {
  Trace(computed, names);
  return std::ranges::any_of(
      names, [&](const std::string& name) { return FindNamed(metadata_columns, name) != metadata_columns.end(); });
}

ColumnNames TransformOptions::InputsOf(ColumnNames names) const {
  Trace(computed, names);
  return OfSource(names, *this);
}

ColumnNames TransformOptions::FilterColumns() const {
  ColumnNames names = NamedByFilters(*this);
  if (!merge.version_column.empty()) names.push_back(merge.version_column);
  return InputsOf(names);
}

ColumnNames TransformOptions::InputColumns() const {
  ColumnNames names;
  for (const ComputedColumn& column : computed | std::views::reverse) {
    std::erase_if(names, [&](const std::string& name) { return IsWithin(name, column.name); });
    names.append_range(column.reads);
  }
  names.append_range(FilterColumns());
  return OfSource(names, *this);
}

ColumnNames TransformOptions::FeedMetadataColumns() const {
  ColumnNames names = metadata_columns;
  if (merge.keeps_old_rows() && !std::ranges::contains(names, kSourceTimeColumn)) names.emplace_back(kSourceTimeColumn);
  return names;
}

TransformChain::TransformChain(const TransformOptions& options, RowSchema input) : output_(std::move(input)) {
  if (output_.row.fields.empty()) return;
  for (const std::string& name : options.FeedMetadataColumns()) {
    if (output_.row.Child(name) != nullptr)
      throw Error::Usage(fmt::format("the source has a column {}, and meltrun needs that name for its own", name),
                         "Rename it in the source.");
    output_.row.fields.push_back(MetadataField(name));
  }
  output_.metadata_columns.append_range(options.metadata_columns);
  AddComputedAndFilters(options);
  if (!options.merge.is_default() || !options.computed.empty() || !options.metadata_columns.empty())
    stages_.push_back(std::make_unique<WriteModeColumns>(options.merge, output_));
  AddSelection(options);
  if (!options.privacy.empty()) stages_.push_back(std::make_unique<MaskColumns>(options.privacy, output_));
  if (options.tiles) tiles_ = std::make_unique<Tiles>(*options.tiles, output_);
  output_.is_untyped = RowSchema().is_untyped;  // The caller's function need not outlast this call.
}

// A filter may keep a later expression from the rows that it would fail for.
void TransformChain::AddComputedAndFilters(const TransformOptions& options) {
  ColumnNames filtered_by = NamedByFilters(options);
  const std::vector<bool> is_for_filter = Trace(options.computed, filtered_by);
  const size_t before_filters =
      std::ranges::find(is_for_filter.rbegin(), is_for_filter.rend(), true).base() - is_for_filter.begin();
  ColumnNames identifying = output_.table_key.empty() ? output_.key : output_.table_key;
  identifying.push_back(options.merge.version_column);
  const std::vector<bool> identifies = Trace(options.computed, identifying);
  const auto compute = [&](size_t first, size_t end) {
    for (size_t i = first; i < end; ++i)
      stages_.push_back(std::make_unique<ComputeColumn>(options.computed[i], identifies[i], output_));
  };
  compute(0, before_filters);
  if (options.sample_rate < 1)
    stages_.push_back(std::make_unique<SampleFilter>(options.sample_rate, options.sample_by, output_));
  if (!options.where.empty()) stages_.push_back(std::make_unique<WhereFilter>(options.where, output_));
  compute(before_filters, options.computed.size());
}

// The source's time is removed too, if it was read only for the write mode.
void TransformChain::AddSelection(const TransformOptions& options) {
  const bool hides_time = options.FeedMetadataColumns() != options.metadata_columns;
  if (options.select.empty() && !hides_time) return;
  ColumnNames kept = options.select.empty() ? output_.row.ChildNames() : options.select;
  kept.append_range(options.computed | std::views::transform(&ComputedColumn::name));
  kept.push_back(options.merge.version_column);
  if (hides_time) std::erase(kept, kSourceTimeColumn);
  stages_.push_back(std::make_unique<SelectColumns>(kept, output_));
}

int64_t TransformChain::ApplyToRows(table::ChangeBatch& changes) {
  int64_t filtered = 0;
  for (const auto& stage : stages_) filtered += stage->Apply(changes);
  return filtered;
}

int64_t TransformChain::Apply(table::ChangeBatch& changes) {
  const int64_t filtered = ApplyToRows(changes);
  Aggregate(changes);
  return filtered;
}

}  // namespace meltrun::ingest
