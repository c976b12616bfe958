#pragma once

#include "live/protocol.h"
#include "pipeline/driver.h"

namespace meltrun::live {

// Answers readers' requests for one pipeline of this process. Any thread may call it.
class Responder {
 public:
  // The pipeline must have a TailPublisher.
  Responder(catalog::Catalog& catalog, const ingest::PipelineDefinition& pipeline);

  const std::string& pipeline() const { return pipeline_; }
  // Tells this writer from all others, past and present.
  const std::string& id() const { return id_; }
  bool is_stopped() const { return publisher_->is_stopped(); }

  // Answers the request that `query` holds. Throws a usage error if that is malformed.
  net::Reply Respond(const Properties& query) const;

 private:
  bool IsRouted(const catalog::TableName& table) const;
  bool IsRejects(const catalog::TableName& table) const;
  std::optional<std::string> ProvenUuid(const catalog::TableName& table, const std::string& proof) const;
  Answer AnswerFor(const Request& request) const;
  Answer GiveTail(const Request& request, const catalog::TableName& table, const std::string& uuid) const;
  Answer MeetDemand(const Request& request) const;
  Answer::Status WhyNotDone() const;

  catalog::Catalog& catalog_;
  std::string pipeline_;
  std::string id_;
  std::vector<ingest::TableTemplate> tables_;
  std::shared_ptr<ingest::TailPublisher> publisher_;

  mutable std::mutex mutex_;
  mutable std::map<catalog::TableName, std::string> uuids_;  // As the catalog last gave them.
};

}  // namespace meltrun::live
