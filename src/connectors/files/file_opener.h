#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "connectors/files/file_watcher.h"
#include "connectors/files/line_reader.h"

namespace meltrun::ingest {

// A file, an object or a pipe that is to be read.
struct SourceFile {
  std::string path;      // As the user would write it.
  std::string location;  // The absolute location, or for a pipe its stream name.
  FileStamp stamp;
  size_t root = 0;               // The index of the source path under which the file was found.
  std::string stream;            // Set if the file is already known to hold this stream, whatever its location is.
  std::shared_ptr<File> handle;  // Null until the file is opened, and always for an object in a remote store.
  bool is_pipe = false;
  // Whether the file cannot be appended to: it is compressed, remote, Parquet or Avro. FileOpener::Open sets this.
  bool is_sealed = false;

  static SourceFile Of(const FoundFile& found, size_t root);
};

// How the input files are written, according to the user's options.
struct FileSyntax {
  // kByName takes a file for CSV or JSON by its name, kLines for JSON, and kRaw makes each line an unparsed record.
  // Parquet and Avro files are recognised under every kind.
  enum class Kind { kByName, kLines, kRaw, kCsv, kParquet };

  Kind kind = Kind::kByName;
  std::string encoding;  // The encoding of text that has no byte-order mark. Empty for UTF-8.
  CsvOptions csv;
  // Chooses which columns of a Parquet or Avro file are read.
  std::function<bool(std::string_view)> wants_column = [](std::string_view) { return true; };
};

// Creates the right BlockReader for each file's format. A file may have several readers at a time, unless it is a pipe.
class FileOpener {
 public:
  FileOpener(storage::ObjectStore& store, FileSyntax syntax, std::filesystem::path spill_folder)
      : store_(store), syntax_(std::move(syntax)), spill_folder_(std::move(spill_folder)) {}

  // Opens a local file if it is not open yet, and refreshes `file.stamp` from the handle. Does nothing to a remote
  // file.
  static void OpenHandle(SourceFile& file);
  // Returns a reader at the start of the file. With `may_grow`, it leaves an unfinished last record unread.
  std::unique_ptr<BlockReader> Open(SourceFile& file, FileLabel label, bool may_grow) const;
  // Whether the file starts with all the data that was read up to `position`. False if the file is gone or unreadable.
  bool MatchesPosition(SourceFile file, const Json& position) const;
  // Returns the file that is at `location` now, if there is a readable one.
  std::optional<SourceFile> Find(const std::string& location) const;
  // Searches the file for the records that are sampled in `position`. A pipe cannot be read twice, so the data that
  // `reader` has spilled from it is searched instead.
  RecordSamples::Overlap OverlapWith(SourceFile file, const BlockReader* reader, const Json& position,
                                     bool may_grow) const;

 private:
  std::unique_ptr<BlockReader> OpenWith(SourceFile& file, LineReader::Options options,
                                        const std::string& encoding) const;

  storage::ObjectStore& store_;
  FileSyntax syntax_;
  std::filesystem::path spill_folder_;
};

}  // namespace meltrun::ingest
