#include "table/read/position_deletes.h"

#include <fmt/format.h>

#include "base/error.h"
#include "table/read/file_reader.h"

namespace meltrun::table {

using namespace iceberg;

Bitmap PositionDeletes::DeadPositions(const FileTask& task) {
  Bitmap dead;
  const auto add_own = [&](const ByTarget& bitmaps) {
    if (const auto own = bitmaps.find(table_.environment().relocation(task.file->path)); own != bitmaps.end())
      dead |= own->second;
  };
  for (const FilePtr& deletes : task.position_deletes) {
    if (deletes->is_vector()) {
      dead |= ReadVector(*deletes);
    } else if (deletes->only_target() != nullptr) {
      add_own(ReadFile(deletes));
    } else {
      add_own(Shared(deletes));
    }
  }
  return dead;
}

Bitmap PositionDeletes::ReadVector(const DataFile& vector) const {
  if (!vector.content_offset || !vector.content_size) {
    throw Error(fmt::format("the manifest does not say where in {} a deletion vector lies", vector.path));
  }
  const BufferPtr blob =
      table_.environment().store.ReadRange(vector.path, *vector.content_offset, *vector.content_size);
  return At(vector.path, [&] { return DecodeVector(std::string_view(*blob)); });
}

PositionDeletes::ByTarget PositionDeletes::ReadFile(const FilePtr& file) const {
  ByTarget bitmaps;
  const FileReader reader(table_, file);
  FileStream stream = reader.Read({.columns = PositionDeleteRow(), .dictionary_ids = {kDeletedPathFieldId}});
  while (const auto rows = stream()) {
    const ArrayPtr paths = rows->batch->column(0);
    const auto& positions = As<arrow::Int64Array>(*rows->batch->column(1));
    if (paths->null_count() + positions.null_count() > 0)
      throw Error(file->path + " is not a file of position deletes");
    const auto* encoded = dynamic_cast<const arrow::DictionaryArray*>(paths.get());
    const auto path_at = [&](int64_t row) {
      return encoded ? BytesAt(*encoded->dictionary(), encoded->GetValueIndex(row)) : BytesAt(*paths, row);
    };
    // Rows are sorted by path, so they are added a run at a time.
    for (int64_t begin = 0, end = 0; begin < paths->length(); begin = end) {
      const std::string_view path = path_at(begin);
      while (end < paths->length() && (path_at(end).begin() == path.begin() || path_at(end) == path)) ++end;
      bitmaps[table_.environment().relocation(path)].addMany(end - begin,
                                                             positions.data()->GetValues<uint64_t>(1) + begin);
    }
  }
  return bitmaps;
}

const PositionDeletes::ByTarget& PositionDeletes::Shared(const FilePtr& file) {
  std::unique_lock lock(mutex_);
  Once<ByTarget>& bitmaps = shared_[file->path];
  lock.unlock();
  return bitmaps.Get([&] { return ReadFile(file); });
}

}  // namespace meltrun::table
