#pragma once

#include <list>

#include "live/directory.h"
#include "live/live_reader.h"
#include "table/claims.h"

namespace meltrun::service {

// A worker's live readers. Each open transaction or result has one to itself. A reader that is given back keeps the
// metadata and the uncommitted rows that it has fetched, for the next statement.
class ReaderPool {
 public:
  // A reader that one statement, or the statements of one transaction, have borrowed. It holds a claim on each snapshot
  // that they read, so that cleaning leaves its files.
  class Loan final : public table::TableReader {
   public:
    Loan(ReaderPool& pool, bool is_transaction);
    Loan(const Loan&) = delete;
    ~Loan() override;

    void Bind(table::ReadMode mode, const std::function<void()>& bind) override { reader_->Bind(mode, bind); }
    void Pin(bool lasts) override;
    table::LiveTable Load(const catalog::TableName& name) override { return reader_->Load(name); }
    table::LiveTable LoadCommitted(const catalog::TableName& name) override { return reader_->LoadCommitted(name); }
    void NoteRead(const table::Table& table, const iceberg::Snapshot& snapshot) override;

    // Whether a transaction has chosen its moment.
    bool is_pinned() const { return is_pinned_; }

   private:
    ReaderPool& pool_;
    const bool is_transaction_;
    std::list<live::LiveReader>::iterator reader_;
    bool is_pinned_ = false;
    std::mutex mutex_;                                                // A query's threads look tables up too.
    std::map<std::pair<std::string, int64_t>, table::Claim> claims_;  // By the table's UUID and the snapshot's id.
  };

  // `token` is for pipelines on other machines.
  ReaderPool(const table::Environment& environment, const std::string& token)
      : environment_(environment), writers_(environment, token) {}

  // What the readers have had to tell the user since the last call.
  std::vector<std::string> TakeNotices() { return std::exchange(notices_, {}); }

 private:
  const table::Environment& environment_;
  live::Directory writers_;
  std::vector<std::string> notices_;
  std::list<live::LiveReader> lent_;
  std::list<live::LiveReader> free_;  // The one that was given back last comes first.
};

}  // namespace meltrun::service
