#pragma once

#include <functional>
#include <string>

#include "base/arrow.h"

// Converts variant columns between their form in memory, which variant.h describes, and other forms. A file stores a
// variant as a struct of `metadata` and `value`. Other writers may shred it, which moves some of its values into a
// third member, `typed_value`.
namespace meltrun::iceberg {

// Turns the variants of batches, at any depth, into the structs that files store.
class VariantSplitter {
 public:
  explicit VariantSplitter(const arrow::Schema& schema);

  // The schema of the results. The structs keep the mark of a variant.
  const SchemaPtr& schema() const { return schema_; }
  BatchPtr operator()(const BatchPtr& batch) const;

 private:
  SchemaPtr schema_;
  bool has_variants_ = false;
};

// Returns the value at a row, which must not be null, as a variant in memory. Throws if no variant can hold it.
using VariantReader = std::function<std::string(int64_t row)>;

// Reads a column of any type as variants. Variants stay as they are, stored ones too, and strings are taken as JSON.
VariantReader ReadAsVariants(const arrow::Field& field, const ArrayPtr& values);

}  // namespace meltrun::iceberg
