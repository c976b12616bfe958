#include "connectors/mirror/range_audit.h"

#include "base/random.h"
#include "catalog/metering.h"
#include "connectors/mirror/collated_range.h"
#include "iceberg/arrow_types.h"
#include "table/claims.h"
#include "table/read/scan.h"

namespace meltrun::ingest::mirror {
namespace {

std::vector<std::string> ComparedColumns(const TransformOptions& transforms, const iceberg::Type& row) {
  std::vector<std::string> names = row.ChildNames();
  std::erase_if(
      names, [&](const std::string& name) { return transforms.IsOwn(name) || transforms.DependsOnMetadata({name}); });
  return names;
}

}  // namespace

RangeAudit::RangeAudit(Destination& destination, RowSchema input, std::shared_ptr<SourceTable> source, Ranges ranges,
                       const table::PendingChanges& pending)
    : table_(destination.table().environment(), destination.name(), destination.table().version()),
      transforms_(destination.route().transforms),
      input_(std::move(input)),
      source_(std::move(source)),
      compared_(table::KeyNamed(table_.metadata(), ComparedColumns(transforms_, destination.row()))),
      key_(input_.key.empty() ? compared_ : table::KeyNamed(table_.metadata(), input_.key)),
      outcome_{.later_ranges = std::move(ranges)} {
  for (const table::ChangesPtr& changes : pending.batches()) Note(*changes);
}

void RangeAudit::Note(const table::ChangeBatch& changes) {
  const auto keys_max =
      static_cast<size_t>(table_.environment().memory_bytes / 16 / (2 * static_cast<int64_t>(sizeof(table::Key))));
  if (changes.truncates || changed_keys_.size() > keys_max) Abandon();
  for (const BatchPtr& rows : {changes.rows, changes.old_keys}) {
    if (!rows || is_abandoned_) continue;
    const iceberg::Projection to_key(iceberg::FromArrow(*rows->schema()), key_, iceberg::Projection::Match::kByName);
    for (const table::Key& key : table::KeysOf(to_key(*rows)->columns())) changed_keys_.insert(key);
  }
}

void RangeAudit::Abandon() {
  is_abandoned_ = true;
  source_->Cancel();
}

void RangeAudit::Run() {
  constexpr int64_t kRangeBytes = 32 * kMiB;
  // A range is read in one transaction, which keeps the source from vacuuming.
  constexpr int64_t kWholeBytesMax = kGiB;
  constexpr int kWaitsMax = 100;
  const Charging charging(catalog::MeterFor(table_.name()));
  Clock& clock = table_.environment().clock;
  Ranges& ranges = outcome_.later_ranges;
  int64_t start_ms = clock.NowMs();
  try {
    for (int waits = 0; !source_->HaveWritersEnded(); start_ms = clock.NowMs()) {
      if (++waits == kWaitsMax) throw Interrupted("a transaction that has written to it stays open");
      clock.Sleep(Millis(50));
    }
    if (ranges.empty()) {
      ranges = source_->SplitForAudit(kRangeBytes);
      // A process that restarts often still comes to every range.
      std::ranges::rotate(ranges, ranges.begin() + RandomPositiveInt64() % std::ssize(ranges));
    }
    const SourceTable::ComparableRange range = ranges.back();
    ranges.pop_back();
    if (range.range.is_everything() && range.range.bytes > kWholeBytesMax)
      throw Error("it has over 1 GiB, and no key that starts with an integer, a UUID or text",
                  "To compare it all the same, run meltrun verify --against.");
    Compare(range);
  } catch (const Interrupted&) {
    is_abandoned_ = true;
  } catch (const std::exception& exception) {
    outcome_.error = Error::From(exception);
  }
  if (outcome_.source_time == Millis(0)) outcome_.source_time = Millis(clock.NowMs() - start_ms);
  has_run_ = true;
}

void RangeAudit::Compare(const SourceTable::ComparableRange& range) {
  using Consume = std::function<void(const BatchPtr&)>;
  Clock& clock = table_.environment().clock;
  const table::Claim claim(table_, table::Claim::Kind::kSnapshot, table_.current_snapshot()->id);
  const iceberg::Type& row = table_.metadata().schema().row;
  std::optional<CollatedRange> collated;
  if (!range.collated_column.empty()) collated.emplace(*source_, range.range, range.collated_column);
  const auto theirs = [&](const Consume& consume) {
    const int64_t start_ms = clock.NowMs();
    TransformChain transforms(transforms_, input_);
    const table::ErasedRows erased(table_.environment(), table_.metadata());
    const iceberg::Projection to_compared(transforms.output().row, compared_, iceberg::Projection::Match::kByName);
    source_->ReadRange(range.range, [&](const SourceSnapshot& snapshot, const table::BatchStream& rows) {
      end_ = snapshot.end;
      while (const BatchPtr batch = rows()) {
        if (collated) collated->NoteSourceRows(*batch);
        table::ChangeBatch changes{.rows = batch};
        transforms.Apply(changes);
        consume(to_compared(*erased.Without(changes.rows)));
      }
    });
    outcome_.source_time = Millis(clock.NowMs() - start_ms);
  };
  const auto ours = [&](const Consume& consume) {
    iceberg::Predicate filter = collated                  ? collated->Bounds(row)
                                : range.condition.empty() ? iceberg::Predicate()
                                                          : ParsePredicate(range.condition, row);
    if (transforms_.merge.keeps_old_rows())
      filter = iceberg::Predicate::Join(iceberg::Predicate::Op::kAnd, {filter, IsCurrentRow(transforms_.merge, row)});
    const auto tasks = PairWithDeletes(table_, ListFiles(table_, table_.current_snapshot(), filter, row));
    table::Scan(table_, tasks, {compared_, table::Filter::On(row, filter)}).ForEach([&](const table::FileRows& rows) {
      if (is_abandoned_) throw Interrupted("the audit was cancelled");
      consume(collated ? collated->RowsWithin(rows.LiveRows()) : rows.LiveRows());
    });
  };
  const bool expires_rows = table_.metadata().BooleanProperty("data-expire.enabled", false);
  differences_ = table::Comparison(table_, input_.key, ours, theirs, /*is_subset=*/expires_rows).faults();
  outcome_.repair.range = range.range;
}

std::optional<RangeAudit::Outcome> RangeAudit::Conclude(Offset reached) {
  if (!has_run_ || (reached < end_ && !is_abandoned_)) return std::nullopt;
  if (is_abandoned_) outcome_.error.reset();
  for (const table::Comparison::Fault& difference : differences_) {
    if (is_abandoned_ || changed_keys_.contains(difference.key)) continue;
    ++outcome_.wrong_rows;
    outcome_.repair.wrong_keys.push_back(difference.key);
  }
  std::ranges::sort(outcome_.repair.wrong_keys);
  // There may be more wrong rows than have been listed.
  if (differences_.size() == table::Comparison::kFaultsMax) outcome_.repair.range = {};
  return std::move(outcome_);
}

}  // namespace meltrun::ingest::mirror
