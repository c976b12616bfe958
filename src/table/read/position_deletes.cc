#include "table/read/position_deletes.h"

#include <fmt/format.h>

#include "base/error.h"
#include "storage/ranges.h"
#include "table/cache_tags.h"

namespace meltrun::table {

using namespace iceberg;

void PositionDeletes::Register(const FileTask& task) {
  const std::string target = table_.environment().relocation(task.file->path);
  for (const FilePtr& deletes : task.position_deletes) {
    Source& source = sources_[deletes->path];
    const auto [known, is_new] = source.entry_by_target.emplace(target, deletes);
    if (!is_new) source.listed_twice.insert(target);
    if (!is_new && known->second->identity() != deletes->identity()) {
      throw Error(fmt::format("{} has two deletion vectors for {}", deletes->path, task.file->path));
    }
  }
}

Bitmap PositionDeletes::TakeDead(const FileTask& task) {
  const std::string target = table_.environment().relocation(task.file->path);
  Bitmap dead;
  for (const FilePtr& deletes : task.position_deletes) {
    Source& source = sources_.at(deletes->path);
    Bitmap& own = source.bitmaps.Get([&] { return deletes->is_vector() ? ReadVectors(source) : ReadPositions(source); })
                      .at(target);
    dead |= own;
    if (!source.listed_twice.contains(target)) own = {};
  }
  return dead;
}

PositionDeletes::ByTarget PositionDeletes::ReadVectors(const Source& source) const {
  const DataFile& file = *source.entry_by_target.begin()->second;
  const std::string& path = file.path;
  std::vector<Extent> extents;
  for (const auto& [target, vector] : source.entry_by_target) {
    if (!vector->content_offset || !vector->content_size) {
      throw Error(fmt::format("the manifest does not say where in {} a deletion vector lies", path));
    }
    extents.push_back({*vector->content_offset, *vector->content_size});
  }
  std::vector<LazyBytes> blobs =
      storage::FetchRanges(table_.environment().store, path, CacheTagOf(table_.metadata(), file), extents);
  ByTarget bitmaps;
  for (size_t i = 0; const auto& [target, vector] : source.entry_by_target) {
    const BufferPtr blob = std::exchange(blobs[i++], nullptr)();
    bitmaps[target] = At(path, [&] { return DecodeVector(std::string_view(*blob)); });
  }
  return bitmaps;
}

PositionDeletes::ByTarget PositionDeletes::ReadPositions(const Source& source) const {
  const FilePtr& file = source.entry_by_target.begin()->second;
  ByTarget bitmaps;
  for (const auto& [target, entry] : source.entry_by_target) bitmaps[target];
  const FileReader reader(table_, file);
  FileStream stream = reader.Read({.columns = PositionDeleteRow(), .compact = true});
  while (const auto rows = stream()) {
    const ArrayPtr paths = rows->batch->column(0);
    const auto& positions = As<arrow::Int64Array>(*rows->batch->column(1));
    if (paths->null_count() + positions.null_count() > 0)
      throw Error(file->path + " is not a file of position deletes");
    const auto* encoded = dynamic_cast<const arrow::DictionaryArray*>(paths.get());
    const auto& texts = As<arrow::BinaryArray>(encoded ? *encoded->dictionary() : *paths);
    const auto* indexes = encoded ? paths->data()->GetValues<int32_t>(1) : nullptr;
    const auto path_at = [&](int64_t row) { return texts.GetView(indexes ? indexes[row] : row); };
    // Rows are sorted by path, so they are added a run at a time.
    for (int64_t begin = 0, end = 0; begin < paths->length(); begin = end) {
      const std::string_view path = path_at(begin);
      while (end < paths->length() && (indexes ? indexes[end] == indexes[begin] : path_at(end) == path)) ++end;
      const auto own = bitmaps.find(table_.environment().relocation(path));
      if (own != bitmaps.end()) own->second.addMany(end - begin, positions.data()->GetValues<uint64_t>(1) + begin);
    }
  }
  return bitmaps;
}

DeleteFilter PositionDeleteFilter(std::function<const Bitmap&()> dead) {
  return {Type::Struct({}),
          [dead = std::move(dead)](const arrow::RecordBatch&, int64_t first, std::span<uint8_t> live) {
            const Bitmap& positions = dead();
            auto position = positions.begin();
            if (!position.move_equalorlarger(first)) return;
            for (const auto end = positions.end(); position != end && *position - first < live.size(); ++position) {
              live[*position - first] = 0;
            }
          }};
}

}  // namespace meltrun::table
