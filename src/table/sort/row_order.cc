#include "table/sort/row_order.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"

namespace meltrun::table {

using namespace iceberg;

RowOrder RowOrder::Linear(std::string_view text, const Type& row) {
  RowOrder order{ParseSortOrder(text, row)};
  if (order.fields.empty()) throw Error::Usage("no column is named", "Give one or more, like region,created_at.");
  return order;
}

RowOrder RowOrder::Z(std::string_view text, const Type& row) {
  constexpr size_t kColumnsMax = 8;
  RowOrder order = Linear(text, row);
  if (order.fields.size() > kColumnsMax)
    throw Error::Usage(fmt::format("a Z-order takes at most {} columns", kColumnsMax), "Two to four work best.");
  for (const SortField& field : order.fields) {
    if (field == SortField{field.source_id}) continue;
    throw Error::Usage(fmt::format("a Z-order takes plain columns, and not {}", ToString(SortOrder{field}, row)),
                       "Leave out directions and transforms.");
  }
  order.is_z = order.fields.size() > 1;
  return order;
}

bool RowOrder::Fits(const Type& row) const {
  return !fields.empty() && std::ranges::all_of(fields, [&](const SortField& field) {
    const auto source = FindPath(row, field.source_id);
    return source && field.transform.Accepts(source->field->type);
  });
}

std::string RowOrder::Describe(const Type& row) const {
  return (is_z ? "Z-order by " : "order by ") + ToString(fields, row);
}

std::vector<int> RowOrder::SourceIds() const {
  return {std::from_range, fields | std::views::transform(&SortField::source_id)};
}

Json RowOrder::ToJson() const { return {{"z", is_z}, {"fields", iceberg::ToJson(fields)}}; }

RowOrder RowOrder::FromJson(const Json& json) { return {SortOrderFromJson(json.at("fields")), json.at("z")}; }

std::string SortedFileSuffix(const RowOrder& order, SortState state) {
  std::string text = order.is_z ? "z" : "";
  for (const auto& [source_id, transform, descending, nulls_first] : order.fields)
    text += fmt::format("({},{},{:d},{:d})", source_id, transform.ToString(), descending, nulls_first);
  return fmt::format("-{}{:08x}", state == SortState::kSettled ? 's' : 'p', Crc32(text));
}

bool IsSettled(const DataFile& file) {
  const std::string_view stem = std::string_view(file.path).substr(0, file.path.rfind('.'));
  const std::string_view mark = stem.substr(stem.rfind('-') + 1);
  return mark.size() == 9 && mark[0] == 's' && ParseHex(mark.substr(1));
}

}  // namespace meltrun::table
