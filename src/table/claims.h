#pragma once

#include <optional>
#include <vector>

#include "base/file.h"
#include "table/table.h"

namespace meltrun::table {

// Announces, to the threads and processes that share a cache folder, that this one is working on a table. A claim is a
// locked file, so it ends with its process. Claims only save work: no row depends on them, and they never throw.
class Claim {
 public:
  enum class Kind {
    kTurn,      // Waiting to commit, or committing. The value is the time at which it joined the queue, in ms.
    kSnapshot,  // Reading a snapshot's files, so the snapshot should not expire. The value is its id.
    kKeyIndex,  // Upserting through the key index.
  };

  Claim(const Table& table, Kind kind, int64_t value = 0);
  Claim(const Claim&) = delete;
  ~Claim();

  // Returns the values of the claims of this kind that anyone now holds on the table.
  static std::vector<int64_t> Held(const Table& table, Kind kind);

 private:
  std::filesystem::path path_;
  std::optional<File> file_;
};

}  // namespace meltrun::table
