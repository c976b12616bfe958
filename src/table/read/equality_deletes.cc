#include "table/read/equality_deletes.h"

#include <algorithm>

#include "base/ahead.h"
#include "base/buckets.h"
#include "base/error.h"
#include "base/hash.h"
#include "iceberg/arrow_types.h"
#include "iceberg/pruning.h"
#include "table/read/position_deletes.h"

namespace meltrun::table {
namespace {

using namespace iceberg;

// The files' bounds only choose the layout: a key outside them is still found.
DeletedKeys::Sizing SizingFor(const std::vector<FilePtr>& files, const std::vector<FieldPath>& key, size_t ranks) {
  DeletedKeys::Sizing sizing;
  for (const FilePtr& file : files) sizing.keys += std::clamp<int64_t>(file->record_count, 0, INT32_MAX);
  if (ranks > UINT16_MAX) return sizing;
  std::vector<KeyGrid::Bounds> columns;
  for (const FieldPath& path : key) {
    if (path.field->type.id != TypeId::kInt && path.field->type.id != TypeId::kLong) return sizing;
    auto& [lowest, highest] = columns.emplace_back(INT64_MAX, INT64_MIN);
    for (const FilePtr& file : files) {
      const Range range = Range::Of(*path.field, *file);
      if (IsNull(range.lower) || IsNull(range.upper)) return sizing;
      lowest = std::min(lowest, std::get<int64_t>(range.lower));
      highest = std::max(highest, std::get<int64_t>(range.upper));
    }
  }
  return DeletedKeys::Sizing::Within(std::move(columns), sizing.keys);
}

}  // namespace

EqualitySet::EqualitySet(const Table& table, const std::vector<int64_t>& field_ids) : table_(table) {
  // Each field comes from the newest schema that has it, as it may have been dropped.
  for (const int64_t id : field_ids) {
    const Schema* schema = table.metadata().SchemaWithField(static_cast<int>(id));
    Invariant(schema != nullptr);
    key_.fields.push_back(Select(schema->row, {static_cast<int>(id)}).fields[0]);
  }
  for (const int64_t id : field_ids) key_paths_.push_back(PathOf(key_, static_cast<int>(id)));
}

void EqualitySet::AddTarget(const FilePtr& file) {
  targets_.push_back(file);
  ++targets_left_;
}

uint32_t EqualitySet::Plan::RankAt(int64_t sequence_number) const {
  return std::ranges::upper_bound(sequence_numbers, sequence_number) - sequence_numbers.begin();
}

EqualitySet::Plan EqualitySet::MakePlan() {
  const std::set numbers(std::from_range, DeleteFiles() | std::views::transform(&DataFile::sequence_number));
  Plan plan{{std::from_range, numbers}, SizingFor(DeleteFiles(), key_paths_, numbers.size())};
  plan.lease = table_.environment().delete_memory->TryTake(plan.sizing.bytes());
  has_spilled_ = !plan.lease;
  return plan;
}

DeleteFilter EqualitySet::FilterFor(const FilePtr& target) {
  const Plan& plan = plan_.Get([&] { return MakePlan(); });
  if (!plan.lease) {
    return PositionDeleteFilter([this, &plan, target]() -> const Bitmap& {
      return dead_.Get([&] { return JoinOnDisk(plan); }).at(target.get());
    });
  }
  return {key_, [this, &plan, rank = plan.RankAt(target->sequence_number)](const arrow::RecordBatch& batch, int64_t,
                                                                           std::span<uint8_t> live) {
            keys_.Get([&] { return Load(plan); }).ClearDeleted(KeysIn(batch), rank, live);
          }};
}

void EqualitySet::FinishTarget() {
  if (--targets_left_ > 0) return;
  keys_.Release();
  dead_.Release();
  plan_.Release();
}

std::vector<FilePtr> EqualitySet::DeleteFiles() const { return {std::from_range, deletes_ | std::views::values}; }

arrow::ArrayVector EqualitySet::KeysIn(const arrow::RecordBatch& batch) const {
  arrow::ArrayVector columns;
  for (const FieldPath& path : key_paths_) columns.push_back(ColumnAt(batch, path));
  return columns;
}

void EqualitySet::ReadKeys(const std::vector<FilePtr>& files, const KeyConsumer& consume) const {
  constexpr size_t kOpenedAhead = 16;
  std::deque<Ahead<FileReader>> readers;
  for (size_t i = 0; i < files.size(); ++i, readers.pop_front()) {
    while (readers.size() < std::min(kOpenedAhead, files.size() - i)) {
      const FilePtr& file = files[i + readers.size()];
      readers.emplace_back(table_.environment().store.RequestPool(file->path),
                           [this, file] { return FileReader(table_, file); });
    }
    FileStream stream = readers.front().Get().Read({key_});
    while (const auto rows = stream()) consume(i, rows->first_position, KeysIn(*rows->batch));
  }
}

DeletedKeys EqualitySet::Load(const Plan& plan) const {
  DeletedKeys deleted(plan.sizing);
  const std::vector<FilePtr> files = DeleteFiles();
  ReadKeys(files, [&](size_t file, int64_t, const arrow::ArrayVector& keys) {
    deleted.Add(keys, plan.RankAt(files[file]->sequence_number));
  });
  return deleted;
}

EqualitySet::DeadByTarget EqualitySet::JoinOnDisk(const Plan& plan) const {
  struct Entry {
    Key key;
    uint64_t file : 24;
    uint64_t position : 40;
  };
  const std::vector<FilePtr> files = DeleteFiles();
  Invariant(std::max(files.size(), targets_.size()) < 1U << 24U);
  const Environment& environment = table_.environment();
  const int64_t working_bytes = environment.memory_bytes / 8 / environment.pool.size();
  const int64_t count = 1 + DeletedKeys::Sizing{plan.sizing.keys}.bytes() / working_bytes;
  const auto distribute = [&](const std::vector<FilePtr>& own) {
    Buckets<Entry> buckets(count, working_bytes / 2, environment.spill_folder);
    ReadKeys(own, [&](size_t file, uint64_t position, const arrow::ArrayVector& keys) {
      for (const Key& key : KeysOf(keys)) buckets.Add(Hash64(BytesOf<Key>({&key, 1})) % count, {key, file, position++});
    });
    return buckets;
  };
  const auto ranks_of = [&](const std::vector<FilePtr>& own) {
    std::vector<uint32_t> ranks;
    for (const FilePtr& file : own) ranks.push_back(plan.RankAt(file->sequence_number));
    return ranks;
  };
  Buckets<Entry> deletes = distribute(files);
  Buckets<Entry> rows = distribute(targets_);
  const std::vector<uint32_t> delete_ranks = ranks_of(files);
  const std::vector<uint32_t> target_ranks = ranks_of(targets_);

  DeadByTarget dead;
  for (const FilePtr& target : targets_) dead[target.get()];
  for (int64_t bucket = 0; bucket < count; ++bucket) {
    DeletedKeys deleted({plan.sizing.keys / count});
    deletes.Drain(bucket, [&](const Entry& entry) { deleted.Add(entry.key, delete_ranks[entry.file]); });
    // Positions ascend within a bucket, and adding those is far cheaper than inserting among another bucket's.
    std::map<size_t, Bitmap> found;
    rows.Drain(bucket, [&](const Entry& row) {
      if (deleted.RankOf(row.key) > target_ranks[row.file]) found[row.file].add(uint64_t{row.position});
    });
    for (const auto& [file, positions] : found) dead[targets_[file].get()] |= positions;
  }
  return dead;
}

void EqualityDeletes::Register(const FileTask& task) {
  for (const FilePtr& file : task.equality_deletes) {
    EqualitySet*& set = set_of_file_[file.get()];
    if (set != nullptr) continue;
    set = &sets_.try_emplace({file->partition, file->equality_ids}, table_, file->equality_ids).first->second;
    set->AddDeletes(file);
  }
  for (EqualitySet* set : SetsFor(task)) set->AddTarget(task.file);
}

std::vector<EqualitySet*> EqualityDeletes::SetsFor(const FileTask& task) const {
  std::vector<EqualitySet*> sets;
  for (const FilePtr& file : task.equality_deletes) {
    if (EqualitySet* set = set_of_file_.at(file.get()); !std::ranges::contains(sets, set)) sets.push_back(set);
  }
  return sets;
}

int64_t EqualityDeletes::spilled_sets() const {
  return std::ranges::count_if(sets_ | std::views::values, &EqualitySet::has_spilled);
}

}  // namespace meltrun::table
