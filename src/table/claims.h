#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "table/table.h"

namespace meltrun::table {

// Tells the threads and processes that share a cache folder of something that one of them is doing to a table. It is a
// locked file, so it ends with its process. Claims only save work: no row depends on them, and none ever throws.
class Claim {
 public:
  enum class Kind {
    kTurn,      // Waits to commit, or does. Its value is since when.
    kSnapshot,  // Rewrites files of the snapshot whose id is its value.
    kKeyIndex,  // Upserts through the key index.
  };

  Claim(const Table& table, Kind kind, int64_t value = 0);
  Claim(const Claim&) = delete;
  ~Claim();

  // The values of the claims that are held now.
  static std::vector<int64_t> Held(const Table& table, Kind kind);

 private:
  std::filesystem::path path_;
  std::optional<File> file_;
};

}  // namespace meltrun::table
