#pragma once

#include <map>

#include "ingest/decode/change_builder.h"
#include "ingest/decode/schemas.h"
#include "ingest/decode/stencil_reader.h"

namespace meltrun::ingest {

// Reads Kafka's messages, in JSON or by their schemas.
class MessageReader {
 public:
  MessageReader(ChangeBuilder& changes, StencilReader& json, bool may_fetch)
      : changes_(changes), json_(json), unframer_(*changes.layout().schemas, may_fetch) {}

  void ReadValue(const Record& record);
  void ReadKey(const Record& record);

 private:
  // What is known of a type once it has been met. The numbers are those of its members.
  struct Plan {
    const MessageType* type;
    int before, after, operation, deleted;
    MessageType::Reader read_row, read_old_row, read_old_key;
    std::vector<std::string_view> parts;

    std::string_view PartOf(int member) const { return member < 0 ? std::string_view() : parts[member]; }
  };

  Plan& PlanFor(const MessageType& type);
  void ReadEnvelope(std::string_view message, Plan& plan);
  bool ReadImage(Plan& plan, int member, std::string_view& input);

  ChangeBuilder& changes_;
  StencilReader& json_;
  Unframer unframer_;
  std::map<const MessageType*, Plan> plans_;
  std::map<const MessageType*, MessageType::Reader> key_readers_;
};

}  // namespace meltrun::ingest
