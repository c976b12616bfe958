#include "connectors/files/file_connector.h"

#include "base/text.h"
#include "connectors/records/record_connector.h"
#include "connectors/records/record_options.h"
#include "storage/stores.h"

namespace meltrun::ingest {
namespace {

bool ReadsColumn(const RecordRoute& route, std::string_view name) {
  // A key that only the table knows may be any column.
  const bool has_unknown_key =
      route.decode.key.empty() && !route.transforms.tiles && route.decode.write_mode != WriteMode::kAppend;
  return has_unknown_key || ColumnSelection(route.decode.transforms).Reads(name) ||
         FindNamed(route.decode.key, name) != route.decode.key.end();
}

FileSyntax FileSyntaxIn(const Arguments& arguments, std::vector<RecordRoute> routes) {
  using Kind = FileSyntax::Kind;
  const InputFormat format = FormatIn(arguments);
  arguments.Parsed("--encoding", [](const std::string& name) {
    RequireEncoding(name);
    return true;
  });
  // In meltrun.toml, one may well write true or false.
  const std::string header = arguments.Text("--header");
  CsvOptions csv{.delimiter = DelimiterIn(arguments), .has_decimal_commas = arguments.Flag("--decimal-comma")};
  if (header == "true" || header == "false") {
    csv.header = header == "true" ? HeaderRow::kYes : HeaderRow::kNo;
  } else {
    csv.header = arguments.Choice<HeaderRow>(
        "--header", {{"auto", HeaderRow::kAuto}, {"yes", HeaderRow::kYes}, {"no", HeaderRow::kNo}});
  }
  for (const RecordRoute& route : routes) {
    if (route.decode.declared.row.fields.size() > csv.declared_names.size())
      csv.declared_names = route.decode.declared.row.ChildNames();
  }
  if (csv.header == HeaderRow::kNo && csv.declared_names.empty()) {
    throw Error::Usage("without a header row, the columns have no names",
                       "Name them all in order, like --schema \"id long, name string\".");
  }
  return {.kind = format == InputFormat::kCsv       ? Kind::kCsv
                  : format == InputFormat::kParquet ? Kind::kParquet
                  : format == InputFormat::kRaw     ? Kind::kRaw
                  : format == InputFormat::kAuto    ? Kind::kByName
                                                    : Kind::kLines,
          .encoding = arguments.Text("--encoding"),
          .csv = std::move(csv),
          .wants_column = [routes = std::move(routes)](std::string_view name) {
            return std::ranges::any_of(routes, [&](const RecordRoute& route) { return ReadsColumn(route, name); });
          }};
}

class FileConnector final : public RecordConnector {
 public:
  FileConnector(std::vector<RecordRoute> routes, FileSource::Options options)
      : RecordConnector(std::move(routes)), options_(std::move(options)) {}

  bool can_restart() const override { return can_restart_; }
  std::string address() const override { return "files"; }
  bool CanReplay(const table::Table& table, const table::Advance& rewound) override {
    const std::string stream = StreamOfKey(rewound.source);
    return stream.starts_with("table:") || FileSource::CanReplay(table.environment().store, stream, rewound.from);
  }

  bool Reads(const StreamLabel& stream) const override { return !stream.is_topic(); }
  std::shared_ptr<Source> NewRereadingSource(const table::Environment& environment, const table::Positions& positions,
                                             int64_t /*from_ms*/) const override {
    FileSource::Options options{.notify = [](const std::string&) {}, .format = options_.format};
    const FileOpener opener(environment.store, options.format, {});
    for (const auto& [stream, position] : positions) {
      if (!stream.starts_with("file:") && !storage::IsRemote(stream)) continue;
      if (const auto file = opener.Find(KnownFiles::LocationOf(stream, position))) options.paths.push_back(file->path);
    }
    return std::make_shared<FileSource>(environment, std::move(options));
  }

 protected:
  std::shared_ptr<Source> NewSource(FeedContext& context) override {
    options_.follows = context.follows;
    return std::make_shared<FileSource>(context.environment, options_);
  }

 private:
  FileSource::Options options_;
  const bool can_restart_ = !options_.has_pipe();
};

std::shared_ptr<Connector> ConfigureFiles(const ConnectorSetup& setup, const PipelineArguments& given,
                                          PipelineDefinition& pipeline) {
  const std::vector<std::string>& paths = given.own.All("SOURCE");
  const auto normal = [](const std::string& path) { return std::filesystem::path(path).lexically_normal().native(); };
  const std::string name = fmt::to_string(fmt::join(paths | std::views::transform(normal), ","));
  const std::vector<RecordRoute> routes = RecordRoutesIn(given, pipeline, setup.clock, name);
  for (const RecordRoute& route : routes) {
    if (route.decode.format == InputFormat::kProtobuf)
      throw Error::Usage("Protobuf is read only from a kafka:// source");
    if ((!route.topics.empty() || !route.headers.empty()) && !route.decode.with_keys)
      throw Error::Usage("the records of files have no topic and no headers",
                         "For dumped Kafka records, add --with-keys. To choose rows by their values, use --where.");
  }
  FileSource::Options options = FileSourceOptionsIn(setup, given.own, paths, routes);
  // Listing costs money, so a short --live does not hasten it.
  const Millis for_readers =
      std::max<Millis>(pipeline.options.promises.live.value_or(Millis::max()) / 2, std::chrono::seconds(5));
  options.list_interval = std::clamp(pipeline.options.freshness / 2, Millis(100), for_readers);
  return std::make_shared<FileConnector>(routes, std::move(options));
}

}  // namespace

std::vector<Option> FileOptions() {
  return {
      Option{"--header", "CHOICE", "Whether CSV has a header row: auto, yes, or no to take the names of --schema"}
          .WithDefault("auto")
          .PipelineWide(),
      Option{"--encoding", "NAME", "Of text files, like windows-1252 (default: UTF-8, or what a byte-order mark says)"}
          .PipelineWide(),
      Option{"--on-replaced", "POLICY", "If a file was edited and the table has no key: stop or append"}
          .WithDefault("stop")
          .PipelineWide(),
  };
}

FileSource::Options FileSourceOptionsIn(const ConnectorSetup& setup, const Arguments& arguments,
                                        std::vector<std::string> paths, std::vector<RecordRoute> routes) {
  return {.paths = std::move(paths),
          .pipe_name = arguments.Text("--name"),
          .warehouse = storage::IsRemote(setup.warehouse) ? setup.warehouse : setup.local_warehouse.native(),
          .notify = routes.at(0).decode.notify,
          .format = FileSyntaxIn(arguments, std::move(routes)),
          .appends_replaced = arguments.Choice<bool>("--on-replaced", {{"stop", false}, {"append", true}})};
}

ConnectorKind FileConnectorKind() {
  std::vector<Option> options = RecordOptions();
  options.append_range(FileOptions());
  return {.label = "files",
          .recognizes = [](const std::string&) { return true; },
          .options = std::move(options),
          .configure = ConfigureFiles,
          .restore =
              [](const auto&...) {
                return std::make_shared<FileConnector>(std::vector<RecordRoute>(), FileSource::Options());
              }};
}

}  // namespace meltrun::ingest
