#pragma once

#include <google/protobuf/descriptor.h>

#include "decode/message_type.h"

namespace meltrun::ingest {

// Makes the MessageType for a Protobuf message, whose descriptor must outlive it. It parses the wire format itself,
// because libprotobuf would build every field of every message, even those that no route wants.
std::unique_ptr<MessageType> ProtobufTypeOf(const google::protobuf::Descriptor& message);

}  // namespace meltrun::ingest
