#include <absl/strings/escaping.h>
#include <simdjson.h>

#include "base/units.h"
#include "cli/pipeline_options.h"
#include "cli/row_output.h"
#include "cli/terminal.h"
#include "connectors/records/reject_replay.h"
#include "connectors/records/replay_mark.h"
#include "iceberg/arrow_types.h"
#include "pipeline/stored_route.h"

namespace meltrun::cli {
namespace {

using ingest::Reject;

// A table and its rejects. The table does not exist yet if all of its records were bad.
struct TableWithRejects {
  TableWithRejects(const table::Environment& environment, const catalog::TableName& name)
      : main(environment, name, environment.catalog.Load(name, std::nullopt)),
        rejects(environment, ingest::RejectsNameOf(name),
                environment.catalog.Load(ingest::RejectsNameOf(name), std::nullopt)) {
    if (!main.exists() && !ingest::IsRejectTable(rejects)) throw table::NoSuchTable(environment.catalog, name);
  }

  // Calls `visit` for each reject that no replay has applied.
  void ForEach(const std::function<void(const Reject&)>& visit) const {
    const auto mark = ingest::ReplayMark::In(main.exists() ? main.metadata().properties : Properties());
    ingest::ScanRejects(rejects, "", [&](const BatchPtr& rows) {
      for (int64_t row = 0; row < rows->num_rows(); ++row) {
        if (const Reject reject = Reject::At(*rows, row); !mark.Covers(reject.id)) visit(reject);
      }
    });
  }

  table::Table main;
  table::Table rejects;
};

iceberg::Literal ReadableBytes(std::string_view bytes) {
  if (ingest::IsAbsent(bytes)) return {};
  const bool is_text = simdjson::validate_utf8(bytes) && !bytes.contains('\0');
  return is_text ? std::string(bytes) : "base64:" + absl::Base64Escape(bytes);
}

void ListRejects(Session& session, const Arguments& arguments) {
  const RowFormat format = ChooseFormat(arguments, session.wants_json());
  const int64_t limit = arguments.Positive("--limit", 1000);
  const iceberg::Type row = iceberg::ParseType(
      "struct<rejected_at: timestamptz, position: string, reason: string, key: string, value: string>");
  const std::unique_ptr<arrow::ArrayBuilder> builder = MakeBatchBuilder(ToArrow(row));
  int64_t count = 0;
  TableWithRejects(session.environment(), TableNameIn(arguments)).ForEach([&](const Reject& reject) {
    if (++count > limit) return;
    Check(As<arrow::StructBuilder>(*builder).Append());
    for (int i = 0; const iceberg::Literal& value :
                    {iceberg::Literal(reject.id.rejected_us), ReadableBytes(reject.place), ReadableBytes(reject.reason),
                     ReadableBytes(reject.key), ReadableBytes(reject.value)}) {
      AppendLiteral(row.fields[i].type, value, *builder->child(i));
      ++i;
    }
  });
  BatchPtr rows = FinishBatch(ToArrow(row), *builder);
  PrintRows(format, row, session.environment().pool, [&] { return std::exchange(rows, nullptr); });
  if (count > limit)
    PrintNotice(
        fmt::format("these are the first {} of {}; --limit shows more", FormatCount(limit), FormatCount(count)));
}

// The options of `ingest` that say how records are read and decoded.
std::vector<Option> ReplayOptions() {
  static constexpr std::array kOthers = {
      "SOURCE",           "--table",        "--name",        "--follow",     "--owner",       "--freshness",
      "--live",           "--budget",       "--commit-rows", "--on-error",   "--backfill",    "--freshness-max",
      "--property",       "--on-gap",       "--max-rejects", "--start-from", "--on-replaced", "--format-version",
      "--commit-on-read", "--partition-by", "--write-mode"};
  std::vector<Option> options = PipelineOptionList();
  std::erase_if(options, [](const Option& one) { return std::ranges::contains(kOthers, one.name); });
  return options;
}

// The values of `base`, with the command's own on top.
Arguments WithFlags(const std::function<std::vector<std::string>(const Option&)>& base, const Arguments& flags) {
  const std::vector<Option> taken = ReplayOptions();
  Arguments merged;
  for (const Option& option : PipelineOptionList()) {
    const bool is_taken = std::ranges::contains(taken, option.name, &Option::name);
    merged.AddWeaker(option.name, is_taken ? flags.All(option.name) : std::vector<std::string>());
    if (merged.Has(option.name) && option.count != Option::kRepeated) continue;
    std::vector<std::string> values = base(option);
    std::erase_if(values,
                  [&](const std::string& value) { return std::ranges::contains(merged.All(option.name), value); });
    merged.AddWeaker(option.name, values);
  }
  return merged;
}

// The pipeline's arguments as meltrun.toml has them, or else as the table does.
PipelineArguments ArgumentsFor(const ingest::StoredRoute& route, const Session& session, const Arguments& flags) {
  const std::vector<PipelineArguments> configured = session.config().Pipelines();
  if (const auto found = std::ranges::find(configured, route.pipeline, PipelineNameIn); found != configured.end()) {
    const auto overlaid = [&](const Arguments& base) {
      return WithFlags([&](const Option& option) { return base.All(option.name); }, flags);
    };
    return {overlaid(found->own), {std::from_range, found->routes | std::views::transform(overlaid)}};
  }
  const auto stored = [&](const Option& option) -> std::vector<std::string> {
    if (option.name == "--name") return {route.pipeline};
    const Json values = route.options.value(option.name, Json::array());
    if (!values.is_null()) return values;
    // The key of masks may be in the environment.
    if (option.name == "--mask-key" || (option.name != "SOURCE" && flags.Has(option.name))) return {};
    throw Error::Usage(fmt::format("pipeline {} runs with {}, which is not stored", route.pipeline, option.name),
                       "Give it again, or name the pipeline's meltrun.toml with --config.");
  };
  const Arguments arguments = WithFlags(stored, flags);
  return {arguments, {arguments}};
}

void ReplayRejects(Session& session, const Arguments& arguments) {
  constexpr size_t kShownMax = 10;
  const table::Environment& environment = session.environment();
  const catalog::TableName name = TableNameIn(arguments);
  const TableWithRejects before(environment, name);
  ingest::ReplayReport report;
  if (ingest::IsRejectTable(before.rejects)) {
    const auto routes =
        ingest::StoredRoute::AllIn(before.main.exists() ? before.main.metadata().properties : Properties());
    if (routes.empty()) {
      throw Error(fmt::format("{} {}", name.ToString(),
                              before.main.exists() ? "does not say how its pipeline reads records" : "has no rows yet"),
                  before.main.exists() ? "Run the pipeline with --on-error reject until it has committed."
                                       : "Run the pipeline again, with options that suit the records.");
    }
    const service::Bookkeeper bookkeeper = session.KeepBooks({Account::kPipeline, routes[0].pipeline});
    for (const ingest::StoredRoute& route : routes) {
      const auto pipeline = DefinePipeline(session, ArgumentsFor(route, session, arguments), /*follows=*/false);
      ingest::ReplayRejects(environment, pipeline, route.owner, name, report);
    }
  }
  int64_t kept = 0;
  Json reasons = Json::array();
  TableWithRejects(environment, name).ForEach([&](const Reject& reject) {
    ++kept;
    const auto why = report.kept.find(reject.id);
    if (reasons.size() < kShownMax)
      reasons.push_back(
          {{"position", reject.place},
           {"reason",
            why == report.kept.end() ? "it is new, or of a source that the pipeline does not read now" : why->second}});
  });
  if (session.wants_json()) {
    return PrintJson({{"table", name.ToString()},
                      {"applied", report.applied},
                      {"superseded", report.superseded},
                      {"kept", kept},
                      {"reasons", reasons}});
  }
  Print(fmt::format("{}: applied {}, removed {} whose rows have newer changes, kept {}\n", name.ToString(),
                    Counted(report.applied, "reject"), FormatCount(report.superseded), FormatCount(kept)));
  for (const Json& one : reasons)
    PrintNotice(fmt::format("{}: {}", one["position"].get<std::string>(), one["reason"].get<std::string>()));
}

void ClearRejects(Session& session, const Arguments& arguments) {
  TableWithRejects table(session.environment(), TableNameIn(arguments));
  const int64_t count = ingest::RemoveRejects(table.rejects, nullptr);
  if (session.wants_json()) return PrintJson({{"table", table.main.name().ToString()}, {"removed", count}});
  Print(fmt::format("{}: removed {}\n", table.main.name().ToString(), Counted(count, "reject")));
}

}  // namespace

Command RejectsCommand() {
  std::vector<Option> replay = {TableArgument(),
                                {"--config", "PATH", "Where pipelines' settings are (default: meltrun.toml)"}};
  replay.append_range(ReplayOptions());
  return {.name = "rejects",
          .summary = "List, replay or remove the bad records that a pipeline has kept aside.",
          .subcommands = {
              {.name = "list",
               .summary = "Show a table's rejected records, with where and why.",
               .examples = "  meltrun rejects list shop.orders",
               .options = {TableArgument(), Option{"--limit", "N", "Show at most this many"}.WithDefault("1000"),
                           FormatOption()},
               .run = ListRejects},
              {.name = "replay",
               .summary = "Apply those that decode now, exactly once, with the pipeline's options and any given here.",
               .examples = "  meltrun rejects replay shop.orders --schema \"quantity string\"",
               .options = std::move(replay),
               .run = ReplayRejects},
              {.name = "clear",
               .summary = "Remove a table's rejected records for good.",
               .examples = "  meltrun rejects clear shop.orders",
               .options = {TableArgument()},
               .run = ClearRejects},
          }};
}

}  // namespace meltrun::cli
