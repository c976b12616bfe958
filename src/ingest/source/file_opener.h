#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "ingest/source/line_reader.h"
#include "ingest/source/watch.h"

namespace meltrun::ingest {

// A file, an object or a pipe that is to be read.
struct SourceFile {
  std::string path;      // As the user would write it.
  std::string location;  // Absolute, or the stream of a pipe.
  Stamp stamp;
  size_t root = 0;               // Which of the given sources it was found through.
  std::string stream;            // Set if it is known which stream it holds, whatever its location says.
  std::shared_ptr<File> handle;  // Once it is open, unless it is on S3.
  bool is_pipe = false;
  bool is_sealed = false;  // Set by opening it: it is compressed, an object, or in a format that has to be closed.

  static SourceFile Of(const FoundFile& found, size_t root);
};

// How the user says that files are written.
struct FileFormat {
  enum class Kind { kByName, kLines, kRaw, kCsv, kParquet };

  Kind kind = Kind::kByName;
  std::string encoding;  // Of text without a byte-order mark. Empty for UTF-8.
  CsvOptions csv;
  std::function<bool(std::string_view)> wants_column = [](std::string_view) { return true; };
};

// Gives each file the reader for its format. A file that is no pipe may have several at a time.
class FileOpener {
 public:
  FileOpener(storage::ObjectStore& store, FileFormat format, std::filesystem::path spill_folder)
      : store_(store), format_(std::move(format)), spill_folder_(std::move(spill_folder)) {}

  // Opens a local file if it is not open yet, and then takes its stamp from the handle.
  static void TakeHandle(SourceFile& file);
  // With `may_grow`, an unfinished last record is left unread.
  std::unique_ptr<FileReader> Open(SourceFile& file, FileLabel label, bool may_grow) const;
  // Whether the file starts with all that `position` has read. False if it is gone or cannot be read.
  bool Holds(SourceFile file, const Json& position) const;
  // The file that is at `location` now.
  std::optional<SourceFile> Find(const std::string& location) const;
  // Searches the file for the records that `position` has sampled. For a pipe, `reader` has what has come so far.
  RecordSamples::Overlap OverlapWith(SourceFile file, const FileReader* reader, const Json& position,
                                     bool may_grow) const;

 private:
  std::unique_ptr<FileReader> OpenWith(SourceFile& file, LineReader::Options options,
                                       const std::string& encoding) const;

  storage::ObjectStore& store_;
  FileFormat format_;
  std::filesystem::path spill_folder_;
};

}  // namespace meltrun::ingest
