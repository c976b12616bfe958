#include "connectors/files/file_opener.h"

#include "connectors/files/batch_reader.h"
#include "connectors/files/file_names.h"
#include "storage/stores.h"

namespace meltrun::ingest {
namespace {

// Returns "PARQUET", "AVRO", or "" for text. A remote file is judged by its name, which saves a request.
std::string RowFormatOf(const SourceFile& file) {
  if (file.is_pipe) return "";
  if (!file.handle) return file.path.ends_with(".parquet") ? "PARQUET" : file.path.ends_with(".avro") ? "AVRO" : "";
  std::array<char, 4> bytes{};
  const std::string_view start(bytes.data(), file.handle->ReadAt(0, bytes));
  return start == "PAR1" ? "PARQUET" : start == "Obj\x01" ? "AVRO" : "";
}

}  // namespace

SourceFile SourceFile::Of(const FoundFile& found, size_t root) {
  return {.path = found.path, .location = storage::CanonicalLocation(found.path), .stamp = found.stamp, .root = root};
}

void FileOpener::OpenHandle(SourceFile& file) {
  if (storage::IsRemote(file.path)) return;
  if (!file.handle)
    file.handle = std::make_shared<File>(file.path == "-" ? File::StandardInput() : File(file.path, O_RDONLY));
  file.is_pipe |= !file.handle->IsRegular();
  if (!file.is_pipe) file.stamp = FileStamp::Of(*file.handle);
}

std::unique_ptr<BlockReader> FileOpener::Open(SourceFile& file, FileLabel label, bool may_grow) const {
  return OpenWith(file, {.label = std::move(label), .may_grow = may_grow, .spill_folder = spill_folder_},
                  syntax_.encoding);
}

std::unique_ptr<BlockReader> FileOpener::OpenWith(SourceFile& file, LineReader::Options options,
                                                  const std::string& encoding) const {
  using Kind = FileSyntax::Kind;
  if (!file.handle) OpenHandle(file);
  const std::string name = options.label.name = file.path == "-" ? "standard input" : file.path;
  options.label.location = file.location;
  if (const std::string format = syntax_.kind == Kind::kParquet && !file.is_pipe ? "PARQUET" : RowFormatOf(file);
      !format.empty()) {
    file.is_sealed = true;
    BatchReader::Options rows = BatchReader::OfFile(store_, file.location, format, syntax_.wants_column);
    rows.label = std::move(options.label);
    return std::make_unique<BatchReader>(std::move(rows));
  }
  auto input = file.handle ? ByteStream::Of(file.handle, name, encoding)
                           : ByteStream::Of(store_, file.location, file.stamp.size, encoding);
  file.is_sealed = !file.is_pipe && !input->may_grow();
  if (!file.is_sealed) options.label.stamp.clear();
  options.may_grow &= input->may_grow();
  options.is_pipe = file.is_pipe;
  // The stream's name is the path that the file had before it was moved.
  const bool is_named_as_csv = IsNamedAsCsv(file.path) || IsNamedAsCsv(options.label.stream);
  options.is_csv = syntax_.kind == Kind::kCsv || (syntax_.kind == Kind::kByName && is_named_as_csv);
  options.is_raw = syntax_.kind == Kind::kRaw;
  options.may_be_json = syntax_.kind == Kind::kByName;
  options.csv = syntax_.csv;
  return std::make_unique<LineReader>(std::move(input), std::move(options));
}

bool FileOpener::MatchesPosition(SourceFile file, const Json& position) const try {
  return OpenWith(file, {}, syntax_.encoding)->Resume({std::vector(1, position)}) == PositionMatch::kAll;
} catch (const Error& error) {
  if (error.kind() == ErrorKind::kOutage || error.kind() == ErrorKind::kInternal) throw;
  return false;
}

std::optional<SourceFile> FileOpener::Find(const std::string& location) const try {
  if (storage::IsRemote(location))
    return SourceFile{.path = location, .location = location, .stamp = {store_.ReadTail(location, 1).file_size}};
  const std::filesystem::path path = storage::LocalPath(location);
  const auto handle = std::make_shared<File>(path, O_RDONLY | O_NONBLOCK);
  if (!handle->IsRegular()) return std::nullopt;
  return SourceFile{.path = path, .location = location, .stamp = FileStamp::Of(*handle), .handle = handle};
} catch (const Error& error) {
  if (error.kind() == ErrorKind::kOutage || error.kind() == ErrorKind::kInternal) throw;
  return std::nullopt;
}

RecordSamples::Overlap FileOpener::OverlapWith(SourceFile file, const BlockReader* reader, const Json& position,
                                               bool may_grow) const {
  const auto* lines = dynamic_cast<const LineReader*>(reader);
  const bool is_spilled = file.is_pipe && lines != nullptr && lines->spilled();
  if (is_spilled) file.handle = lines->spilled();
  const auto again = OpenWith(file, {.may_grow = may_grow || is_spilled}, is_spilled ? "" : syntax_.encoding);
  return RecordSamples::In(position).SearchIn(*again);
}

}  // namespace meltrun::ingest
