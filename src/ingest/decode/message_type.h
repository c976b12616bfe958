#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ingest/decode/columns.h"

namespace meltrun::ingest {

class ValueDecoder;

// By column, a function that appends the default which a schema gives it.
using Defaults = std::map<std::string, std::function<void(ValueDecoder&)>>;

// A kind of record that only its schema makes sense of: an Avro record or a Protobuf message. Threads may share it.
class MessageType {
 public:
  struct Member {
    std::string name;
    std::unique_ptr<const MessageType> type;  // Only for a struct at the top level, such as an envelope's row.
  };
  // Appends one message as a struct, and consumes it.
  using Reader = std::function<void(std::string_view& input)>;
  // May consume a struct that is a member, by its number, which spares passing over it first. Returns whether it did.
  using TakeStruct = std::function<bool(int member, std::string_view& input)>;

  virtual ~MessageType() = default;

  virtual Columns Describe() const = 0;
  virtual Defaults DefaultValues() const { return {}; }
  // Works out once where each member goes, and which are skipped.
  virtual Reader Bind(ValueDecoder& row) const = 0;
  // Consumes a message. For each member it gives a struct's message, a string's text, "true" or "false", or a long as
  // it is encoded. The part is absent for a null and for other types.
  virtual void Split(std::string_view& message, std::span<std::string_view> parts, const TakeStruct& take) const = 0;
  // Decodes the part that Split gave for a long.
  virtual int64_t LongIn(std::string_view part) const = 0;

  // -1 if there is none.
  int IndexOf(std::string_view name) const {
    const auto member = std::ranges::find(members, name, &Member::name);
    return member == members.end() ? -1 : static_cast<int>(member - members.begin());
  }

  std::vector<Member> members;
  bool is_bare = false;  // Whether it is one value that is no struct, as a key may be. That is its only member.
};

// A schema as a registry has it.
class WriterSchema {
 public:
  virtual ~WriterSchema() = default;

  // The type that Confluent's framing names after the schema's id, where it has to. Consumes that from `path`.
  virtual const MessageType& TakeType(std::string_view& path) const = 0;
  // The first one if `name` is empty.
  virtual const MessageType& TypeNamed(const std::string& name) const = 0;
};

struct SchemaText {
  std::string name;  // As another schema imports it.
  std::string text;
};

// In both, the last is the schema itself, and each comes after those that it refers to.
std::unique_ptr<WriterSchema> CompileAvro(const std::vector<SchemaText>& texts);
// `find_import` gives the text of a file that is not among them, or nothing.
std::unique_ptr<WriterSchema> CompileProtobuf(
    const std::vector<SchemaText>& texts,
    const std::function<std::optional<std::string>(const std::string&)>& find_import = nullptr);

}  // namespace meltrun::ingest
