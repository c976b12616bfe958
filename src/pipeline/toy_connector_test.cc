// A source that implements only Connector and Feed gets filters, freshness, status, commands and metering.
#include "base/meter.h"
#include "pipeline/driver.h"
#include "service/reports/pipeline_report.h"
#include "testing/warehouse.h"

namespace meltrun::ingest {
namespace {

constexpr int64_t kToyRows = 100;

// Gives the rows (id, id % 10) for the ids below kToyRows, one every second. Its position is the next id.
class ToyFeed final : public Feed {
 public:
  explicit ToyFeed(FeedContext& context) : context_(context), table_(*context.destinations.all().at(0)) {
    table_.SetSchema({table_.route().transforms, {row_}}, nullptr);
    if (const Json& stored = table_.StoredPosition("toy"); !stored.is_null()) next_ = stored;
  }

  State state() const override { return is_stopping_ || next_ == kToyRows ? State::kEnded : State::kConsistent; }
  bool Read(const Deadlines& /*deadlines*/) override {
    context_.environment.clock.Sleep(std::chrono::seconds(1));
    context_.pending.filtered +=
        table_.Add({.rows = test::BatchOf(row_, fmt::format("[[{}, {}]]", next_, next_ % 10))});
    ++context_.pending.records;
    table_.positions().Advance("toy", ++next_);
    return true;
  }
  void Stop() override { is_stopping_ = true; }
  bool Close() override { return next_ == kToyRows; }

 private:
  FeedContext& context_;
  Destination& table_;
  const iceberg::Type row_ = test::RowOf("id long, value long");
  int64_t next_ = 0;
  bool is_stopping_ = false;
};

struct ToyConnector final : Connector {
  std::unique_ptr<Feed> Open(FeedContext& context) override { return std::make_unique<ToyFeed>(context); }
  std::string address() const override { return "toy://numbers"; }
};

class Toy : public testing::Test, public test::Warehouse {
 public:
  Report RunPipeline() const {
    Driver driver(environment, toy);
    driver.Run();
    return driver.report();
  }
  StoredPipeline Stored() const { return StoredPipeline::FindAll(environment).at("toy"); }
  Json Status() const { return service::StatusOf(Stored(), toy.connector->address()); }

  PipelineDefinition toy{.name = "toy",
                         .connector = std::make_shared<ToyConnector>(),
                         .routes = {{.table = TableTemplate::Parse(name.ToString())}},
                         .options = {.freshness = std::chrono::seconds(30)}};
};

TEST_F(Toy, GetsWhere) {
  toy.routes[0].transforms.where = "value = 3 and id < 30";
  EXPECT_EQ(RunPipeline().filtered, kToyRows - 3);
  EXPECT_EQ(Read(), (Rows{{3, 3}, {13, 3}, {23, 3}}));
}

TEST_F(Toy, GetsSample) {
  toy.routes[0].transforms = {.sample_rate = 0.5, .sample_by = {"id"}};
  const int64_t filtered = RunPipeline().filtered;
  EXPECT_THAT(filtered, testing::AllOf(testing::Gt(30), testing::Lt(70)));
  EXPECT_EQ(std::ssize(Read()), kToyRows - filtered);
}

// The first row of each commit waits for 30 seconds, in which 30 more come.
TEST_F(Toy, GetsFreshness) {
  std::vector<size_t> rows_after_commits;
  toy.options.on_commit = [&](const table::Table&) { rows_after_commits.push_back(Read().size()); };
  RunPipeline();
  EXPECT_THAT(rows_after_commits, testing::ElementsAre(31, 62, 93, kToyRows));
}

TEST_F(Toy, GetsStatus) {
  RunPipeline();
  const Json status = Status();
  EXPECT_EQ(status["state"], "active");
  EXPECT_EQ(status["source"], "toy://numbers");
  EXPECT_EQ(status["tables"], Json::array({"shop.orders"}));
}

TEST_F(Toy, GetsPauseAndResumeWhileItRuns) {
  toy.follows = true;
  toy.options.on_progress = [&](int64_t records, int64_t /*commits*/) {
    if (records == 40) Stored().SetPaused(true);
  };
  int pauses = 0;
  toy.notify = [&](const std::string& message) {
    ++pauses;
    EXPECT_THAT(message, testing::HasSubstr("is paused"));
    EXPECT_EQ(Status()["state"], "paused");
    EXPECT_THAT(std::ssize(Read()), testing::AllOf(testing::Ge(40), testing::Le(46)));
    Stored().SetPaused(false);
  };
  RunPipeline();
  EXPECT_EQ(pauses, 1);
  EXPECT_EQ(Status()["state"], "active");
  EXPECT_EQ(std::ssize(Read()), kToyRows);
}

TEST_F(Toy, GetsItsCostMetered) {
  const MeterPtr of_pipeline = MeterOf({Account::kPipeline, "toy"});
  const MeterPtr of_table = MeterOf({Account::kPipeline, "toy", "shop.orders"});
  const Usage before = UsageOf(of_pipeline);
  const Usage table_before = UsageOf(of_table);
  RunPipeline();
  EXPECT_EQ((UsageOf(of_pipeline) - before)[Counter::kRecords], kToyRows);
  EXPECT_EQ((UsageOf(of_table) - table_before)[Counter::kRowsAdded], kToyRows);
}

}  // namespace
}  // namespace meltrun::ingest
