#pragma once

#include <map>

#include "decode/change_builder.h"
#include "decode/schemas.h"
#include "decode/stencil_reader.h"

namespace meltrun::ingest {

// Reads the values and keys of Kafka messages into a ChangeBuilder. They may be in JSON, Avro or Protobuf.
class MessageReader {
 public:
  // Values in JSON go to `json`. Unless `may_fetch` is set, a schema that is not cached yet is an error.
  MessageReader(ChangeBuilder& changes, StencilReader& json, bool may_fetch, std::string_view topic)
      : changes_(changes), json_(json), unframer_(*changes.layout().schemas, may_fetch, topic) {}

  void ReadValue(const Record& record);
  // Call before ReadValue. Throws a LayoutMismatch unless the layout has accepted the names in the message key.
  void CheckKey(const Record& record);
  // Call after ReadValue, to take the message key as the key of the row to delete.
  void ReadKey(const Record& record);

 private:
  // How to read the messages of one Avro or Protobuf type. It is worked out at the first such message.
  struct Plan {
    const MessageType* type;
    int before, after, operation, deleted, source;  // Indexes of the type's members, or -1.
    bool is_schema_current;  // False for an outdated schema, which is checked again for every record.
    MessageType::Reader read_row, read_old_row, read_old_key;
    std::vector<std::string_view> parts;         // The current message, as MessageType::Split gives it.
    std::vector<std::string_view> source_parts;  // The same for its member `source`.
    std::vector<int> name_members;  // The members of `source`, or of a flattened event, that name the source table.

    std::string_view PartOf(int member) const { return member < 0 ? std::string_view() : parts[member]; }
  };

  Plan& PlanFor(const MessageType& type);
  void AddSourceName(const MessageType& type, std::span<const std::string_view> parts, const Plan& plan);
  void CheckTextKey(std::string_view key);
  void ReadEnvelope(std::string_view message, Plan& plan);
  bool ReadMember(Plan& plan, int member, std::string_view& input);

  ChangeBuilder& changes_;
  StencilReader& json_;
  Unframer unframer_;
  std::map<const MessageType*, Plan> plans_;
  std::map<const MessageType*, MessageType::Reader> key_readers_;
  // The message key that was checked last: its type, or for JSON its text with holes for the values.
  const MessageType* checked_key_type_ = nullptr;
  std::optional<Stencil> checked_key_;
};

}  // namespace meltrun::ingest
