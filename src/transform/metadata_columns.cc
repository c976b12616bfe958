#include "transform/metadata_columns.h"

#include <absl/time/clock.h>

#include "iceberg/arrow_types.h"

namespace meltrun::ingest {

iceberg::Field MetadataField(const std::string& name) {
  const bool is_time = name == kSourceTimeColumn || name == kIngestedAtColumn;
  return {.name = name, .type = {is_time ? iceberg::TypeId::kTimestampTz : iceberg::TypeId::kString}};
}

int64_t NowUs() { return absl::ToUnixMicros(absl::Now()); }

MetadataColumnBuilder::MetadataColumnBuilder(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const FieldPtr field = ToArrow(MetadataField(name));
    columns_.push_back({*std::ranges::find(kMetadataColumns, name), field, Unwrap(arrow::MakeBuilder(field->type()))});
  }
}

void MetadataColumnBuilder::FillTo(int64_t count, const ChangeOrigin& origin) {
  for (const auto& [name, field, values] : columns_) {
    if (values->length() == 0) now_us_ = NowUs();
    while (values->length() < count) {
      if (name == kSourceTimeColumn) {
        Check(As<arrow::TimestampBuilder>(*values).AppendOrNull(origin.time_us));
      } else if (name == kIngestedAtColumn) {
        Push<arrow::TimestampBuilder>(*values, now_us_);
      } else {
        PushBytes(*values, name == kSourceTableColumn ? origin.table : origin.position);
      }
    }
  }
}

BatchPtr MetadataColumnBuilder::AddTo(BatchPtr rows) {
  FillTo(rows->num_rows(), {});
  for (const auto& [name, field, values] : columns_) rows = WithColumn(*rows, field, Unwrap(values->Finish()));
  return rows;
}

}  // namespace meltrun::ingest
