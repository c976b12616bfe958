#pragma once

#include "live/held_tables.h"
#include "live/syncer.h"
#include "live/tail_cache.h"

namespace meltrun::live {

// Loads tables with the tails that their pipelines' writers offer.
//
// A tail applies to a snapshot that stores the positions where the tail starts. If it does not, a commit has come
// between, and the statement's tables are all loaded again. If that does not help, or a writer does not answer, the
// table is read as of its last commit, and the user is told. The tables of a mirror get their tails from one cut, or
// none. If one of them is held, all are read as they were when its hold began.
class LiveReader final : public table::TableReader {
 public:
  LiveReader(const table::Environment& environment, WriterDirectory& directory,
             std::function<void(const std::string&)> notify)
      : environment_(environment), directory_(directory), notify_(std::move(notify)) {}

  void Bind(table::ReadMode mode, const std::function<void()>& bind) override;
  void Pin(bool lasts) override;
  table::LiveTable Load(const catalog::TableName& name) override;
  table::LiveTable LoadCommitted(const catalog::TableName& name) override;

  // Binds a statement that reads only this table, and returns it.
  table::LiveTable LoadAlone(const catalog::TableName& name, table::ReadMode mode);

  // About how much memory it keeps from one statement to the next, in metadata and tails.
  int64_t kept_bytes() const;
  // Bounds that memory. It is a third of the environment's at first.
  void LimitMemory(int64_t bytes) { bytes_max_ = bytes; }

 private:
  using TablePtr = std::shared_ptr<const table::Table>;
  using Pipelines = std::map<std::string, ingest::PipelineState>;

  // A table with its tails, and what the user should know about it.
  struct Loaded {
    table::LiveTable table;
    std::map<std::string, std::string> excuses;  // For each pipeline whose latest rows it lacks, why.
    std::vector<std::string> notices;
  };
  // All that belongs to one Pin.
  struct Moment {
    catalog::Catalog::Loader load;
    table::ReadMode mode;
    bool is_final = false;  // Whether earlier statements have used it, so that it cannot be chosen anew.
    std::map<catalog::TableName, TablePtr> committed;
    std::map<catalog::TableName, Loaded> live;
    std::map<std::string, int64_t> cut_ids;  // By the writer's id.
    // For each mirror, the id of the writer whose tails its tables get, or "" if they get none.
    std::map<std::string, std::string> mirror_writers;
    int64_t tail_bytes = 0;
    std::map<std::string, HeldTable> holds;  // For each mirror, the earliest hold among the tables that are read.
    std::set<std::string> read_mirrors;      // The mirrors that some table has been returned of.
  };
  // What the attempts to bind one statement have learnt.
  struct Statement {
    table::ReadMode mode;
    std::unique_ptr<Syncer> syncer;  // Null unless the mode syncs.
    int races = 0;
    bool must_repeat = false;
    Millis lost_time{};                             // Spent on writers that gave nothing.
    std::map<std::string, Answer::Status> shunned;  // The writers not to ask again, by id.
    std::map<std::string, int64_t> misfit_cut_ids;  // For a writer's id, a cut that it must replace.
    std::map<std::string, int> misfits;             // By the writer's id and the table's metadata location.
    std::map<std::string, int> commits_asked;       // By the writer's id.
    Pipelines mirrors;                              // The mirrors that the loaded tables have named.
    // The held tables that earlier attempts have found. They are looked at before any other table of their mirrors.
    std::set<catalog::TableName> held_names;
    int64_t start_ms = 0;
    std::set<std::string> notices;
  };
  // What is kept of a table from one statement to the next.
  struct Kept {
    std::optional<catalog::TableVersion> version;
    TailCache tails;
    int64_t used = 0;  // A later use has a higher number.
  };
  using Replies = std::vector<std::pair<Writer, Answer>>;

  void Repeat(const std::function<void()>& attempt);
  bool AwaitNewTables();
  void LoadAllNow();
  TablePtr Committed(const catalog::TableName& name);
  TablePtr AtMomentOfHold(const catalog::TableName& name);
  void NoteHold(const catalog::TableName& name);
  Pipelines PipelinesFor(const table::Table& table);
  const Loaded& Live(const catalog::TableName& name);
  Loaded WithTails(const TablePtr& table, const Pipelines& pipelines);
  Replies AskPipeline(const table::Table& table, const std::string& pipeline);
  void AskWriters(const table::Table& table, const std::string& pipeline, std::vector<Writer> writers,
                  Replies& replies);
  void TakeOffers(const table::Table& table, const std::string& pipeline, const ingest::PipelineState& state,
                  std::vector<Offer>& offers, Loaded& loaded);
  void RequireRoom(const table::Table& table, const Writer& writer, int64_t bytes);
  [[noreturn]] void NoteMisfit(const table::Table& table, const Writer& writer, int64_t cut_id);
  [[noreturn]] void Shun(const std::string& writer_id);
  [[noreturn]] void StartOver();
  Kept& Keep(const catalog::TableName& name);

  const table::Environment& environment_;
  WriterDirectory& directory_;
  const std::function<void(const std::string&)> notify_;

  std::mutex mutex_;  // A query's threads look tables up too.
  Moment moment_;
  Statement statement_;
  std::map<catalog::TableName, Kept> kept_;
  int64_t uses_ = 0;
  int64_t bytes_max_ = environment_.memory_bytes / 3;
};

}  // namespace meltrun::live
