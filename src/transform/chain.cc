#include "transform/chain.h"

#include "transform/sample.h"
#include "transform/select.h"
#include "transform/where.h"

namespace meltrun::ingest {

std::vector<std::string> TransformOptions::FilterColumns() const {
  std::vector<std::string> names = sample_by;
  names.append_range(WhereFilter::ColumnsIn(where));
  return names;
}

TransformChain::TransformChain(const TransformOptions& options, RowSchema input) : output_(std::move(input)) {
  if (output_.row.fields.empty()) return;
  if (options.sample_rate < 1)
    stages_.push_back(std::make_unique<SampleFilter>(options.sample_rate, options.sample_by, output_));
  if (!options.where.empty()) stages_.push_back(std::make_unique<WhereFilter>(options.where, output_));
  if (!options.select.empty()) stages_.push_back(std::make_unique<SelectColumns>(options.select, output_));
  if (options.tiles) stages_.push_back(std::make_unique<Tiles>(*options.tiles, output_));
  output_.is_untyped = RowSchema().is_untyped;  // The caller's function need not outlast this call.
}

int64_t TransformChain::Apply(table::ChangeBatch& changes) {
  int64_t filtered = 0;
  for (const auto& stage : stages_) filtered += stage->Apply(changes);
  return filtered;
}

}  // namespace meltrun::ingest
