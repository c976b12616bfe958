#include "decode/schemas.h"

#include <absl/strings/escaping.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include "base/hash.h"
#include "storage/local_store.h"

namespace meltrun::ingest {
namespace {

std::string TextOfFile(const std::filesystem::path& path) {
  return storage::LocalStore().Read(storage::LocalLocation(path))->ToString();
}

std::unique_ptr<WriterSchema> CompileFile(const Schemas::Options& options) {
  const std::vector<SchemaText> texts = {{options.file.filename(), TextOfFile(options.file)}};
  const bool is_protobuf = options.format == InputFormat::kProtobuf || options.file.extension() == ".proto";
  if (!is_protobuf) return At(options.file.native(), [&] { return CompileAvro(texts); });
  return CompileProtobuf(texts, [&](const std::string& name) {
    const std::filesystem::path path = options.file.parent_path() / name;
    return std::filesystem::exists(path) ? std::optional(TextOfFile(path)) : std::nullopt;
  });
}

// Whether `schema` is Protobuf. Only such a schema has several types, and so consumes the path that selects one.
bool IsProtobuf(const WriterSchema& schema) {
  std::string_view path_of_first("\0", 1);
  schema.TakeType(path_of_first);
  return path_of_first.empty();
}

// Apicurio puts the name of a Protobuf message's type before it, as a delimited message with one string field. This
// consumes it, if it is there and agrees with the name that is `known` from a header.
std::string_view TakeApicurioTypeName(std::string_view& bytes, std::string_view known) {
  const size_t size = bytes.size() < 3 ? 0 : static_cast<uint8_t>(bytes[2]);
  if (size == 0 || static_cast<uint8_t>(bytes[0]) != size + 2 || bytes[1] != '\x0a' || bytes.size() < size + 3)
    return known;
  const std::string_view name = bytes.substr(3, size);
  if (!known.empty() && name != known) return known;
  bytes.remove_prefix(size + 3);
  return name;
}

}  // namespace

Schemas::Schemas(Options options, Clock& clock)
    : options_(std::move(options)), clock_(clock), registry_(options_.registry, options_.registry_properties, clock) {
  if (options_.file.empty()) return;
  from_file_ = CompileFile(options_);
  from_file_->TypeNamed(options_.message_type);
  file_hash_ = fmt::format("{:016x}", Hash64(TextOfFile(options_.file)));
}

void Schemas::Recall(const Properties& id_of_file) {
  const std::scoped_lock lock(mutex_);
  if (file_id_.empty()) file_id_ = ParseHex(TextProperty(id_of_file, file_hash_)).value_or("");
}

void Schemas::Remember(Properties& id_of_file) {
  const std::scoped_lock lock(mutex_);
  if (!file_id_.empty()) id_of_file[file_hash_] = absl::BytesToHexString(file_id_);
}

const WriterSchema* Schemas::FindInFile(const SchemaId& id, bool may_adopt) {
  const std::scoped_lock lock(mutex_);
  if (file_id_.empty() && may_adopt) file_id_ = id.bytes;
  if (file_id_ == id.bytes) return from_file_.get();
  if (!may_adopt) throw Error("the schema has not been fetched yet");
  throw Error(fmt::format("the record has schema {} and those before it had {}, so one file cannot describe both",
                          id.ToString(), SchemaId{file_id_}.ToString()),
              "Use --schema-registry, or run again with the file of the new schema.", ErrorKind::kUnsafe);
}

const WriterSchema* Schemas::Find(const Lookup& lookup, int64_t written_ms, bool may_fetch) {
  if (from_file_) return FindInFile(lookup.first, may_fetch);
  std::unique_lock lock(mutex_);
  if (const auto known = found_.find(lookup); known != found_.end()) return known->second;
  if (!may_fetch) throw Error("the schema has not been fetched yet");
  const int64_t now_ms = clock_.NowMs();
  if (const auto miss = misses_.find(lookup); miss != misses_.end()) {
    // A message that is newer than the registry's answer may have a schema that was registered since.
    const int64_t trusted_ms = written_ms <= miss->second.time_ms ? 60'000 : 1'000;
    if (now_ms < miss->second.time_ms + trusted_ms) throw Error(miss->second.error);
  }
  lock.unlock();
  try {
    return Fetch(lookup);
  } catch (const Error& error) {
    constexpr size_t kMissesMax = 10'000;
    lock.lock();
    if (misses_.size() >= kMissesMax) misses_.clear();
    if (error.kind() == ErrorKind::kFailed) misses_.insert_or_assign(lookup, Miss{error, now_ms});
    throw;
  }
}

const WriterSchema* Schemas::Fetch(const Lookup& lookup) {
  if (options_.registry.empty()) {
    throw Error(fmt::format("the record is in Confluent's framing, with schema {}", lookup.first.ToString()),
                {Remedy::SetOption("fetch the schema from a registry", "--schema-registry", "URL"),
                 Remedy::SetOption("read it from its .avsc or .proto file", "--schema-file", "FILE")},
                ErrorKind::kUnsafe);
  }
  return At("schema " + lookup.first.ToString(), [&] {
    using Language = SchemaRegistry::Schema::Language;
    const auto [language, texts] = registry_.Fetch(lookup.first, lookup.second);
    std::string whole;
    for (const auto& [name, text] : texts) whole += fmt::format("{}\n{}\n", name, text);
    const std::scoped_lock lock(mutex_);
    std::unique_ptr<WriterSchema>& schema = by_text_[whole];
    if (!schema && language != Language::kJson)
      schema = language == Language::kProtobuf ? CompileProtobuf(texts) : CompileAvro(texts);
    return found_.try_emplace(lookup, schema.get()).first->second;
  });
}

bool Schemas::HasWideId(std::string_view rest, bool may_fetch) {
  if (rest.size() < 4 || !has_source()) return false;
  const std::scoped_lock lock(mutex_);
  if (!file_id_.empty()) return file_id_.size() == 8;
  if (has_id_zero_) return !*has_id_zero_;
  if (!may_fetch) throw Error("the schema has not been fetched yet");
  if (!from_file_) {
    has_id_zero_ = registry_.HasIdZero();
    return !*has_id_zero_;
  }
  // A file has no registry to ask. The id is 0 if a whole message follows it.
  try {
    const MessageType& type = from_file_->TakeType(rest);
    std::vector<std::string_view> parts(type.members.size());
    type.Split(rest, parts, nullptr);
    return false;
  } catch (const Error&) {
    return true;
  }
}

// What a message's headers say of its key or its value.
struct Unframer::Frame {
  std::string_view id;
  SchemaId::Kind kind = SchemaId::Kind::kUnspecified;
  std::string_view type;  // Which message of a Protobuf schema: Confluent's path of indexes, or Apicurio's name.
  bool is_avro_json = false;
};

Unframer::Unframer(Schemas& schemas, bool may_fetch, std::string_view topic)
    : schemas_(schemas), may_fetch_(may_fetch), is_apicurio_(schemas.registry_.is_apicurio()) {
  if (topic.empty()) return;
  values_.recent.second = fmt::format("{}-value", topic);
  keys_.recent.second = fmt::format("{}-key", topic);
}

Unframer::Frame Unframer::FrameInHeaders(const Record& record, bool is_key) const {
  Frame frame;
  for (auto [name, value] : record.headers) {
    // Confluent's header holds a zero and 4 bytes, or a one and a UUID.
    if (name == (is_key ? "__key_schema_id" : "__value_schema_id")) {
      const size_t size = value.starts_with('\0') ? 4 : value.starts_with('\1') ? 16 : 0;
      if (size > 0 && value.size() > size) frame = {.id = value.substr(1, size), .type = value.substr(1 + size)};
    }
    if (!absl::ConsumePrefix(&name, "apicurio.") || !schemas_.has_source()) continue;
    if (name == (is_key ? "protobuf.type.key" : "protobuf.type")) frame.type = value;
    if (!absl::ConsumePrefix(&name, is_key ? "key." : "value.")) continue;
    if (name == "encoding") frame.is_avro_json = value == "JSON";
    if ((name != "globalId" && name != "contentId") || value.size() != 8) continue;
    frame.id = value;
    frame.kind = name == "globalId" ? SchemaId::Kind::kGlobal : SchemaId::Kind::kContent;
  }
  return frame;
}

std::optional<Unframed> Unframer::Unframe(std::string_view bytes, Frame frame, int64_t written_ms, Part& part) {
  const bool is_in_header = !frame.id.empty();
  if (!is_in_header) {
    // A zero and the id come before the message.
    if (!bytes.starts_with('\0') || bytes.size() < 5) return std::nullopt;
    const bool may_be_wide = bytes.size() >= 9 && bytes.substr(1, 4) == std::string_view("\0\0\0\0", 4);
    if (may_be_wide && !part.has_wide_ids) part.has_wide_ids = schemas_.HasWideId(bytes.substr(5), may_fetch_);
    frame.id = bytes.substr(1, may_be_wide && part.has_wide_ids ? 8 : 4);
    bytes.remove_prefix(1 + frame.id.size());
  }
  if (frame.id != part.recent.first.bytes || frame.kind != part.recent.first.kind) {
    Schemas::Lookup lookup = {{std::string(frame.id), frame.kind}, part.recent.second};
    part.recent_schema = schemas_.Find(lookup, written_ms, may_fetch_);
    part.recent = std::move(lookup);
    part.recent_is_protobuf = part.recent_schema != nullptr && IsProtobuf(*part.recent_schema);
  }
  const WriterSchema* schema = part.recent_schema;
  if (schema == nullptr) return Unframed{nullptr, bytes};
  if (frame.is_avro_json) {
    throw Error("the record is Avro in its JSON encoding",
                "Set the producer's apicurio.registry.avro.encoding to BINARY.", ErrorKind::kUnsafe);
  }
  const bool has_confluent_header = is_in_header && frame.kind == SchemaId::Kind::kUnspecified;
  if (has_confluent_header) return Unframed{&schema->TakeType(frame.type), bytes};
  if (part.recent_is_protobuf && (is_apicurio_ || frame.id.size() == 8)) {
    const std::string_view name = TakeApicurioTypeName(bytes, frame.type);
    if (!name.empty() || is_in_header) return Unframed{&schema->TypeNamed(std::string(name)), bytes};
  }
  const MessageType& type = schema->TakeType(bytes);
  return Unframed{&type, bytes};
}

Unframed Unframer::Value(const Record& record) {
  const Schemas::Options& options = schemas_.options_;
  if (!options.is_framed) return {&schemas_.from_file_->TypeNamed(options.message_type), record.value};
  if (const auto unframed =
          Unframe(record.value, FrameInHeaders(record, /*is_key=*/false), record.timestamp_ms, values_))
    return *unframed;
  if (options.format != InputFormat::kAvro && options.format != InputFormat::kProtobuf && !schemas_.from_file_)
    return {nullptr, record.value};
  throw Error("the record does not start with the id of its schema",
              "For messages without Confluent's framing, use --schema-file with --framing none.");
}

std::optional<Unframed> Unframer::Key(const Record& record) {
  const Frame frame = FrameInHeaders(record, /*is_key=*/true);
  if (schemas_.options_.registry.empty() && (record.key.starts_with('\0') || !frame.id.empty())) return std::nullopt;
  return Unframe(record.key, frame, record.timestamp_ms, keys_).value_or(Unframed{nullptr, record.key});
}

}  // namespace meltrun::ingest
