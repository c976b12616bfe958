#include "live/responder.h"

#include "live/writers.h"
#include "testing/warehouse.h"

namespace meltrun::live {
namespace {

using namespace std::chrono_literals;
using Want = Request::Want;
using Status = Answer::Status;

// A pipeline of the table shop.orders whose thread never comes. Its clock shows how long a reader has waited.
class IdlePipeline : public testing::Test {
 protected:
  IdlePipeline() { warehouse_.NewWriter().Commit({{1, 1}}); }

  std::pair<Status, Millis> Demand(Want want, const std::string& uuid) {
    const Writer writer{responder_.id(), "", [&](const Properties& query, Millis) {
                          const net::Reply reply = responder_.Respond(query);
                          return net::HttpResponse{
                              .status = reply.status, .headers = reply.headers, .body = reply.body};
                        }};
    const int64_t start_ms = warehouse_.clock.NowMs();
    const Answer answer = AwaitDemand(writer, {want, warehouse_.name}, uuid, warehouse_.clock, start_ms + 20'000);
    return {answer.status, std::chrono::floor<std::chrono::seconds>(Millis(warehouse_.clock.NowMs() - start_ms))};
  }
  std::string Uuid() const { return warehouse_.Load().metadata().uuid; }

  test::Warehouse warehouse_;
  std::shared_ptr<ingest::TailPublisher> publisher_ =
      std::make_shared<ingest::TailPublisher>(warehouse_.clock, ingest::Promises{1s, 10s});
  Responder responder_{
      warehouse_.catalog,
      {.routes = {{.table = ingest::TableTemplate::Parse("shop.{table}")}}, .options = {.readers = publisher_}}};
};

TEST_F(IdlePipeline, KeepsOnlyASyncWaitingWhileItHasNoSource) {
  for (const Want want : {Want::kTail, Want::kLoad, Want::kCatchUp})
    EXPECT_EQ(Demand(want, Uuid()), std::pair(Status::kStarting, 0ms));
  EXPECT_EQ(Demand(Want::kSync, Uuid()), std::pair(Status::kStarting, 20'000ms));
  publisher_->SetReading(true);
  EXPECT_EQ(Demand(Want::kLoad, Uuid()), std::pair(Status::kBusy, 20'000ms));
  publisher_->SetStopped(true);
  EXPECT_EQ(Demand(Want::kSync, Uuid()), std::pair(Status::kStopped, 0ms));
}

TEST_F(IdlePipeline, DoesNothingForAnotherTableOfTheSameName) {
  for (const Want want : {Want::kTail, Want::kLoad, Want::kSync, Want::kCommit, Want::kSyncAndCommit})
    EXPECT_EQ(Demand(want, RandomUuid()).first, Status::kForeign);
  EXPECT_EQ(Demand(Want::kCommit, "").first, Status::kForeign);
  EXPECT_FALSE(publisher_->has_demands());
}

}  // namespace
}  // namespace meltrun::live
