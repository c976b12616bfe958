#include "base/text.h"
#include "cli/live_options.h"
#include "cli/session.h"
#include "cli/terminal.h"
#include "connectors/registry.h"
#include "live/directory.h"
#include "table/write/table_writer.h"
#include "transform/stored_transforms.h"

namespace meltrun::cli {
namespace {

using table::Comparison;

struct FaultWords {
  const char* member;
  const char* noun;
  const char* rest;
};

// By Comparison::Kind.
constexpr std::array<FaultWords, 4> kFaultWords = {{{"duplicated_keys", "key", "with several rows"},
                                                    {"missing_rows", "row", "only in the source"},
                                                    {"extra_rows", "row", "only in the table"},
                                                    {"different_rows", "row", "with other values than in the source"}}};

class Verification {
 public:
  Verification(Session& session, const Arguments& arguments)
      : session_(session),
        arguments_(arguments),
        environment_(session.UncachedEnvironment()),
        table_(environment_, TableNameIn(arguments)) {
    for (const char* member : {"snapshot_id", "rows", "source_rows", "rows_in_flight"}) report_[member] = nullptr;
    for (const FaultWords& words : kFaultWords) report_[words.member] = nullptr;
  }

  void Run() {
    problems_ = FindAbsentFiles(table_);
    try {
      if (problems_.empty() && arguments_.Has("--against")) {
        // A running mirror gives a decimal another scale when a new value needs it.
        while (!CompareWithSource()) report_["rows_in_flight"] = nullptr;
      } else if (problems_.empty()) {
        CheckAlone();
      }
    } catch (const Error& error) {
      if (arguments_.Has("--against") || error.kind() == ErrorKind::kOutage) throw;
      problems_.emplace_back(error.what());
    }
    if (const iceberg::Snapshot* snapshot = table_.current_snapshot()) report_["snapshot_id"] = snapshot->id;
    report_.update({{"ok", problems_.empty()}, {"problems", problems_}});
    const std::string name = table_.name().ToString();
    if (session_.wants_json()) {
      PrintJson(report_);
    } else {
      for (const std::string& line : problems_.empty() ? std::vector{summary_} : problems_)
        Print(fmt::format("{}: {}\n", name, line));
    }
    if (!problems_.empty())
      throw Error(fmt::format("{} has {}", name, Counted(std::ssize(problems_), "problem")), hint_);
  }

 private:
  // It reads every column, and so finds a damaged page too.
  void CheckAlone() {
    iceberg::Type columns = table_.metadata().schema().row;
    std::erase_if(columns.fields,
                  [](const iceberg::Field& field) { return field.type.id == iceberg::TypeId::kOpaque; });
    const table::RowSupply rows = CurrentRows(table_, columns);
    Note(Comparison(table_, KeyAmong(columns), rows), rows, nullptr);
    hint_ = "To have the newest row of each key replace the others, ingest it again.";
    if (const auto wrong = FindWrongStatistics(table_); !wrong.empty()) {
      if (problems_.empty())
        hint_ = fmt::format("To give the files right statistics, rewrite them: meltrun optimize {} --mode full",
                            table_.name().ToString());
      problems_.append_range(wrong);
    }
  }

  std::unique_ptr<ingest::ReferenceTable> OpenSource() const {
    return ingest::OpenReferenceTable(arguments_.Text("--against"), table_, arguments_.Text("--source-table"));
  }

  // Returns false if the table's columns changed while it waited for the mirror.
  bool CompareWithSource() {
    const int schema_id = table_.metadata().current_schema_id;
    try {
      return Compare(*OpenSource());
    } catch (const ingest::ReferenceTable::ValueDoesNotFit& error) {
      const std::unique_ptr<ingest::ReferenceTable> source = OpenSource();
      const auto is_behind = source->Freeze();
      if (is_behind(table_) && source->IsFollowedBy(table_)) AwaitMirror(is_behind);
      problems_ = {error.what()};
      hint_ = "The table is behind its source. Let its pipeline catch up, or see why that has stopped.";
      return table_.metadata().current_schema_id == schema_id;
    }
  }

  bool Compare(ingest::ReferenceTable& source) {
    const auto is_behind = source.Freeze();
    const int schema_id = table_.metadata().current_schema_id;
    const table::RowSupply ours = CurrentRows(table_, source.columns(), CurrentRowsFilter());
    const table::ErasedRows erased(table_.environment(), table_.metadata());
    const table::RowSupply theirs = [&](const std::function<void(const BatchPtr&)>& consume) {
      source.rows()([&](const BatchPtr& rows) { consume(erased.Without(rows)); });
    };
    // Without the key, the erased rows cannot be told among the source's.
    const bool is_subset =
        source.is_filtered() || (!erased.empty() && KeyAmong(source.columns(), /*is_of_source=*/true).empty());
    const auto compare = [&] {
      return Comparison(table_, KeyAmong(source.columns(), /*is_of_source=*/true), ours, theirs, is_subset);
    };
    Comparison comparison = compare();
    // A row that was only on its way does not differ in the same way once the table has passed that moment.
    if (!comparison.counts().empty() && is_behind(table_) && source.IsFollowedBy(table_) && AwaitMirror(is_behind)) {
      if (table_.metadata().current_schema_id != schema_id) return false;
      source.Freeze();
      const Comparison earlier = std::exchange(comparison, compare());
      report_["rows_in_flight"] = comparison.KeepThoseOf(earlier);
    }
    problems_ = source.odd_columns();
    Note(comparison, ours, theirs);
    report_["source_rows"] = comparison.their_rows();
    summary_ += fmt::format(", and they {} {}", is_subset ? "are all in" : "equal", source.name());
    if (report_["rows_in_flight"] > 0)
      summary_ += fmt::format(" but for {} that are changing", FormatCount(report_["rows_in_flight"]));
    hint_ = is_behind(table_)
                ? "The table may be behind its source. Let its pipeline catch up; if that does not help, use meltrun "
                  "pipeline resnapshot."
                : "If a pipeline mirrors it, have it copied again with meltrun pipeline resnapshot.";
    return true;
  }

  // Waits until the table is no longer behind. Returns false if that takes longer than --wait.
  bool AwaitMirror(const ingest::ReferenceTable::IsBehind& is_behind) {
    Clock& clock = session_.environment().clock;
    const int64_t deadline_ms =
        clock.NowMs() + arguments_.Parsed("--wait", ParseDuration).value_or(std::chrono::minutes(2)).count();
    // A pipeline that is not asked may wait minutes for its next commit.
    live::Directory writers(session_.environment(), ReaderTokenIn(session_.settings()));
    DemandOfAll(writers, live::Request::Want::kSyncAndCommit, table_, Millis(deadline_ms - clock.NowMs()));
    for (table::Table later(session_.environment(), table_.name()); clock.NowMs() < deadline_ms; later.Refresh()) {
      if (!is_behind(later)) {
        table_.Refresh();
        return true;
      }
      clock.Sleep(Millis(200));
    }
    return false;
  }

  // Leaves out the rows that are deleted or replaced, in a table that keeps those.
  table::Filter CurrentRowsFilter() const {
    const table::MergeRule rule{ingest::StoredTransforms::In(table_.metadata().properties).mode};
    const iceberg::Type& row = table_.metadata().schema().row;
    return rule.keeps_old_rows() ? table::Filter::On(row, IsCurrentRow(rule, row)) : table::Filter();
  }

  std::vector<std::string> KeyAmong(const iceberg::Type& columns, bool is_of_source = false) const {
    std::vector<std::string> key = table::KeyColumns(table_.metadata());
    if (is_of_source && columns.Child(table::kValidToColumn) == nullptr) std::erase(key, table::kValidToColumn);
    const bool has_all =
        std::ranges::all_of(key, [&](const std::string& name) { return columns.Child(name) != nullptr; });
    return has_all ? key : std::vector<std::string>();
  }

  void Note(const Comparison& comparison, const table::RowSupply& ours, const table::RowSupply& theirs) {
    report_["rows"] = comparison.our_rows();
    for (const FaultWords& words : kFaultWords | std::views::take(theirs ? kFaultWords.size() : 1))
      report_[words.member] = 0;
    for (const auto& [kind, count] : comparison.counts()) {
      const FaultWords& words = kFaultWords.at(kind);
      report_[words.member] = count;
      const std::vector<std::string> examples = comparison.Examples(kind, kind == Comparison::kMissing ? theirs : ours);
      problems_.push_back(fmt::format("{} {}{}{}", Counted(count, words.noun), words.rest,
                                      examples.empty() ? "" : ", like ",
                                      fmt::join(examples | std::views::transform(Excerpt), " and ")));
    }
    const bool has_key = !KeyAmong(table_.metadata().schema().row).empty();
    summary_ = fmt::format("its files are whole, it has {}{}", Counted(comparison.our_rows(), "row"),
                           has_key ? " with unique keys" : "");
  }

  Session& session_;
  const Arguments& arguments_;
  const table::Environment environment_;
  table::Table table_;
  Json report_ = {{"table", table_.name().ToString()}};
  std::vector<std::string> problems_;
  std::string summary_;
  std::string hint_ = "Restore its files, or roll it back to a snapshot that is whole.";
};

void RunVerify(Session& session, const Arguments& arguments) {
  if (arguments.Has("--against")) ingest::RequireReferenceAddress(arguments.Text("--against"), "--against");
  for (const char* option : {"--source-table", "--wait"}) {
    if (arguments.Has(option) && !arguments.Has("--against"))
      throw Error::Usage(fmt::format("{} needs --against", option));
  }
  arguments.Parsed("--wait", ParseDuration);
  Verification(session, arguments).Run();
}

}  // namespace

Command VerifyCommand() {
  return {.name = "verify",
          .summary = "Check that a table's files are whole, its keys unique, and its rows those of its source.",
          .examples = "  meltrun verify shop.orders\n  meltrun verify shop.orders --against postgres://localhost/shop",
          .options = {TableArgument(),
                      {"--against", "URL", "A PostgreSQL database to compare its rows with"},
                      {"--source-table", "NAME", "The table there (default: the one it mirrors, or is named like)"},
                      {"--wait", "DURATION", "For a running pipeline to bring rows that differ (default: 2m)"}},
          .settings = ReaderTokenOptions(),
          .run = RunVerify};
}

}  // namespace meltrun::cli
