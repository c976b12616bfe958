#include "iceberg/records.h"

#include "iceberg/arrow_types.h"
#include "iceberg/projection.h"

namespace meltrun::iceberg {

ArrayPtr ReadRecords(avro::Reader& file, const Type& type) {
  const Projection to_type(FromArrow(*file.schema()), type, Projection::Match::kById);
  return Unwrap(to_type(*file.ReadAll())->ToStructArray());
}

std::string WriteRecords(const Type& type, arrow::ArrayBuilder& structs, const std::string& name,
                         avro::Metadata metadata) {
  // Deflate is the one codec that every Iceberg reader has for metadata.
  return avro::WriteFile(*FinishBatch(ToArrow(type), structs), {Codec::kDeflate, std::nullopt, name, std::move(metadata)});
}

}  // namespace meltrun::iceberg
