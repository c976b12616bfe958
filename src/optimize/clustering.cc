#include "optimize/clustering.h"

#include <algorithm>
#include <map>

namespace meltrun::optimize {
namespace {

using namespace iceberg;
using table::SortState;

Range RangeOf(const SortField& field, const Type& row, const DataFile& file) {
  if (!field.transform.keeps_order()) return {};
  const Field& source = *PathOf(row, field.source_id).field;
  Range range = Range::Of(source, file);
  for (Literal* bound : {&range.lower, &range.upper}) *bound = field.transform.Apply(source.type, *bound);
  return range;
}

bool IsBounded(const Range& range) { return !IsNull(range.lower) && !IsNull(range.upper); }

auto KindsIn(const Range& range) { return std::tuple(range.may_be_null, range.may_be_nan, range.may_have_value); }

bool IsOneValue(const Range& range) {
  if (!range.may_have_value) return !range.may_be_null || !range.may_be_nan;
  return !range.may_be_null && !range.may_be_nan && IsBounded(range) && range.lower == range.upper;
}

Range Hull(const Range& a, const Range& b) {
  Range hull = a.may_have_value ? a : b;
  hull.may_be_null = a.may_be_null || b.may_be_null;
  hull.may_be_nan = a.may_be_nan || b.may_be_nan;
  if (!a.may_have_value || !b.may_have_value) return hull;
  if (!IsBounded(a) || !IsBounded(b)) return {hull.may_be_null, hull.may_be_nan};
  if (std::is_lt(Compare(b.lower, a.lower))) hull.lower = b.lower;
  if (std::is_gt(Compare(b.upper, a.upper))) hull.upper = b.upper;
  return hull;
}

std::vector<Range> Hull(const std::vector<Range>& a, const std::vector<Range>& b) {
  return {std::from_range, std::views::zip_transform([](const Range& x, const Range& y) { return Hull(x, y); }, a, b)};
}

bool Covers(const Range& outer, const Range& inner) {
  const Range hull = Hull(outer, inner);
  return KindsIn(hull) == KindsIn(outer) && hull.lower == outer.lower && hull.upper == outer.upper;
}

}  // namespace

struct Clustering::Draft {
  Files inputs;
  Box box;
  int64_t bytes = 0;
  int64_t rows = 0;
  bool has_newcomers = false;
  Indexes touched;  // The settled files that are not chosen and that it overlaps.
};

Clustering::Clustering(const TableMetadata& table, const table::RowOrder& order, const Files& files) : order_(order) {
  const std::string settled = SortedFileSuffix(order, SortState::kSettled);
  const std::string provisional = SortedFileSuffix(order, SortState::kProvisional);
  for (const table::FileTask& task : files) {
    const std::string_view stem = std::string_view(task.file->path).substr(0, task.file->path.rfind('.'));
    index_[task.file.get()] = members_.size();
    Member& member = members_.emplace_back(&task);
    member.state = stem.ends_with(settled)       ? SortState::kSettled
                   : stem.ends_with(provisional) ? SortState::kProvisional
                                                 : SortState::kUnsorted;
    for (const SortField& field : order.fields) member.box.push_back(RangeOf(field, table.schema().row, *task.file));
  }
  if (order_.is_z || files.empty()) return;
  DropCommonFields();
  if (const auto id = FindSortOrder(table, order.fields)) SettleDisjointFiles(*id);
}

// An order often starts with what the table is partitioned by.
void Clustering::DropCommonFields() {
  const auto is_common = [&](const Member& member) { return IsOneValue(Hull(member.box[0], members_[0].box[0])); };
  while (members_[0].box.size() > 1 && std::ranges::all_of(members_, is_common)) {
    for (Member& member : members_) member.box.erase(member.box.begin());
    ++leading_field_;
  }
}

// What another engine has sorted needs no second sorting, if it at most touches the other sorted files.
void Clustering::SettleDisjointFiles(int sort_order_id) {
  Indexes sorted;
  for (const auto& [index, member] : std::views::enumerate(members_)) {
    if (member.task->file->sort_order_id == sort_order_id && IsBounded(member.box[0])) sorted.push_back(index);
  }
  SortByLowerBound(sorted);
  Literal reached;
  for (size_t i = 0; i < sorted.size(); ++i) {
    Member& member = members_[sorted[i]];
    const Range& range = member.box[0];
    const bool is_apart =
        (i == 0 || std::is_lteq(Compare(reached, range.lower))) &&
        (i + 1 == sorted.size() || std::is_lteq(Compare(range.upper, members_[sorted[i + 1]].box[0].lower)));
    if (is_apart && member.state == SortState::kUnsorted) member.state = SortState::kSettled;
    if (i == 0 || std::is_gt(Compare(range.upper, reached))) reached = range.upper;
  }
}

void Clustering::SortByLowerBound(Indexes& indexes) const {
  // Files of nulls alone come together, and so do those of NaNs.
  const auto kind = [&](size_t index) {
    const Range& range = members_[index].box[0];
    return range.may_have_value ? 2 : range.may_be_nan ? 1 : 0;
  };
  std::ranges::stable_sort(indexes, [&](size_t a, size_t b) {
    if (kind(a) != kind(b)) return kind(a) < kind(b);
    return std::ranges::lexicographical_compare(
        members_[a].box, members_[b].box, [](const Literal& x, const Literal& y) { return std::is_lt(Compare(x, y)); },
        &Range::lower, &Range::lower);
  });
}

// In a plain order, a later field counts only where the earlier ones have one value.
bool Clustering::Overlap(const Box& a, const Box& b) const {
  for (const auto& [x, y] : std::views::zip(a, b)) {
    if (!x.MayOverlap(y)) return false;
    if (!order_.is_z && !(IsOneValue(x) && IsOneValue(y))) break;
  }
  return true;
}

Clustering::Indexes Clustering::Touched(const Box& box, const Indexes& among) const {
  return {std::from_range, among | std::views::filter([&](size_t index) { return Overlap(box, members_[index].box); })};
}

double Clustering::Overlaps() const {
  constexpr size_t kProbesMax = 500;
  double overlaps = 0;
  double probes = 0;
  for (const Member& probe : members_ | std::views::stride(1 + members_.size() / kProbesMax)) {
    for (const Member& other : members_) overlaps += &other != &probe && Overlap(probe.box, other.box) ? 1 : 0;
    ++probes;
  }
  return overlaps * static_cast<double>(members_.size()) / std::max(1.0, probes);
}

// Two groups stay apart if one output would have to bridge the settled files between them.
bool Clustering::Join(Draft& draft, const Draft& next, const Indexes& settled, const Limits& limits) const {
  Box box = Hull(draft.box, next.box);
  Indexes touched = Touched(box, settled);
  Indexes either;
  std::ranges::set_union(draft.touched, next.touched, std::back_inserter(either));
  const bool bridges = touched.size() > either.size();
  if (!draft.has_newcomers && !next.has_newcomers) {
    if (bridges || draft.bytes + next.bytes > limits.file_bytes) return false;
    if (!order_.is_z && KindsIn(draft.box[0]) != KindsIn(next.box[0])) return false;
  } else if (either.size() == draft.touched.size() + next.touched.size() && !Overlap(draft.box, next.box)) {
    // Rows that arrive in a plain order can be sorted a part at a time.
    constexpr int64_t kFilesOfAPart = 8;
    if (bridges || (!order_.is_z && draft.bytes / kFilesOfAPart >= limits.file_bytes)) return false;
  }
  draft.inputs.append_range(next.inputs);
  draft.box = std::move(box);
  draft.bytes += next.bytes;
  draft.rows += next.rows;
  draft.has_newcomers |= next.has_newcomers;
  draft.touched = std::move(touched);
  return true;
}

// Takes what it can afford out of `provisional` and `settled`, the smallest runs first.
SortState Clustering::Widen(Draft& draft, Indexes& provisional, Indexes& settled, double reach) const {
  // Bytes would mislead, as the same rows may take several times as many once they are sorted.
  const auto rows_of = [&](const Indexes& run) {
    return std::ranges::fold_left(run, int64_t{0},
                                  [&](int64_t sum, size_t i) { return sum + members_[i].task->LiveRows(); });
  };
  const auto take = [&](const Indexes& run, Indexes& from) {
    if (static_cast<double>(rows_of(run)) > reach * static_cast<double>(std::max<int64_t>(1, draft.rows))) return false;
    for (const size_t index : run) {
      draft.inputs.push_back(*members_[index].task);
      draft.box = Hull(draft.box, members_[index].box);
    }
    draft.rows += rows_of(run);
    std::erase_if(from, [&](size_t index) { return std::ranges::binary_search(run, index); });
    return true;
  };
  std::map<int64_t, Indexes> by_commit;
  for (const size_t index : Touched(draft.box, provisional))
    by_commit[members_[index].task->file->file_sequence_number].push_back(index);
  std::vector<Indexes> runs(std::from_range, by_commit | std::views::values);
  std::ranges::sort(runs, {}, rows_of);
  for (const Indexes& run : runs) take(run, provisional);
  // The output may also span the files between those that it overlaps.
  Box span = draft.box;
  for (const size_t index : Touched(draft.box, settled)) span = Hull(span, members_[index].box);
  Indexes spanned = Touched(span, settled);
  std::erase_if(spanned, [&](size_t index) {
    const Box& box = members_[index].box;
    return !Overlap(draft.box, box) && !(order_.is_z ? std::ranges::equal(span, box, Covers) : Covers(span[0], box[0]));
  });
  return take(spanned, settled) ? SortState::kSettled : SortState::kProvisional;
}

std::vector<Task> Clustering::Gather(const Files& chosen, const Limits& limits,
                                     const std::function<bool(const Files&)>& is_worth_it) const {
  Indexes seeds;
  for (const table::FileTask& task : chosen) seeds.push_back(index_.at(task.file.get()));
  std::ranges::sort(seeds);
  std::map<SortState, Indexes> others;
  for (size_t index = 0; index < members_.size(); ++index) {
    if (!std::ranges::binary_search(seeds, index)) others[members_[index].state].push_back(index);
  }
  Indexes& settled = others[SortState::kSettled];
  SortByLowerBound(seeds);
  std::vector<Draft> drafts;
  for (const size_t index : seeds) {
    const auto& [task, box, state] = members_[index];
    Draft own{{*task},
              box,
              task->LiveBytes(),
              task->LiveRows(),
              limits.all_are_new || state != SortState::kSettled,
              Touched(box, settled)};
    if (drafts.empty() || !Join(drafts.back(), own, settled, limits)) drafts.push_back(std::move(own));
  }
  // Those that would stay as they are may still be taken along.
  std::erase_if(drafts, [&](const Draft& draft) {
    if (is_worth_it(draft.inputs)) return false;
    for (const table::FileTask& task : draft.inputs) others[SortStateOf(task)].push_back(index_.at(task.file.get()));
    return true;
  });
  for (auto& [state, indexes] : others) std::ranges::sort(indexes);
  std::vector<Task> tasks;
  for (Draft& draft : drafts) {
    const SortState state = draft.has_newcomers ? Widen(draft, others[SortState::kProvisional], settled, limits.reach)
                                                : SortState::kSettled;
    // Equal rows keep the order in which they were written.
    std::ranges::sort(draft.inputs, {}, [&](const table::FileTask& task) { return index_.at(task.file.get()); });
    table::Sorting sorting{order_, state};
    // In a file with low values, nulls would make every newcomer that has any reach across the whole partition.
    const bool is_one_file = draft.inputs.size() == members_.size() && LiveBytesOf(draft.inputs) <= limits.file_bytes;
    if (!order_.is_z && draft.has_newcomers && state == SortState::kSettled && !is_one_file)
      sorting.null_split_field = leading_field_;
    tasks.push_back({Task::Kind::kRewrite, std::move(draft.inputs), sorting});
  }
  return tasks;
}

}  // namespace meltrun::optimize
