#include "live/responder.h"

#include "base/meter.h"
#include "base/random.h"
#include "base/signature.h"

namespace meltrun::live {

using Want = Request::Want;
using Status = Answer::Status;

Responder::Responder(const ingest::PipelineDefinition& pipeline)
    : pipeline_(pipeline.name),
      id_(fmt::format("{:016x}", RandomPositiveInt64())),
      tables_(std::from_range, pipeline.routes | std::views::transform(&ingest::Route::table)),
      publisher_(pipeline.options.readers) {}

net::Reply Responder::Respond(const Properties& query) const {
  const Charging charging({Account::kPipeline, pipeline_});
  const Request request = Request::FromQuery(query);
  if (request.want == Want::kNothing) return Answer{Status::kDone}.ToReply();
  if (IsForeign(request)) return Answer{Status::kForeign}.ToReply();
  Answer answer =
      request.want == Want::kTail && request.table ? GiveTail(request, *request.table) : MeetDemand(request);
  if (answer.status == Status::kBusy && is_stopped()) answer.status = Status::kStopped;
  return answer.ToReply();
}

bool Responder::IsForeign(const Request& request) const {
  if (!request.table) return request.want != Want::kCatchUp && request.want != Want::kSync;
  if (std::ranges::none_of(tables_, [&](const auto& one) { return one.Matches(*request.table); })) return true;
  // A reader that has not found the table can prove nothing, and a catch-up gives nothing away.
  const std::optional<std::string> uuid = publisher_->UuidOf(*request.table);
  return uuid && request.want != Want::kCatchUp && !IsSameSecret(request.proof, ProofOf("reader", id_, *uuid));
}

Answer Responder::GiveTail(const Request& request, const catalog::TableName& table) const {
  constexpr Millis kUsualLagMax = std::chrono::seconds(10);
  const std::optional<Millis> live = publisher_->promises().live;
  if (!live) return {.status = Status::kNotLive, .share = 1};
  publisher_->NoteRead(table, request.after_cut_id == 0 ? request.snapshot_id : 0);
  const ingest::CutPtr cut = request.cut_id != 0 ? publisher_->CutWithId(request.cut_id)
                                                 : publisher_->LatestCut(request.after_cut_id, request.patience);
  if (!cut) return {request.cut_id != 0 ? Status::kExpired : Status::kBusy};
  Answer answer{.status = Status::kDone, .share = cut->share, .cut_id = cut->id};
  if (const Millis lag = publisher_->AgeOf(*cut); lag > std::max(2 * *live, kUsualLagMax)) answer.lag = lag;
  const auto found = cut->tails.find(table);
  if (found == cut->tails.end()) return answer;
  const table::Tail& tail = found->second;
  if (!IsSameSecret(request.proof, ProofOf("reader", id_, tail.table_uuid))) return {Status::kForeign};

  const bool goes_on = request.tail_id == tail.id && request.first <= tail.changes.size();
  answer.proof = ProofOf("writer", id_, tail.table_uuid);
  table::TailPage& page =
      answer.page.emplace(table::TailPage::Of(tail, goes_on ? request.first : 0, request.bytes_max));
  if (tail.replaced && (tail.replaced->snapshot_id != request.snapshot_id ||
                        (goes_on && request.has_replaced && page.tail.changes.empty())))
    page.tail.replaced = nullptr;
  return answer;
}

Answer Responder::MeetDemand(const Request& request) const {
  const ingest::Demand demand{.syncs = request.want == Want::kSync || request.want == Want::kSyncAndCommit,
                              .commits_all = request.want == Want::kCommit || request.want == Want::kSyncAndCommit,
                              .loaded_table = request.want == Want::kLoad ? request.table : std::nullopt};
  const std::optional<double> share = publisher_->Await(request.ticket, demand, request.patience);
  return {.status = share ? Status::kDone : Status::kBusy, .share = share.value_or(0)};
}

}  // namespace meltrun::live
