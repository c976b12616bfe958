#include "connectors/postgres/stream.h"

#include <absl/strings/str_replace.h>
#include <fmt/ranges.h>

#include "base/bytes.h"
#include "base/meter.h"

namespace meltrun::ingest::postgres {

ReplicationStream::ReplicationStream(Database& replication, const std::string& slot,
                                     const std::vector<std::string>& publications, Lsn from)
    : database_(replication) {
  const std::string names = fmt::to_string(fmt::join(publications | std::views::transform(QuotedName), ","));
  try {
    database_.Execute(fmt::format("START_REPLICATION SLOT {} LOGICAL {} (proto_version '1', publication_names '{}')",
                                  QuotedName(slot), FormatLsn(from), absl::StrReplaceAll(names, {{"'", "''"}})));
  } catch (const net::PostgresError& error) {
    throw error.As(error.state == "55006" ? ErrorKind::kOutage : error.kind());  // Another process has taken it.
  }
  heartbeat_ = std::jthread([this](const std::stop_token& stop) {
    try {
      while (SleepUnlessStopped(stop, Millis(500))) SendStatus();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): reading finds the same.
    }
  });
}

Message ReplicationStream::Next(Millis patience) try {
  net::PostgresConnection& connection = database_.connection();
  std::unique_lock lock(mutex_);
  if (const std::optional<std::string_view> bytes = connection.TakeCopied()) {
    Count(Counter::kDatabaseBytes, std::ssize(*bytes));
    return ParseMessage(*bytes);
  }
  if (!connection.is_copying()) throw Error("the source has ended the stream", "", ErrorKind::kOutage);
  lock.unlock();
  connection.AwaitInput(patience);
  return {};
} catch (const net::PostgresError& error) {
  if (error.kind() == ErrorKind::kOutage) throw;
  throw error.With(
      Remedy::Advice("If the server cannot send what its log has, meltrun pipeline resnapshot gets past that."));
}

void ReplicationStream::Acknowledge(Lsn lsn) {
  {
    const std::scoped_lock lock(mutex_);
    if (lsn <= acknowledged_) return;
    acknowledged_ = lsn;
  }
  SendStatus();
}

// The status asks for a reply, which says how far the server has come even if it has nothing to send.
void ReplicationStream::SendStatus() {
  const std::scoped_lock lock(mutex_);
  std::string status = "r";
  for (const int64_t value : {acknowledged_, acknowledged_, acknowledged_, int64_t{0}}) AppendBig(status, value);
  database_.connection().SendCopied(status + '\1');
}

void ReplicationStream::Close() try {
  heartbeat_ = {};
  net::PostgresConnection& connection = database_.connection();
  connection.while_waiting = [deadline = std::chrono::steady_clock::now() + std::chrono::seconds(2)] {
    if (std::chrono::steady_clock::now() > deadline) throw Error("the server is still sending");
  };
  connection.EndCopy();
  for (; connection.is_copying(); connection.while_waiting()) {
    if (!connection.TakeCopied() && connection.is_copying()) connection.AwaitInput(Millis(100));
  }
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next run acknowledges the same.
}

}  // namespace meltrun::ingest::postgres
