#pragma once

#include "live/protocol.h"
#include "pipeline/state.h"

namespace meltrun::live {

// A process that runs a pipeline, as a reader reaches it.
struct Writer {
  std::string id;
  std::string pipeline_key;  // See PipelineKey.
  // Makes one attempt, and gives up after `timeout`.
  std::function<net::HttpResponse(const Properties& query, Millis timeout)> send;

  // Sends a request with the proof for the table of that UUID, which is empty if there is no table. The answer may take
  // `grace` beyond the request's patience.
  Answer Ask(Request request, const std::string& table_uuid, Millis grace) const;
};

// A form of a pipeline's name that suits a file's name.
std::string PipelineKey(const std::string& pipeline);

// The pipelines that have written the table, by their names. None if a later version of meltrun has stored them in a
// form of its own, which must not keep the table from being read.
std::map<std::string, ingest::PipelineState> PipelinesOf(const table::Table& table);

// Finds the writers that may be running. Safe for concurrent use.
class WriterDirectory {
 public:
  virtual ~WriterDirectory() = default;

  // The writers on this machine, which are quick to find and to ask. Some may be of other warehouses.
  virtual std::vector<Writer> Local() = 0;
  // The writers that have left an address in the warehouse.
  virtual std::vector<Writer> Remote() = 0;

  // Both kinds, with each writer once.
  std::vector<Writer> All();
};

// The longest that a writer may keep a reader waiting for one answer, and how much longer the answer may take to come.
// Together they are the delay that a hung writer causes.
inline constexpr Millis kPatience(500);
inline constexpr Millis kGrace(300);

// Has a writer do what `request` wants, and asks again while it is busy or, for a sync, starting. Returns its last
// answer by `deadline_ms`.
Answer AwaitDemand(const Writer& writer, Request request, const std::string& table_uuid, Clock& clock,
                   int64_t deadline_ms, Millis grace = kGrace);

// Has all the writers of a table do what `want` says, and waits up to `patience` for that. If the table does not exist,
// all writers are asked. Returns whether any writer has done it.
bool DemandOfAll(WriterDirectory& directory, Request::Want want, const table::Table& table, Millis patience);

}  // namespace meltrun::live
