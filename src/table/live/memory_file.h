#pragma once

#include "table/read/stored_file.h"

namespace meltrun::table {

// Rows in memory that are read like a data file. They have no statistics, and count as one row group.
class MemoryFile final : public StoredFile {
 public:
  // There is at least one batch, and all have the same schema, with field ids. Positions start at `first_position`.
  MemoryFile(std::vector<BatchPtr> batches, int64_t first_position)
      : batches_(std::move(batches)), first_position_(first_position) {}

  SchemaPtr schema() const override { return batches_[0]->schema(); }
  std::optional<int> LeafAt(std::span<const int> /*path*/) const override { return std::nullopt; }
  std::unique_ptr<RowCursor> Read(Request request) const override {
    return std::make_unique<BatchCursor>(batches_, std::move(request.columns), first_position_);
  }

 private:
  class BatchCursor final : public RowCursor {
   public:
    BatchCursor(std::span<const BatchPtr> batches, std::vector<int> columns, int64_t first_position)
        : unread_(batches), columns_(std::move(columns)), rows_{first_position, first_position} {}

    std::optional<RowRange> Next() override {
      if (unread_.empty()) return std::nullopt;
      batch_ = unread_.front();
      unread_ = unread_.subspan(1);
      return rows_ = {rows_.end, rows_.end + batch_->num_rows()};
    }
    ArrayPtr Read(size_t column, RowRange rows, std::span<const uint8_t> /*needed*/) override {
      return batch_->column(columns_[column])->Slice(rows.begin - rows_.begin, rows.size());
    }

   private:
    std::span<const BatchPtr> unread_;
    std::vector<int> columns_;
    BatchPtr batch_;
    RowRange rows_;
  };

  std::vector<BatchPtr> batches_;
  int64_t first_position_;
};

}  // namespace meltrun::table
