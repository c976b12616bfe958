#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "decode/layout.h"
#include "decode/message_type.h"
#include "decode/registry.h"

namespace meltrun::ingest {

// Finds and caches the schemas that messages refer to by id. They come from a registry or from one file. Messages are
// looked up through an Unframer. Thread-safe.
class Schemas {
 public:
  struct Options {
    InputFormat format = InputFormat::kAuto;
    std::string registry;  // The registry's URL, if there is one.
    Properties registry_properties;
    std::filesystem::path file;  // An .avsc or .proto file, to use in place of a registry.
    std::string message_type;    // The name of a type in `file`, for messages that have no framing.
    bool is_framed = true;       // Whether messages carry the id of their schema.
  };

  // Reads the file now, and the registry when it is needed.
  Schemas(Options options, Clock& clock);

  // A schema file describes only the schema id that it was first used for. Recall loads that id from a map of file
  // hashes to ids, and Remember adds it to the map, which the caller stores between runs.
  void Recall(const Properties& id_of_file);
  void Remember(Properties& id_of_file);
  // Whether there is a file or a registry to get schemas from.
  bool has_source() const { return from_file_ || !options_.registry.empty(); }

 private:
  friend class Unframer;

  // An id has a meaning only together with its subject, like "orders-value".
  using Lookup = std::pair<SchemaId, std::string>;
  // A failed lookup. It is cached for a while, so that bad records do not each cause a request.
  struct Miss {
    Error error;
    int64_t time_ms;
  };

  // Returns null for a JSON Schema, whose messages describe themselves. `written_ms` is the message's timestamp.
  const WriterSchema* Find(const Lookup& lookup, int64_t written_ms, bool may_fetch);
  const WriterSchema* FindInFile(const SchemaId& id, bool may_adopt);
  const WriterSchema* Fetch(const Lookup& lookup);
  // Whether four zero bytes at the start of an id are half of an 8-byte id, and not the id 0. `rest` follows them.
  bool HasWideId(std::string_view rest, bool may_fetch);

  const Options options_;
  Clock& clock_;
  std::unique_ptr<WriterSchema> from_file_;
  std::string file_hash_;
  SchemaRegistry registry_;

  std::mutex mutex_;
  std::string file_id_;
  std::optional<bool> has_id_zero_;
  std::map<Lookup, const WriterSchema*> found_;
  std::map<Lookup, Miss> misses_;
  std::map<std::string, std::unique_ptr<WriterSchema>> by_text_;  // Topics with the same schema share its types.
};

// A message's key or value without its framing, and the type to read it with.
struct Unframed {
  const MessageType* type = nullptr;  // Null if the body is JSON or other text.
  std::string_view body;
};

// Strips Confluent's or Apicurio's framing, which holds a schema id, from the messages of one topic, and looks their
// types up. Each thread needs its own.
class Unframer {
 public:
  // Unless `may_fetch` is set, a schema that is not cached yet is an error.
  Unframer(Schemas& schemas, bool may_fetch, std::string_view topic = {});

  Unframed Value(const Record& record);
  // Empty if the key is framed and there is no registry to look its schema up in.
  std::optional<Unframed> Key(const Record& record);

 private:
  // The schema that was looked up last. One is kept for keys and one for values.
  struct Part {
    Schemas::Lookup recent;
    const WriterSchema* recent_schema = nullptr;
    bool recent_is_protobuf = false;
    bool has_wide_ids = false;
  };
  struct Frame;

  Frame FrameInHeaders(const Record& record, bool is_key) const;
  std::optional<Unframed> Unframe(std::string_view bytes, Frame frame, int64_t written_ms, Part& part);

  Schemas& schemas_;
  const bool may_fetch_;
  const bool is_apicurio_;
  Part values_;
  Part keys_;
};

}  // namespace meltrun::ingest
