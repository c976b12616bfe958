#pragma once

#include <map>

#include "ingest/decode/change_builder.h"
#include "ingest/decode/schemas.h"
#include "ingest/decode/stencil_reader.h"

namespace meltrun::ingest {

// Reads Kafka's messages, in JSON or by their schemas.
class MessageReader {
 public:
  MessageReader(ChangeBuilder& changes, StencilReader& json, bool may_fetch, std::string_view topic)
      : changes_(changes), json_(json), unframer_(*changes.layout().schemas, may_fetch, topic) {}

  void ReadValue(const Record& record);
  // Comes before the value. Throws a Misfit unless the names in the key are known.
  void CheckKey(const Record& record);
  // Comes after the value, to find the row to delete.
  void ReadKey(const Record& record);

 private:
  // What is known of a type once it has been met. The numbers are those of its members.
  struct Plan {
    const MessageType* type;
    int before, after, operation, deleted, source;
    bool is_settled;  // Whether the layout suits every record of the type.
    MessageType::Reader read_row, read_old_row, read_old_key;
    std::vector<std::string_view> parts;
    std::vector<std::string_view> source_parts;
    std::vector<int> name_members;  // The members of `source`, or of a flattened event, that name the source table.

    std::string_view PartOf(int member) const { return member < 0 ? std::string_view() : parts[member]; }
  };

  Plan& PlanFor(const MessageType& type);
  void NoteSourceName(const MessageType& type, std::span<const std::string_view> parts, const Plan& plan);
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
