#pragma once

#include "connectors/mirror/hold_keeper.h"

namespace meltrun::ingest::mirror {

// Audits a mirror's tables one range at a time, and rests between ranges for as long as its share of the source's time
// requires.
class Auditor {
 public:
  Auditor(Target::Shared& shared, TargetMap& targets) : shared_(shared), targets_(targets) {}

  // Concludes the audit that is running, or starts the next if that is due. The log has been read up to `reached`.
  void Poll(Offset reached);
  bool is_running() const { return running_ != nullptr; }

 private:
  void StartNext();

  Target::Shared& shared_;
  TargetMap& targets_;
  std::shared_ptr<RangeAudit> running_;
  catalog::TableName table_;   // The table that is being audited.
  RangeAudit::Ranges ranges_;  // Its ranges that are still to be compared.
};

}  // namespace meltrun::ingest::mirror
