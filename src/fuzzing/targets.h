#pragma once

#include "fuzzing/record_targets.h"
#include "fuzzing/table_targets.h"
#include "fuzzing/wire_targets.h"

namespace meltrun::fuzzing {

inline std::vector<Target> AllTargets() {
  return {AvroTarget(),       ManifestTarget(),     PuffinTarget(),           ParquetTarget(),
          MetadataTarget(),   PredicateTarget(),    DeclarationTarget(),      EventsTarget(),
          CsvTarget(),        AvroMessagesTarget(), ProtobufMessagesTarget(), PgoutputTarget(),
          BinaryCopyTarget(), TailPageTarget(),     VariantTarget(),          ViewMetadataTarget(),
          WireLoginTarget(),  WireSessionTarget()};
}

}  // namespace meltrun::fuzzing
