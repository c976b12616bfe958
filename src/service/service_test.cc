#include <semaphore>

#include "service/table_maintainer.h"
#include "testing/warehouse.h"

namespace meltrun::service {
namespace {

using namespace std::chrono_literals;

// Tasks that wait in line for a group, and end when they are told to.
class Line : public test::Warehouse {
 public:
  Line(int threads, Group::Order order) : group_(environment, {"default", threads, kGiB, order}) {}
  ~Line() {
    stop_.request_stop();
    may_end_.release(100);
  }

  // Returns once the task has started or is waiting. With several steps it is a long one, and each counts as a task.
  void Add(char table, double quota, int steps = 1) {
    ++added_;
    threads_.emplace_back([=, this] {
      try {
        group_.Run({table}, quota, stop_.get_token(),
                   {[&](const auto& step) {
                      for (int i = 0; i < steps; ++i) {
                        if (i > 0) step();
                        Note(table);
                        may_end_.acquire();
                      }
                    },
                    steps > 1});
      } catch (const Error&) {
        Note('-');
      }
    });
    while (Started().size() + group_.waiting() < added_) std::this_thread::yield();
  }

  // Each takes a second. Returns the tables whose tasks have started, in order.
  std::string End(int tasks) {
    for (; tasks > 0; --tasks) {
      const size_t started = Started().size();
      clock.Sleep(1s);
      may_end_.release();
      while (Started().size() == started) std::this_thread::yield();
    }
    return Started();
  }

  Group& group() { return group_; }

 private:
  void Note(char table) {
    const std::scoped_lock lock(mutex_);
    started_ += table;
  }
  std::string Started() {
    const std::scoped_lock lock(mutex_);
    return started_;
  }

  Group group_;
  std::stop_source stop_;
  std::counting_semaphore<> may_end_{0};
  std::mutex mutex_;
  std::string started_;
  size_t added_ = 0;
  std::vector<std::jthread> threads_;
};

TEST(Groups, ShareTimeByQuotaOrInTurn) {
  for (const auto order : {Group::Order::kQuota, Group::Order::kBalanced}) {
    Line line(1, order);
    for (int i = 0; i < 9; ++i) line.Add('a', 0.25);
    for (int i = 0; i < 9; ++i) line.Add('b', 0.7);
    EXPECT_EQ(line.End(7), order == Group::Order::kQuota ? "abbbabbb" : "abababab");
  }
}

TEST(Groups, LendIdleThreadsButPutTablesWithinTheirQuotaFirst) {
  Line line(4, Group::Order::kQuota);
  line.group().Charge("b", line.clock.NowMs(), 3'600'000);
  for (int i = 0; i < 8; ++i) line.Add('a', 0.25);
  EXPECT_EQ(line.End(0), "aaaa");
  for (int i = 0; i < 3; ++i) line.Add('b', 2);
  EXPECT_EQ(line.End(1), "aaaab");
}

TEST(Groups, LetOthersGoAheadOfALongJobButStartNoMoreOfThoseThanTheyHaveThreads) {
  Line line(1, Group::Order::kBalanced);
  line.Add('a', 1, 7);
  line.Add('b', 1, 2);
  line.Add('c', 1);
  EXPECT_EQ(line.End(9), "aaaaacaabb");
}

class Maintaining : public testing::Test, public test::Warehouse {
 public:
  Maintaining() { Restart(); }

  void Restart() {
    maintainer_ = std::make_unique<TableMaintainer>(
        environment, name, [this](const std::string& group) { return group == "default" ? &group_ : nullptr; }, log_);
  }
  void Append(int commits) {
    for (; commits > 0; --commits) NewWriter().Commit({{++last_id_, 0}});
  }
  // Returns the optimizing commits made since the last restart.
  int64_t Wait(Millis duration) {
    for (int step = 0; step <= 10; ++step) {
      maintainer_->RunDueWork({});
      if (step < 10) clock.Sleep(duration / 10);
    }
    return maintainer_->report().work.commits;
  }

  std::vector<std::string> errors;

 private:
  Group group_{environment, {"default", 2, kGiB}};
  Logger log_{[](const std::string&) {}, [this](const Error& error) { errors.emplace_back(error.what()); }};
  std::unique_ptr<TableMaintainer> maintainer_;
  int64_t last_id_ = 0;
};

TEST_F(Maintaining, TimersFireOnceOnATableThatGetsNoMoreWrites) {
  EXPECT_EQ(Wait(1s), 0);
  Append(3);
  EXPECT_EQ(Wait(50min), 0);
  EXPECT_EQ(Wait(20min), 1);
  EXPECT_EQ(Wait(100h), 1);
  EXPECT_THAT(Operations(), testing::ElementsAre("replace"));
}

TEST_F(Maintaining, IntervalsHoldAcrossARestart) {
  Append(2);
  Set({{"self-optimizing.full.trigger.interval", "30h"}, {"self-optimizing.minor.trigger.interval", "-1"}});
  EXPECT_EQ(Wait(1s), 1);
  Append(12);
  Restart();
  EXPECT_EQ(Wait(50s), 0);
  EXPECT_EQ(Wait(20s), 1);
  Append(1);
  Restart();
  EXPECT_EQ(Wait(29h), 0);
  EXPECT_EQ(Wait(100h), 1);
  const auto entries = optimize::History::Of(Load().metadata()).entries;
  EXPECT_THAT(std::vector(std::from_range, entries | std::views::transform(&optimize::History::Entry::mode)),
              testing::ElementsAre("full", "minor", "full"));
}

TEST_F(Maintaining, LeavesATableThatIsTurnedOffOrForAnotherGroup) {
  Append(12);
  Set({{"self-optimizing.enabled", "false"}});
  EXPECT_EQ(Wait(1min), 0);
  Set({{"self-optimizing.enabled", "true"}, {"self-optimizing.group", "other"}});
  EXPECT_EQ(Wait(1min), 0);
  Set({{"self-optimizing.group", "default"}});
  EXPECT_EQ(Wait(1s), 1);
}

TEST_F(Maintaining, AFailureIsShownTriedLessOftenAndForgottenOnceFixed) {
  Append(12);
  const std::string lost = Files().data[0]->path;
  const BufferPtr bytes = store.Read(lost);
  store.Delete(lost);
  const auto failure = [&] {
    return optimize::History::Of(Load().metadata()).failure.value_or(optimize::History::Failure()).message;
  };
  EXPECT_EQ(Wait(20s), 0);
  EXPECT_THAT(errors, testing::SizeIs(testing::AllOf(testing::Ge(2), testing::Le(6))));
  EXPECT_THAT(failure(), testing::HasSubstr("No such file"));
  store.Put(lost, std::string_view(*bytes));
  EXPECT_EQ(Wait(10min), 1);
  EXPECT_EQ(failure(), "");
}

TEST_F(Maintaining, AFailureToExpireDataStaysShownAndStopsNoOtherCleaning) {
  Append(2);
  Set({{"data-expire.enabled", "true"}, {"data-expire.field", "gone"}, {"data-expire.retention-time", "1d"}});
  EXPECT_EQ(Wait(100h), 1);
  EXPECT_TRUE(optimize::History::Of(Load().metadata()).failure);
  EXPECT_THAT(Operations(), testing::ElementsAre("replace"));
}

}  // namespace
}  // namespace meltrun::service
