#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "decode/columns.h"

namespace meltrun::ingest {

class ValueDecoder;

// Maps a column's name to a function that appends the default value which a schema gives the column.
using Defaults = std::map<std::string, std::function<void(ValueDecoder&)>>;

// The type of an Avro record or a Protobuf message, with the code to read its binary encoding. Thread-safe.
class MessageType {
 public:
  struct Member {
    std::string name;
    std::unique_ptr<const MessageType> type;  // Only for a struct at the top level, such as an envelope's row.
  };
  // Appends the message at the start of `input` as a struct, and removes it from `input`.
  using Reader = std::function<void(std::string_view& input)>;
  // A callback that Split may offer a struct member to, by its index. If it consumes the member from `input` it returns
  // true, and Split need not skip over the member.
  using TakeStruct = std::function<bool(int member, std::string_view& input)>;

  virtual ~MessageType() = default;

  // The columns that messages of this type give.
  virtual Columns Describe() const = 0;
  virtual Defaults DefaultValues() const { return {}; }
  // Returns a Reader that appends to `row`. It works out once where each member goes, and which members are skipped.
  virtual Reader Bind(ValueDecoder& row) const = 0;
  // Consumes one message from `message`, and sets one element of `parts` for each member: a struct's encoded message, a
  // string's text, "true" or "false", or an encoded long. The part is absent (see IsAbsent) for a null and for other
  // types. `take` may be null.
  virtual void Split(std::string_view& message, std::span<std::string_view> parts, const TakeStruct& take) const = 0;
  // Decodes the part that Split gave for a long.
  virtual int64_t LongIn(std::string_view part) const = 0;

  // The index of the member `name`, or -1.
  int IndexOf(std::string_view name) const {
    const auto member = std::ranges::find(members, name, &Member::name);
    return member == members.end() ? -1 : static_cast<int>(member - members.begin());
  }

  std::vector<Member> members;
  bool is_bare = false;  // Whether the type is a single value and not a struct, as keys may be. It then has one member.
};

// A compiled Avro or Protobuf schema that messages were written with. A Protobuf schema may define several types.
class WriterSchema {
 public:
  virtual ~WriterSchema() = default;

  // Returns a message's type. For Protobuf, Confluent's framing has a path of indexes after the schema id, and this
  // consumes it from `path`. For Avro it consumes nothing.
  virtual const MessageType& TakeType(std::string_view& path) const = 0;
  // Returns the type with this name, or the schema's first type if `name` is empty.
  virtual const MessageType& TypeNamed(const std::string& name) const = 0;
};

// The source text of a schema.
struct SchemaText {
  std::string name;  // The name by which other schemas import it.
  std::string text;
};

// Compiles the last of `texts`. The others are the schemas that it refers to, each after its own references.
std::unique_ptr<WriterSchema> CompileAvro(const std::vector<SchemaText>& texts);
// The same for Protobuf. `find_import` looks up the text of an imported file that is not among `texts`.
std::unique_ptr<WriterSchema> CompileProtobuf(
    const std::vector<SchemaText>& texts,
    const std::function<std::optional<std::string>(const std::string&)>& find_import = nullptr);

}  // namespace meltrun::ingest
