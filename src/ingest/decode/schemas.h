#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "ingest/decode/layout.h"
#include "ingest/decode/message_type.h"
#include "ingest/decode/registry.h"

namespace meltrun::ingest {

// The schemas that messages name by id, from a registry or from one file. Threads may share it.
class Schemas {
 public:
  struct Options {
    InputFormat format = InputFormat::kAuto;
    std::string registry;
    Properties registry_properties;
    std::filesystem::path file;
    std::string message_type;  // In the file, for messages that have no framing to name one.
    bool is_framed = true;
  };

  // Reads the file now, and the registry when it is needed.
  Schemas(Options options, Clock& clock);

  // A file describes the one schema id that it was first used for. These carry that from run to run.
  void Recall(const Properties& id_of_file);
  void Remember(Properties& id_of_file);
  bool has_source() const { return from_file_ || !options_.registry.empty(); }

 private:
  friend class Unframer;

  // An id has a meaning only together with its subject, like "orders-value".
  using Lookup = std::pair<SchemaId, std::string>;
  struct Miss {
    Error error;
    int64_t time_ms;
  };

  // Null for a JSON Schema, whose messages describe themselves. `written_ms` is the time of the message.
  const WriterSchema* Find(const Lookup& lookup, int64_t written_ms, bool may_fetch);
  const WriterSchema* FindInFile(const SchemaId& id, bool may_adopt);
  const WriterSchema* Fetch(const Lookup& lookup);
  // For a message whose id starts with four zero bytes: whether that is half of an 8-byte id. `rest` follows them.
  bool HasWideId(std::string_view rest, bool may_fetch);

  const Options options_;
  Clock& clock_;
  std::unique_ptr<WriterSchema> from_file_;
  std::string file_hash_;
  Registry registry_;

  std::mutex mutex_;
  std::string file_id_;
  std::optional<bool> has_id_zero_;
  std::map<Lookup, const WriterSchema*> found_;
  std::map<Lookup, Miss> misses_;
  std::map<std::string, std::unique_ptr<WriterSchema>> by_text_;  // Topics with the same schema share its types.
};

struct Unframed {
  const MessageType* type = nullptr;  // Null for JSON, or any other text.
  std::string_view body;
};

// Takes Confluent's or Apicurio's framing off one thread's messages of one topic.
class Unframer {
 public:
  // Unless it `may_fetch`, a schema that has not been seen is an error.
  Unframer(Schemas& schemas, bool may_fetch, std::string_view topic = {});

  Unframed Value(const Record& record);
  // Nothing if it cannot be read for lack of a registry.
  std::optional<Unframed> Key(const Record& record);

 private:
  // What is known about the keys, or about the values.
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
