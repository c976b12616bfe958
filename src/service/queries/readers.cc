#include "service/queries/readers.h"

namespace meltrun::service {
namespace {

int64_t BytesKeptBy(const std::list<live::LiveReader>& readers) {
  return std::ranges::fold_left(readers | std::views::transform(&live::LiveReader::kept_bytes), int64_t{0},
                                std::plus());
}

}  // namespace

ReaderPool::Loan::Loan(ReaderPool& pool, bool is_transaction) : pool_(pool), is_transaction_(is_transaction) {
  const int64_t share = pool.environment_.memory_bytes / 3;
  while (pool.free_.size() > 1 && BytesKeptBy(pool.lent_) + BytesKeptBy(pool.free_) > share) pool.free_.pop_back();
  if (pool.free_.empty())
    pool.free_.emplace_front(pool.environment_, pool.writers_,
                             [&pool](const std::string& text) { pool.notices_.push_back(text); });
  reader_ = pool.free_.begin();
  reader_->LimitMemory(std::max(share - BytesKeptBy(pool.lent_), share / 16));
  pool.lent_.splice(pool.lent_.end(), pool.free_, reader_);
}

ReaderPool::Loan::~Loan() { pool_.free_.splice(pool_.free_.begin(), pool_.lent_, reader_); }

void ReaderPool::Loan::Pin(bool lasts) {
  if (is_pinned_) return;
  reader_->Pin(lasts || is_transaction_);
  is_pinned_ = is_transaction_;
}

void ReaderPool::Loan::NoteRead(const table::Table& table, const iceberg::Snapshot& snapshot) {
  const std::scoped_lock lock(mutex_);
  claims_.try_emplace({table.metadata().uuid, snapshot.id}, table, table::Claim::Kind::kSnapshot, snapshot.id);
}

}  // namespace meltrun::service
