#include "service/queries/console_table.h"

#include "base/text.h"
#include "base/units.h"
#include "iceberg/json_value.h"

namespace meltrun::service {

Json ConsoleTable(const sql::ResultSet& result, int64_t rows_max) {
  constexpr size_t kCellLengthMax = 20'000;
  constexpr int64_t kBytesMax = 8 * kMiB;
  Json answer = {{"columns", Json::array()}, {"is_truncated", false}, {"rows", Json::array()}};
  for (const iceberg::Field& field : result.row.fields)
    answer["columns"].push_back({{"name", field.name}, {"type", ToString(field.type)}});
  int64_t bytes = 0;
  while (const BatchPtr batch = result.next()) {
    for (int64_t row = 0; row < batch->num_rows(); ++row) {
      Json cells = Json::array();
      for (const auto& [field, column] : std::views::zip(result.row.fields, batch->columns())) {
        const std::string whole = column->IsNull(row) ? "" : CellText(field.type, *column, row);
        const std::string shown(FirstCodePoints(whole, kCellLengthMax));
        cells.push_back(column->IsNull(row) ? Json() : Json(shown.size() < whole.size() ? shown + "…" : shown));
        bytes += std::ssize(shown) + 4;
      }
      if (std::ssize(answer["rows"]) == rows_max || bytes > kBytesMax) {
        answer["is_truncated"] = true;
        return answer;
      }
      answer["rows"].push_back(std::move(cells));
    }
  }
  return answer;
}

}  // namespace meltrun::service
