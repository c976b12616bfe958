#include "base/spill.h"

#include "base/error.h"

namespace meltrun {

LazyBytes Spill::Keep(const BufferPtr& bytes) {
  if (const std::shared_ptr<MemoryShare> lease = memory_.TryTake(bytes->size())) return [lease, bytes] { return bytes; };

  const std::scoped_lock lock(mutex_);
  File& file = file_ ? *file_ : file_.emplace(File::Temporary(folder_));
  constexpr int64_t kBlockBytes = 4096;  // Only whole blocks can be freed.
  const Extent extent{end_, bytes->size()};
  end_ = (extent.end() + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
  file.Seek(extent.offset);
  file.Write(std::string_view(*bytes));
  const std::shared_ptr<File> held(&file, [offset = extent.offset, end = end_](const File* own) {
    fallocate(own->descriptor(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, end - offset);
  });
  return [held, extent] {
    BufferPtr read = Unwrap(arrow::AllocateBuffer(extent.length));
    Invariant(std::cmp_equal(held->ReadAt(extent.offset, read->mutable_span_as<char>()), extent.length));
    return read;
  };
}

}  // namespace meltrun
