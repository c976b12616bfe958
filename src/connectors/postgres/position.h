#pragma once

#include <fmt/format.h>

#include <string>

#include "base/json.h"

namespace meltrun::ingest::postgres {

// A log sequence number, which is an offset in the write-ahead log (WAL). A table at an LSN has all transactions whose
// commit records start before it.
using Lsn = int64_t;

// These convert to and from PostgreSQL's notation, like "16/B374D848".
inline std::string FormatLsn(Lsn lsn) { return fmt::format("{:X}/{:X}", lsn / (1L << 32U), lsn % (1L << 32U)); }
inline Lsn ParseLsn(const std::string& text) {
  return std::stol(text, nullptr, 16) * (1L << 32U) + std::stol(text.substr(text.find('/') + 1), nullptr, 16);
}

// How far the server has come: an LSN, and the next transaction id. The WAL grows a little even on an idle server, but
// the transaction id does not.
struct WalPosition {
  Lsn lsn = 0;
  int64_t next_xid = 0;

  static WalPosition At(const Json& position) { return {position.at("offset"), position.at("xid")}; }
  Json ToJson() const { return {{"offset", lsn}, {"lsn", FormatLsn(lsn)}, {"xid", next_xid}}; }

  // Whether this is past `other` by more than an idle server's drift: by a transaction, or by a whole WAL segment.
  bool IsWellPast(const WalPosition& other) const {
    constexpr Lsn kSegmentBytes = 16L << 20U;
    return lsn > other.lsn && (next_xid != other.next_xid || lsn - other.lsn >= kSegmentBytes);
  }
};

// Returns the stream name under which tables store their positions in a slot.
inline std::string StreamOf(const std::string& system_id, const std::string& slot) {
  return fmt::format("postgres:{}:{}", system_id, slot);
}
// Whether the key of a stored position was made by StreamOf.
inline bool IsStream(const std::string& key) { return key.starts_with("postgres:"); }

// The database, the replication slot and the publication that a pipeline reads.
struct Address {
  std::string url;
  std::string slot;
  std::string publication;
};

}  // namespace meltrun::ingest::postgres
