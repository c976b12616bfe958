#pragma once

#include "pgwire/allowance.h"
#include "pgwire/backend.h"

namespace meltrun::pgwire {

// A query's result while a client reads it. It holds the rows that the backend has given and the client has not taken.
class Result {
 public:
  // `first` is the backend's reply to Open.
  Result(Backend& backend, Allowance& allowance, RowFormat format, Reply first);
  Result(const Result&) = delete;
  ~Result();

  const std::vector<Column>& columns() const { return columns_; }
  const RowFormat& format() const { return format_; }
  bool is_drained() const { return taken_ == rows_.size() && cursor_ == 0; }

  // Takes up to `count_max` rows, and returns how many. `consume` is given their messages, several at a time. Throws
  // if the query fails, or has failed before.
  int64_t Take(int64_t count_max, const Backend::Check& check, const std::function<void(std::string_view)>& consume);

 private:
  void Keep(Reply reply);

  Backend& backend_;
  Allowance& allowance_;
  const RowFormat format_;
  const std::vector<Column> columns_;
  int64_t cursor_ = 0;
  std::string rows_;
  size_t taken_ = 0;  // How many bytes of `rows_` have been taken.
  Allowance::Reservation reservation_;
  bool has_failed_ = false;
};

}  // namespace meltrun::pgwire
