#include "service/budget.h"

namespace meltrun::service {
namespace {

constexpr Millis kPeriodMin = std::chrono::seconds(1);
// Enough to have a pass of the optimizer among them.
constexpr size_t kPeriodsKept = 24;
// For each second that a table's freshness is lengthened, its passes are this many seconds further apart.
constexpr int kUpkeepSpacing = 24;
// A burst of work can make a budget seem impossible, so the freshness then grows by only this factor at a time.
constexpr int kGrowthMax = 16;

bool AreFarApart(Millis one, Millis other) { return 2 * std::max(one, other) > 3 * std::min(one, other); }

}  // namespace

Budget::Budget(const ingest::PipelineDefinition& pipeline, Clock& clock, Hooks hooks)
    : pipeline_(pipeline.name),
      usd_(pipeline.budget_usd.value_or(0)),
      least_(pipeline.options.freshness),
      most_(std::max(least_, pipeline.freshness_max)),
      readers_(pipeline.options.readers),
      clock_(clock),
      hooks_(std::move(hooks)),
      told_{.pace = {least_, least_}, .is_met = true} {}

ingest::Pace Budget::pace() const {
  const std::scoped_lock lock(mutex_);
  return choice_ ? choice_->pace : ingest::Pace{least_, least_};
}

Millis Budget::FreshnessOf(const catalog::TableName& table) const {
  return readers_->IsRead(table) ? pace().of_read : pace().of_unread;
}

// The first round only starts the measuring, since it may have had a backlog or a copy.
void Budget::NoteRound(bool commits_together) {
  const int64_t now_ms = clock_.NowMs();
  if (last_ && Millis(now_ms - last_ms_) < kPeriodMin) return;
  const Spending spending = hooks_.spending();
  std::optional<Spending> before = std::exchange(last_, spending);
  const Millis length(now_ms - std::exchange(last_ms_, now_ms));
  if (!before) return;

  Period& period = periods_.emplace_back(length, spending.other - before->other);
  for (const auto& [table, usd] : spending.of_table)
    period.weighted_usd[table] =
        (usd - before->of_table[table]) * static_cast<double>(std::max(Millis(1), FreshnessOf(table)).count());
  if (periods_.size() > kPeriodsKept) periods_.pop_front();

  const Choice choice = Choose(spending.steady_per_month, commits_together);
  {
    const std::scoped_lock lock(mutex_);
    choice_ = choice;
  }
  for (const catalog::TableName& table : spending.of_table | std::views::keys)
    hooks_.space_upkeep(table, kUpkeepSpacing * (FreshnessOf(table) - least_));
  Tell(choice);
}

// Tables that nobody reads wait first, and the others only once that is not enough.
Budget::Choice Budget::Choose(double steady_usd, bool commits_together) const {
  const auto length_ms = static_cast<double>(
      std::ranges::fold_left(periods_ | std::views::transform(&Period::length), Millis(0), std::plus()).count());
  cost::CommitCost read;
  cost::CommitCost unread;
  double fixed_usd = steady_usd;
  for (const Period& period : periods_) {
    fixed_usd += period.other_usd * cost::kMonthMs / length_ms;
    for (const auto& [table, usd] : period.weighted_usd)
      (commits_together || readers_->IsRead(table) ? read : unread).usd_per_round += usd / length_ms;
  }
  const double spare_usd = usd_ - fixed_usd;
  const Millis most = spare_usd > 0 ? most_ : std::min(most_, kGrowthMax * std::max(Millis(1), pace().of_unread));
  ingest::Pace chosen{.of_unread = unread.FreshnessWithin(spare_usd - read.PerMonth(least_), least_, most)};
  chosen.of_read = read.FreshnessWithin(spare_usd - unread.PerMonth(chosen.of_unread), least_, most);
  // A table that is read or left unread from now on must not cost more than it has.
  if (read.usd_per_round == 0) chosen.of_read = chosen.of_unread;
  if (unread.usd_per_round == 0) chosen.of_unread = chosen.of_read;
  const double expected_usd = fixed_usd + read.PerMonth(chosen.of_read) + unread.PerMonth(chosen.of_unread);
  return {chosen, expected_usd, /*is_met=*/expected_usd <= usd_ * 1.001};
}

void Budget::Tell(const Choice& choice) {
  const auto [of_read, of_unread] = choice.pace;
  if (choice.is_met == told_.is_met && (of_unread == most_) == (told_.pace.of_unread == most_) &&
      !AreFarApart(of_read, told_.pace.of_read) && !AreFarApart(of_unread, told_.pace.of_unread))
    return;
  told_ = choice;
  std::string commits = "commits every " + FormatDuration(of_read);
  if (of_unread != of_read)
    commits += fmt::format(", and every {} in tables that nobody reads,", FormatDuration(of_unread));
  if (choice.is_met)
    return hooks_.notify(
        fmt::format("pipeline {} {} to stay within its budget of ${:.2f} a month", pipeline_, commits, usd_));
  hooks_.notify(fmt::format(
      "the budget of ${:.2f} a month {}: pipeline {} {} and is expected to cost ${:.2f}. See meltrun cost for what "
      "that pays for.",
      usd_, of_unread == most_ ? "cannot be met" : "is not met yet", pipeline_, commits, choice.expected_usd));
}

Json Budget::Status() const {
  const auto seconds = [](Millis time) { return static_cast<double>(time.count()) / 1000; };
  const std::scoped_lock lock(mutex_);
  return {{"usd_per_month", usd_},
          {"expected_usd_per_month", choice_ ? Json(choice_->expected_usd) : Json()},
          {"freshness_seconds", choice_ ? Json(seconds(choice_->pace.of_read)) : Json()},
          {"unread_freshness_seconds", choice_ ? Json(seconds(choice_->pace.of_unread)) : Json()},
          {"is_met", choice_ ? Json(choice_->is_met) : Json()}};
}

}  // namespace meltrun::service
