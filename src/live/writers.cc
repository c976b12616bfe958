#include "live/writers.h"

#include "base/hash.h"
#include "base/random.h"
#include "base/signature.h"
#include "pipeline/route.h"

namespace meltrun::live {

Answer Writer::Ask(Request request, const std::string& table_uuid, Millis grace) const {
  if (!table_uuid.empty()) request.proof = ProofOf("reader", id, table_uuid);
  Answer answer = Answer::FromResponse(send(request.ToQuery(), request.patience + grace));
  const bool needs_proof = answer.page || (!table_uuid.empty() && answer.status >= Answer::Status::kStopped);
  if (needs_proof && !IsSameSecret(answer.proof, ProofOf("writer", id, table_uuid))) return {Answer::Status::kForeign};
  return answer;
}

std::string PipelineKey(const std::string& pipeline) { return fmt::format("{:016x}", Hash64(pipeline)); }

std::map<std::string, ingest::PipelineState> PipelinesOf(const table::Table& table) try {
  auto states = ingest::PipelineState::AllIn(table.metadata().properties);
  // A table of rejects has no state, and only its snapshots name the pipeline.
  if (!states.empty() || !table.name().table.ends_with(ingest::kRejectsSuffix)) return states;
  for (const iceberg::Snapshot* snapshot : table.metadata().Ancestry()) {
    if (const std::string name = TextProperty(snapshot->summary, "meltrun.pipeline"); !name.empty())
      return {{name, {}}};
  }
  return states;
} catch (const std::exception&) {
  return {};
}

std::vector<Writer> WriterDirectory::All() {
  std::vector<Writer> all = Local();
  for (Writer& writer : Remote()) {
    if (!std::ranges::contains(all, writer.id, &Writer::id)) all.push_back(std::move(writer));
  }
  return all;
}

Answer AwaitDemand(const Writer& writer, Request request, const std::string& table_uuid, Clock& clock,
                   int64_t deadline_ms, Millis grace) {
  request.ticket = RandomUuid();
  for (;;) {
    request.patience = std::clamp(Millis(deadline_ms - clock.NowMs()), Millis(0), kPatience);
    Answer answer = writer.Ask(request, table_uuid, grace);
    const bool is_coming =
        answer.status == Answer::Status::kBusy || (request.syncs() && answer.status == Answer::Status::kStarting);
    if (!is_coming || clock.NowMs() >= deadline_ms) return answer;
  }
}

bool DemandOfAll(WriterDirectory& directory, Request::Want want, const table::Table& table, Millis patience) {
  // A writer may have to load the table's metadata before it answers, and a writer that is given up on commits nothing.
  constexpr Millis kDemandGrace(2'000);
  Clock& clock = table.environment().clock;
  const int64_t deadline_ms = clock.NowMs() + patience.count();
  std::set<std::string> keys;
  if (table.exists()) keys.insert_range(PipelinesOf(table) | std::views::keys | std::views::transform(PipelineKey));
  if (table.exists() && keys.empty()) return false;
  std::vector<Writer> writers = directory.All();
  std::erase_if(writers, [&](const Writer& one) { return table.exists() && !keys.contains(one.pipeline_key); });
  std::atomic<bool> is_done = false;
  ForEachWaiting(writers.size(), [&](size_t i) {
    const Answer answer = AwaitDemand(writers[i], {want, table.name()}, table.exists() ? table.metadata().uuid : "",
                                      clock, deadline_ms, kDemandGrace);
    if (answer.status == Answer::Status::kDone) is_done = true;
  });
  return is_done;
}

}  // namespace meltrun::live
