#pragma once

#include <optional>
#include <string>

#include "base/json.h"
#include "ingest/kafka/client.h"

namespace meltrun::ingest {

// A position in a partition: the next offset, and what is needed to tell later whether the log still continues there.
// A stored position may lack all but the offset.
struct Progress {
  int64_t offset = 0;

  // That leader epoch reached at least `epoch_end` when it was read. If it ends sooner now, the log has been cut back.
  int epoch = -1;
  int64_t epoch_end = 0;

  // A tombstone past `offset` whose key has been read was first compacted after this time. 0 if it is not known.
  int64_t as_of_ms = 0;

  int partitions = 0;       // How many the topic had.
  bool is_merging = false;  // Whether the next records may have been written while it had fewer.
  std::string topic_id;     // Only where the stream's name lacks it. See Cluster::StreamOf.

  static Progress From(const Json& position);
  Json ToPosition(const Partition& partition) const;

  // Whether the next records can be read without regard to the other partitions of a topic that has `count`.
  bool IsIndependent(int count) const { return partitions == count && !is_merging; }
};

// Nothing for the position of any other kind of stream.
std::optional<Partition> PartitionAt(const Json& position);

}  // namespace meltrun::ingest
