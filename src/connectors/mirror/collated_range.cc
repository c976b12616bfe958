#include "connectors/mirror/collated_range.h"

namespace meltrun::ingest::mirror {

void CollatedRange::NoteSourceRows(const arrow::RecordBatch& rows) {
  const ArrayPtr column = rows.GetColumnByName(column_);
  for (int64_t row = 0; row < rows.num_rows(); ++row) within_.emplace(As<arrow::StringArray>(*column).GetView(row));
}

iceberg::Predicate CollatedRange::Bounds(const iceberg::Type& row) const {
  using enum iceberg::Predicate::Op;
  std::vector<std::string> ends = range_.from;
  ends.append_range(range_.to);
  if (!within_.empty()) ends.insert(ends.end(), {*within_.begin(), *within_.rbegin()});
  const int id = row.Child(column_)->id;
  std::vector<iceberg::Predicate> tests;
  if (!range_.from.empty()) tests.push_back({kGreaterOrEqual, id, {std::ranges::min(ends)}});
  if (!range_.to.empty()) tests.push_back({kLessOrEqual, id, {std::ranges::max(ends)}});
  return iceberg::Predicate::Join(kAnd, std::move(tests));
}

BatchPtr CollatedRange::RowsWithin(const BatchPtr& rows) {
  const ArrayPtr column = rows->GetColumnByName(column_);
  const auto value_at = [&](int32_t row) { return As<arrow::StringArray>(*column).GetView(row); };
  const auto is_within = [&](int32_t row) { return within_.contains(value_at(row)); };
  const auto all = std::views::iota(0, static_cast<int32_t>(rows->num_rows()));
  std::vector<std::string> unknown;
  for (const int32_t row : all) {
    const std::string_view value = value_at(row);
    const bool is_between =
        (range_.from.empty() || value >= range_.from[0]) && (range_.to.empty() || value < range_.to[0]);
    if (questions_left_ == 0 || !is_between || is_within(row)) continue;
    unknown.emplace_back(value);
    --questions_left_;
  }
  if (!unknown.empty()) {
    for (std::string& value : source_.ValuesWithin(range_, unknown)) within_.insert(std::move(value));
  }
  return TakeRows(rows, std::vector(std::from_range, all | std::views::filter(is_within)));
}

}  // namespace meltrun::ingest::mirror
