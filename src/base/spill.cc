#include "base/spill.h"

#include "base/error.h"

namespace meltrun {
namespace {

// Only whole blocks of a file can be freed.
int64_t InWholeBlocks(int64_t bytes) { return (bytes + 4095) / 4096 * 4096; }

}  // namespace

Spill::Piece Spill::Keep(const BufferPtr& bytes) {
  const std::scoped_lock lock(mutex_);
  if (bytes->size() <= free_bytes_) {
    free_bytes_ -= bytes->size();
    return {*this, {0, bytes->size()}, bytes};
  }
  if (!file_) file_ = std::make_unique<File>(File::Temporary(folder_));
  file_->Seek(end_);
  file_->Write(std::string_view(*bytes));
  ++pieces_in_file_;
  return {*this, {std::exchange(end_, end_ + InWholeBlocks(bytes->size())), bytes->size()}, nullptr};
}

Spill::Piece::~Piece() {
  if (spill_ == nullptr) return;
  const std::scoped_lock lock(spill_->mutex_);
  if (held_) {
    spill_->free_bytes_ += extent_.length;
  } else if (--spill_->pieces_in_file_ == 0) {
    spill_->file_.reset();
    spill_->end_ = 0;
  } else {
    fallocate(spill_->file_->descriptor(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, extent_.offset,
              InWholeBlocks(extent_.length));
  }
}

BufferPtr Spill::Piece::Read() const {
  if (held_) return held_;
  BufferPtr bytes = Unwrap(arrow::AllocateBuffer(extent_.length));
  Invariant(std::cmp_equal(spill_->file_->ReadAt(extent_.offset, bytes->mutable_span_as<char>()), extent_.length));
  return bytes;
}

}  // namespace meltrun
