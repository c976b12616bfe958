#pragma once

#include "table/live/tail.h"

// The form in which tails go from one process to another. It is never stored.
namespace meltrun::table {

// A tail with only some of its changes. A reader fetches a long tail in pages, and later only what has been added.
struct TailPage {
  Tail tail;
  int64_t first = 0;        // The number, in the whole tail, of the first of `tail.changes`.
  int64_t total_size = 0;   // The number of changes in the whole tail.
  int64_t total_bytes = 0;  // The memory that they take.

  // The changes of `whole` from number `first` on, until they take about `bytes_max`.
  static TailPage Of(const Tail& whole, int64_t first, int64_t bytes_max);
  int64_t end() const { return first + tail.changes.size(); }

  std::string Encode() const;
  // The page's rows point into `bytes`. Throws if they are not a valid page.
  static TailPage Decode(const BufferPtr& bytes);
};

}  // namespace meltrun::table
