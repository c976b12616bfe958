#include "live/writers.h"

#include "base/hash.h"
#include "base/random.h"
#include "base/signature.h"

namespace meltrun::live {

Answer Writer::Ask(Request request, const std::string& table_uuid, Millis grace) const {
  if (!table_uuid.empty()) request.proof = ProofOf("reader", id, table_uuid);
  Answer answer = Answer::FromResponse(send(request.ToQuery(), request.patience + grace));
  if (answer.page && !IsSameSecret(answer.proof, ProofOf("writer", id, table_uuid))) return {Answer::Status::kForeign};
  return answer;
}

std::string PipelineKey(const std::string& pipeline) { return fmt::format("{:016x}", Hash64(pipeline)); }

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
    if (answer.status != Answer::Status::kBusy || clock.NowMs() >= deadline_ms) return answer;
  }
}

bool DemandOfAll(WriterDirectory& directory, Request::Want want, const table::Table& table, Millis patience) {
  Clock& clock = table.environment().clock;
  const int64_t deadline_ms = clock.NowMs() + patience.count();
  const std::vector<Writer> writers = directory.All();
  std::atomic<bool> is_done = false;
  ForEachWaiting(writers.size(), [&](size_t i) {
    const Answer answer =
        AwaitDemand(writers[i], {want, table.name()}, table.exists() ? table.metadata().uuid : "", clock, deadline_ms);
    if (answer.status == Answer::Status::kDone) is_done = true;
  });
  return is_done;
}

}  // namespace meltrun::live
