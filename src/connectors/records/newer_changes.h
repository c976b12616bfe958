#pragma once

#include <absl/container/flat_hash_map.h>

#include "connectors/records/rereader.h"

namespace meltrun::ingest {

// Finds out whether a table has had changes of the same keys after some rejected records. The table cannot tell, since
// a deleted row leaves nothing behind, so this reads the source again.
class NewerChanges {
 public:
  // In the order of precedence.
  enum class Verdict {
    kNone,
    kSourceIsGone,  // The source lacks some of what the table has had since.
    kUndecodable,   // A later record that the table has had does not decode now.
    kUnordered,     // The key has a change that may be older or newer.
    kPartial,       // A newer change replaces only a part of what the reject changes.
    kSuperseded,    // A newer change replaces all that the reject changes.
  };
  // Says whether a record is still among the rejects, so that the table has not had its change.
  using IsRejected = std::function<bool(const Block&, const Record&)>;

  // `key` has the names of the key's columns.
  NewerChanges(std::vector<std::string> key, IsRejected is_rejected)
      : key_(std::move(key)), is_rejected_(std::move(is_rejected)) {}

  // Adds the one record of `block`, which must outlive this, and the changes that it would make.
  void Watch(const Block& block, const std::vector<table::ChangeBatch>& changes);
  // Looks at what the table of `rereader` has had, and earlier calls have not seen.
  void Search(Rereader& rereader);
  Verdict VerdictOn(const Block& block) const { return watched_.at(&block).verdict; }

 private:
  struct Watched {
    const Block* block;
    size_t key_count;
    Verdict verdict = Verdict::kNone;
  };
  enum class Order { kOlder, kNewer, kUnknown };

  std::vector<table::Key> KeysIn(const std::vector<table::ChangeBatch>& changes) const;
  Order OrderOf(const Block& block, const Record& record, const Watched& reject) const;
  void Examine(Rereader& rereader, const Block& block, std::span<const uint32_t> records);
  void NoteMissingStreams();

  const std::vector<std::string> key_;
  const IsRejected is_rejected_;
  std::map<const Block*, Watched> watched_;
  absl::flat_hash_map<table::Key, std::vector<Watched*>> by_key_;
  table::Positions positions_;  // The table's, by stream.
  table::Positions searched_;   // How far each stream has been looked at.
};

}  // namespace meltrun::ingest
