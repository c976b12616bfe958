#include "live/responder.h"

#include <absl/strings/strip.h>

#include "base/meter.h"
#include "base/random.h"
#include "base/signature.h"

namespace meltrun::live {

using Want = Request::Want;
using Status = Answer::Status;

Responder::Responder(catalog::Catalog& catalog, const ingest::PipelineDefinition& pipeline)
    : catalog_(catalog),
      pipeline_(pipeline.name),
      id_(fmt::format("{:016x}", RandomPositiveInt64())),
      tables_(std::from_range, pipeline.routes | std::views::transform(&ingest::Route::table)),
      publisher_(pipeline.options.readers) {}

net::Reply Responder::Respond(const Properties& query) const {
  const Charging charging({Account::kPipeline, pipeline_});
  return AnswerFor(Request::FromQuery(query)).ToReply();
}

bool Responder::IsRouted(const catalog::TableName& table) const {
  return std::ranges::any_of(tables_, [&](const ingest::TableTemplate& one) { return one.Matches(table); });
}

bool Responder::IsRejects(const catalog::TableName& table) const {
  std::string_view main = table.table;
  return absl::ConsumeSuffix(&main, ingest::kRejectsSuffix) && IsRouted({table.space, std::string(main)});
}

// The UUID of the table in this pipeline's own catalog, if `proof` is for that. Other warehouses may have the same
// names.
std::optional<std::string> Responder::ProvenUuid(const catalog::TableName& table, const std::string& proof) const {
  const auto is_proven = [&](const std::string& uuid) { return IsSameSecret(proof, ProofOf("reader", id_, uuid)); };
  std::unique_lock lock(mutex_);
  if (const auto known = uuids_.find(table); known != uuids_.end() && is_proven(known->second)) return known->second;
  lock.unlock();
  const std::optional<catalog::TableVersion> version = catalog_.Load(table, std::nullopt);
  if (!version || !is_proven(version->metadata->uuid)) return std::nullopt;
  lock.lock();
  return uuids_[table] = version->metadata->uuid;
}

Answer Responder::AnswerFor(const Request& request) const {
  if (request.want == Want::kNothing) return {Status::kDone};
  if (request.table && !IsRouted(*request.table) && !IsRejects(*request.table)) return {Status::kForeign};
  // A reader that has not found its table can prove nothing, and these give nothing away.
  if (request.proof.empty() && (request.want == Want::kCatchUp || request.want == Want::kSync))
    return MeetDemand(request);
  if (!request.table) return {Status::kForeign};
  const std::optional<std::string> uuid = ProvenUuid(*request.table, request.proof);
  if (!uuid) return {Status::kForeign};
  Answer answer = request.want == Want::kTail ? GiveTail(request, *request.table, *uuid) : MeetDemand(request);
  answer.proof = ProofOf("writer", id_, *uuid);
  return answer;
}

Status Responder::WhyNotDone() const {
  return publisher_->is_stopped() ? Status::kStopped : publisher_->is_reading() ? Status::kBusy : Status::kStarting;
}

Answer Responder::GiveTail(const Request& request, const catalog::TableName& table, const std::string& uuid) const {
  constexpr Millis kUsualLagMax = std::chrono::seconds(10);
  const std::optional<Millis> live = publisher_->promises().live;
  if (!live) return {.status = Status::kNotLive, .share = 1};
  publisher_->NoteRead(table, request.after_cut_id == 0 ? request.snapshot_id : 0);
  const ingest::CutPtr cut = request.cut_id != 0 ? publisher_->CutWithId(request.cut_id)
                                                 : publisher_->LatestCut(request.after_cut_id, request.patience);
  if (!cut) return {request.cut_id != 0 ? Status::kExpired : WhyNotDone()};
  Answer answer{.status = Status::kDone, .share = cut->share, .cut_id = cut->id};
  if (const Millis lag = publisher_->AgeOf(*cut); lag > std::max(2 * *live, kUsualLagMax)) answer.lag = lag;
  const auto found = cut->tails.find(table);
  if (found == cut->tails.end() || found->second.table_uuid != uuid) return answer;
  const table::Tail& tail = found->second;

  const bool goes_on = request.tail_id == tail.id && request.first <= tail.changes.size();
  table::TailPage& page =
      answer.page.emplace(table::TailPage::Of(tail, goes_on ? request.first : 0, request.bytes_max));
  if (tail.replaced && (tail.replaced->snapshot_id != request.snapshot_id ||
                        (goes_on && request.has_replaced && page.tail.changes.empty())))
    page.tail.replaced = nullptr;
  return answer;
}

Answer Responder::MeetDemand(const Request& request) const {
  const ingest::Demand demand{.syncs = request.syncs(),
                              .commits_all = request.commits(),
                              .loaded_table = request.want == Want::kLoad ? request.table : std::nullopt};
  const std::optional<double> share = publisher_->Await(request.ticket, demand, request.patience);
  return {.status = share ? Status::kDone : WhyNotDone(), .share = share.value_or(0)};
}

}  // namespace meltrun::live
