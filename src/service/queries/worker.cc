#include "service/queries/worker.h"

#include <absl/cleanup/cleanup.h>
#include <sys/resource.h>
#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <fstream>

#include "base/file.h"
#include "base/machine.h"
#include "service/queries/console_table.h"
#include "service/queries/protocol.h"
#include "service/queries/readers.h"
#include "sql/engine.h"
#include "sql/postgres/cursor.h"

namespace meltrun::service {
namespace {

// What the kernel counts against RLIMIT_DATA.
int64_t DataBytes() {
  std::array<int64_t, 6> pages{};
  std::ifstream statistics("/proc/self/statm");
  for (int64_t& count : pages) statistics >> count;
  return pages.back() * sysconf(_SC_PAGESIZE);
}

// Has the kernel bound the process's memory, and prefer every other process to it.
class KernelLimits {
 public:
  KernelLimits(int64_t memory_bytes, int threads)
      : memory_bytes_(memory_bytes), overhead_bytes_(kForStacksAndLibraries + threads * kForEachThread) {
    constexpr int kNiceness = 10;
    const rlimit none{0, 0};
    setrlimit(RLIMIT_CORE, &none);
    setpriority(PRIO_PROCESS, 0, kNiceness);
    std::ofstream("/proc/self/oom_score_adj") << 1000;
    Allow(memory_bytes);
  }

  // Lets the next job take this much more memory, within the bound of the whole process.
  void Allow(int64_t job_bytes) const {
    const int64_t whole = memory_bytes_ + overhead_bytes_;
    rlimit limit{};
    getrlimit(RLIMIT_DATA, &limit);
    const int64_t bytes =
        job_bytes >= memory_bytes_ ? whole : std::min(whole, DataBytes() + job_bytes + overhead_bytes_ / 2);
    limit.rlim_cur = std::min<rlim_t>(limit.rlim_max, bytes);
    if (setrlimit(RLIMIT_DATA, &limit) != 0) throw Error::System("limit", "the query's memory");
  }

 private:
  static constexpr int64_t kForStacksAndLibraries = 384 * kMiB;
  static constexpr int64_t kForEachThread = 32 * kMiB;

  const int64_t memory_bytes_;
  const int64_t overhead_bytes_;
};

// Reads the service's frames on a thread of its own, so that a job can be interrupted while it runs.
class Inbox {
 public:
  // Waits for the first frame, and starts on the others.
  Json Start() {
    Json settings = Read().header;
    std::thread([this] {
      for (;;) Receive(JobIn(Read()));
    }).detach();
    return settings;
  }

  // Returns nothing if no job comes within `timeout`.
  std::optional<Job> Next(Millis timeout) {
    std::unique_lock lock(mutex_);
    if (!has_job_.wait_for(lock, timeout, [&] { return !jobs_.empty(); })) return std::nullopt;
    Job job = std::move(jobs_.front());
    jobs_.pop_front();
    return job;
  }

  // Runs `work`, during which a request to cancel the job `id` calls `interrupt`.
  template <class Work>
  auto Interruptibly(int64_t id, std::function<void()> interrupt, Work work) {
    SetRunning(id, std::move(interrupt));
    const absl::Cleanup end = [&] { SetRunning(0, nullptr); };
    return work();
  }

 private:
  FrameReader::Frame Read() {
    for (;;) {
      if (std::optional<FrameReader::Frame> frame = frames_.Take()) return *std::move(frame);
      const size_t length = input_.ReadSome(buffer_);
      if (length == 0) std::quick_exit(0);  // The service has ended.
      frames_.Append({buffer_.data(), length});
    }
  }

  void Receive(Job job) {
    {
      const std::scoped_lock lock(mutex_);
      if (job.kind != Job::Kind::kCancel) {
        jobs_.push_back(std::move(job));
      } else if (job.id == running_id_) {
        interrupt_();
      }
    }
    has_job_.notify_one();
  }

  void SetRunning(int64_t id, std::function<void()> interrupt) {
    const std::scoped_lock lock(mutex_);
    running_id_ = id;
    interrupt_ = std::move(interrupt);
  }

  File input_ = File::StandardInput();
  std::vector<char> buffer_ = std::vector<char>(64 * kKiB);
  FrameReader frames_;
  std::mutex mutex_;
  std::condition_variable has_job_;
  std::deque<Job> jobs_;
  int64_t running_id_ = 0;
  std::function<void()> interrupt_;
};

// Does jobs, and keeps the transactions and cursors that they leave open.
class JobRunner {
 public:
  JobRunner(const table::Environment& environment, const std::string& token, Inbox& inbox)
      : inbox_(inbox), readers_(environment, token), database_(environment, {}, /*is_confined=*/true) {}

  JobResult Run(const Job& job) {
    JobResult result;
    try {
      database_.LimitMemory(job.memory_bytes);
      result.reply = job.kind == Job::Kind::kTabulate ? Tabulate(job) : RunStatement(job);
    } catch (const std::exception& exception) {
      result.error = pgwire::SqlError::From(exception);
    }
    result.reply.notices = readers_.TakeNotices();
    // A transaction that has read no table is free to go on in any worker.
    const auto transaction = transactions_.find(job.query.transaction);
    result.holds_transaction = transaction != transactions_.end() && transaction->second->is_pinned();
    if (!result.holds_transaction) transactions_.erase(job.query.transaction);
    return result;
  }

  void Release(int64_t id) {
    cursors_.erase(id);
    transactions_.erase(id);
  }

 private:
  using LoanPtr = std::shared_ptr<ReaderPool::Loan>;
  struct OpenCursor {
    LoanPtr reader;
    std::unique_ptr<sql::postgres::Cursor> cursor;
  };

  LoanPtr ReaderFor(int64_t transaction) {
    if (transactions_.contains(transaction)) return transactions_.at(transaction);
    const auto reader = std::make_shared<ReaderPool::Loan>(readers_, /*is_transaction=*/transaction != 0);
    if (transaction != 0) transactions_[transaction] = reader;
    return reader;
  }

  pgwire::Reply RunStatement(const Job& job) {
    const int64_t id = job.kind == Job::Kind::kFetch ? job.cursor : job.id;
    absl::Cleanup close = [&] { cursors_.erase(id); };
    OpenCursor& open = cursors_[id];
    if (job.kind != Job::Kind::kFetch) {
      open.reader = ReaderFor(job.query.transaction);
      open.cursor = std::make_unique<sql::postgres::Cursor>(database_, *open.reader, job.query);
    }
    Invariant(open.cursor != nullptr);
    sql::postgres::Cursor& cursor = *open.cursor;
    pgwire::Reply reply = inbox_.Interruptibly(
        job.id, [&] { cursor.Interrupt(); },
        [&] {
          return job.kind == Job::Kind::kDescribe ? cursor.Describe()
                 : job.kind == Job::Kind::kOpen   ? cursor.Open()
                                                  : cursor.Fetch();
        });
    if (cursor.has_more_rows()) {
      reply.cursor = id;
      std::move(close).Cancel();
    }
    return reply;
  }

  pgwire::Reply Tabulate(const Job& job) {
    const LoanPtr reader = ReaderFor(0);
    sql::Engine engine(database_, *reader);
    Json table;
    inbox_.Interruptibly(
        job.id, [&] { engine.Interrupt(); },
        [&] {
          engine.Run(job.query.text, [&](const sql::ResultSet& result) { table = ConsoleTable(result, job.rows_max); });
        });
    if (table.is_null()) throw Error("there is no query");
    return {.rows = JsonText(table)};
  }

  Inbox& inbox_;
  ReaderPool readers_;
  sql::Database database_;
  std::map<int64_t, LoanPtr> transactions_;
  std::map<int64_t, OpenCursor> cursors_;
};

void WriteToService(std::string_view bytes) {
  for (ssize_t written = 0; !bytes.empty(); bytes.remove_prefix(std::max<ssize_t>(written, 0))) {
    written = write(STDOUT_FILENO, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) std::quick_exit(0);
  }
}

}  // namespace

void RunQueryWorker(const std::function<const table::Environment&(const Json& settings)>& open) {
  static Inbox inbox;  // Its thread runs until the process ends.
  const Json settings = inbox.Start();
  const KernelLimits limits(settings.at("memory_bytes"), settings.at("threads"));
  // The service removes the folder when a worker has ended, but cannot if it is killed itself.
  static const std::filesystem::path kSpillFolder = settings.at("spill_folder").get<std::string>();
  std::at_quick_exit([] {
    std::error_code ignored;
    std::filesystem::remove_all(kSpillFolder, ignored);
  });
  JobRunner runner(open(settings), settings.at("token"), inbox);
  Usage reported;
  for (bool has_worked = false;;) {
    const std::optional<Job> job = inbox.Next(std::chrono::seconds(2));
    if (std::exchange(has_worked, job.has_value()) && !job) ReturnFreedMemory();
    if (!job) continue;
    if (job->kind == Job::Kind::kRelease) {
      runner.Release(job->id);
      continue;
    }
    const auto start = std::chrono::steady_clock::now();
    limits.Allow(job->memory_bytes);
    JobResult result = runner.Run(*job);
    const Usage used = ProcessUsage();
    result.usage = used - std::exchange(reported, used);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    result.usage[Counter::kMemoryKibSeconds] =
        std::llround(static_cast<double>(ResidentBytes()) / kKiB * elapsed.count());
    WriteToService(FrameOf(result));
  }
}

}  // namespace meltrun::service
