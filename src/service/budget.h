#pragma once

#include <deque>

#include "cost/commit_cost.h"
#include "pipeline/driver.h"

namespace meltrun::service {

// Keeps one pipeline within its budget, by lengthening its freshness as far as its recent spending requires.
class Budget final : public ingest::Pacer {
 public:
  // What the pipeline has cost since the process started, in US dollars.
  struct Spending {
    std::map<catalog::TableName, double> of_table;  // Committing, optimizing and cleaning.
    double other = 0;                               // What fewer commits would not lessen, like CPU time and memory.
    double steady_per_month = 0;                    // What is known by the month instead, like storage.
  };
  // What the budget needs of its surroundings. The pipeline's thread calls these.
  struct Hooks {
    std::function<Spending()> spending;
    // Is told the least time between the optimizer's passes on a table.
    std::function<void(const catalog::TableName&, Millis)> space_upkeep;
    std::function<void(const std::string&)> notify;
  };

  // The pipeline must have a budget and a TailPublisher.
  Budget(const ingest::PipelineDefinition& pipeline, Clock& clock, Hooks hooks);

  ingest::Pace pace() const override;
  void NoteRound(bool commits_together) override;

  // The budget and what has been chosen for it, for the API. Any thread may call this.
  Json Status() const;

 private:
  // The spending from the end of one round of commits to the end of a later one.
  struct Period {
    Millis length;
    double other_usd = 0;
    // For each table, its cost multiplied by the freshness that it had, in milliseconds.
    std::map<catalog::TableName, double> weighted_usd;
  };
  struct Choice {
    ingest::Pace pace;
    double expected_usd = 0;  // For a month.
    bool is_met = false;
  };

  Millis FreshnessOf(const catalog::TableName& table) const;
  Choice Choose(double steady_usd, bool commits_together) const;
  void Tell(const Choice& choice);

  const std::string pipeline_;
  const double usd_;
  const Millis least_;
  const Millis most_;
  const std::shared_ptr<const ingest::TailPublisher> readers_;
  Clock& clock_;
  const Hooks hooks_;

  std::optional<Spending> last_;
  int64_t last_ms_ = 0;
  std::deque<Period> periods_;
  Choice told_;  // The choice that the user last heard of.

  mutable std::mutex mutex_;
  std::optional<Choice> choice_;
};

}  // namespace meltrun::service
