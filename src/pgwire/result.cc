#include "pgwire/result.h"

#include "base/bytes.h"

namespace meltrun::pgwire {

Result::Result(Backend& backend, Allowance& allowance, RowFormat format, Reply first)
    : backend_(backend), allowance_(allowance), format_(std::move(format)), columns_(std::move(first.columns)) {
  Keep(std::move(first));
}

Result::~Result() {
  if (cursor_ != 0) backend_.Close(cursor_);
}

void Result::Keep(Reply reply) {
  cursor_ = reply.cursor;
  rows_ = std::move(reply.rows);
  taken_ = 0;
  reservation_ = nullptr;
  try {
    reservation_ = allowance_.Reserve(rows_.size());
  } catch (const SqlError&) {
    if (cursor_ != 0) backend_.Close(std::exchange(cursor_, 0));
    throw;
  }
}

int64_t Result::Take(int64_t count_max, const Backend::Check& check,
                     const std::function<void(std::string_view)>& consume) {
  // Rows may be lost if this call throws, so the result must not go on as if it were whole.
  if (std::exchange(has_failed_, true))
    throw SqlError(state::kInvalidCursorName, "the cursor's query has failed", "Run the query again.");
  int64_t count = 0;
  while (count < count_max && !is_drained()) {
    if (taken_ == rows_.size()) Keep(backend_.Fetch(cursor_, check));
    const std::string_view rows = rows_;
    const size_t start = taken_;
    for (; count < count_max && taken_ < rows.size(); ++count) taken_ += 1 + LoadBig<uint32_t>(rows.substr(taken_ + 1));
    consume(rows.substr(start, taken_ - start));
  }
  has_failed_ = false;
  return count;
}

}  // namespace meltrun::pgwire
