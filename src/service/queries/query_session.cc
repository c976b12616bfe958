#include "service/queries/query_session.h"

#include <absl/cleanup/cleanup.h>

#include "base/text.h"
#include "pgwire/settings.h"

namespace meltrun::service {
namespace {

using pgwire::SqlError;

// Each takes memory in its worker.
constexpr size_t kCursorsMax = 32;
// How long a session may fetch rows before it lets others have the worker.
constexpr Millis kTurn(250);

// Like "superset/ann".
std::string ClientOf(const pgwire::Query& query) {
  constexpr size_t kNameLengthMax = 63;
  const pgwire::Settings settings(query.settings);
  const std::string application = settings.Get(pgwire::kApplicationName);
  return fmt::format("{}/{}", FirstCodePoints(application.empty() ? "unnamed" : application, kNameLengthMax),
                     FirstCodePoints(settings.Get(pgwire::kUserName), kNameLengthMax));
}

}  // namespace

pgwire::Reply QuerySession::Describe(const pgwire::Query& query, const Check& check) {
  return Start(Job::Kind::kDescribe, query, check);
}

pgwire::Reply QuerySession::Open(const pgwire::Query& query, const Check& check) {
  if (cursors_.size() >= kCursorsMax)
    throw SqlError(pgwire::state::kProgramLimitExceeded,
                   fmt::format("a session may have {} unfinished results", kCursorsMax),
                   "Close the cursors that are no longer needed.");
  return Start(Job::Kind::kOpen, query, check);
}

pgwire::Reply QuerySession::Start(Job::Kind kind, const pgwire::Query& query, const Check& check) {
  Job job{.kind = kind, .query = query};
  if (query.transaction != 0 && transaction_id_ == 0) transaction_id_ = pool_.NewId();
  if (query.transaction != 0) job.query.transaction = transaction_id_;
  const Payer payer{Bookkeeper::AccountOf(query.text), ClientOf(query)};
  pgwire::Reply reply = Run(std::move(job), query.transaction != 0 ? transaction_worker_ : nullptr, payer, check).reply;
  if (reply.cursor != 0) cursors_[reply.cursor] = {lent_, payer};
  return reply;
}

pgwire::Reply QuerySession::Fetch(int64_t cursor, const Check& check) {
  const Cursor open = cursors_.at(cursor);
  pgwire::Reply reply = Run({.kind = Job::Kind::kFetch, .cursor = cursor}, open.worker, open.payer, check).reply;
  if (reply.cursor == 0) cursors_.erase(cursor);
  return reply;
}

QuerySession::Table QuerySession::Tabulate(const std::string& text, int64_t rows_max, const Check& check) {
  const JobResult result = Run({.kind = Job::Kind::kTabulate, .query = {text}, .rows_max = rows_max}, nullptr,
                               {Bookkeeper::AccountOf(text), "console"}, check);
  Table table{ParseJson(result.reply.rows), result.usage};
  table.result["notices"] = result.reply.notices;
  return table;
}

// Keeps the worker only if the job leaves rows to fetch.
JobResult QuerySession::Run(Job job, const WorkerPtr& wanted, const Payer& payer, const Check& check) {
  absl::Cleanup yield = [&] { Yield(); };
  check();
  if ((wanted && wanted != lent_) || std::chrono::steady_clock::now() > turn_end_) Yield();
  if (!lent_) {
    lent_ = pool_.Acquire(payer.client, wanted, check);
    turn_end_ = std::chrono::steady_clock::now() + kTurn;
  }
  if (!lent_)
    throw SqlError(pgwire::state::kSerializationFailure,
                   "the worker that had this transaction or result was ended for another query", "Run it again.");
  job.id = pool_.NewId();
  job.memory_bytes = memory_.bytes;
  std::exception_ptr objection;
  std::optional<JobResult> result = lent_->Ask(job, [&] {
    try {
      if (!objection) check();
    } catch (const std::exception&) {
      objection = std::current_exception();
    }
    return objection != nullptr;
  });
  const std::string limit = fmt::format("{} ({})", FormatBytes(memory_.bytes), memory_.option);
  if (!result) {
    result = {
        .error = SqlError(pgwire::state::kOutOfMemory, "the query was ended, perhaps as it needed more than " + limit)};
    result->usage[Counter::kCpuNs] = lent_->End();
  } else if (result->error && (result->error->code() == pgwire::state::kOutOfMemory ||
                               std::string_view(result->error->what()).starts_with("Out of Memory"))) {
    // DuckDB would advise settings that are refused here.
    result->error = SqlError(pgwire::state::kOutOfMemory, "the query needed more than " + limit);
  }
  bookkeeper_.Charge(payer.account, payer.client, result->usage);
  if (result->holds_transaction) transaction_worker_ = lent_;
  // A view that has been changed all the same must not be reported as unchanged.
  if (objection && (result->error || !job.query.may_change_views)) {
    lent_->Tell({.kind = Job::Kind::kRelease, .id = job.id});
    std::rethrow_exception(objection);
  }
  if (result->error) throw SqlError(*result->error);
  if (result->reply.cursor != 0) std::move(yield).Cancel();
  return *std::move(result);
}

void QuerySession::Yield() {
  if (lent_) pool_.Release(std::exchange(lent_, nullptr));
}

void QuerySession::Close(int64_t cursor) {
  if (const auto open = cursors_.extract(cursor))
    open.mapped().worker->Tell({.kind = Job::Kind::kRelease, .id = cursor});
}

void QuerySession::EndTransaction() {
  if (transaction_worker_) transaction_worker_->Tell({.kind = Job::Kind::kRelease, .id = transaction_id_});
  transaction_worker_ = nullptr;
  transaction_id_ = 0;
}

}  // namespace meltrun::service
