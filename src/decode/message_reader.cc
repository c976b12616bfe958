#include "decode/message_reader.h"

#include "base/hash.h"
#include "decode/json_reader.h"
#include "decode/mongo_documents.h"

namespace meltrun::ingest {
namespace {

// Reads a message with `reader`, which is bound at its first use: an envelope that only deletes may come before the
// table has its columns.
void ReadWith(MessageType::Reader& reader, const MessageType& type, ValueDecoder& target, std::string_view& input) {
  if (!reader) reader = type.Bind(target);
  reader(input);
}

uint64_t HashOfType(const MessageType& type) { return reinterpret_cast<uintptr_t>(&type); }

// The text of a member of an Avro or Protobuf key. Absent if the key has no such string.
std::string_view TextInKey(Unframed key, std::string_view member) {
  const int index = key.type->IndexOf(member);
  if (index < 0) return {};
  std::vector<std::string_view> parts(key.type->members.size());
  key.type->Split(key.body, parts, nullptr);
  return parts[index];
}

}  // namespace

MessageReader::Plan& MessageReader::PlanFor(const MessageType& type) {
  if (const auto known = plans_.find(&type); known != plans_.end()) {
    if (!known->second.is_schema_current) changes_.RequireRowSchema(HashOfType(type));
    return known->second;
  }
  const Layout& layout = changes_.layout();
  const RecordStyle style = layout.dialect.style;
  if (style == RecordStyle::kUndecided) throw Error("the kind of record is not known yet");
  if (type.is_bare)
    throw Error("the record's schema is not that of a struct",
                {Remedy::SetOption("store it as it is", "--input-format", "raw")});
  const auto struct_named = [&](std::string_view name) {
    const int index = type.IndexOf(name);
    return index >= 0 && type.members[index].type ? index : -1;
  };
  Plan plan{.type = &type,
            .before = layout.source.has_documents ? type.IndexOf("before") : struct_named("before"),
            .after = layout.source.has_documents ? type.IndexOf("after") : struct_named("after"),
            .operation = type.IndexOf(style == RecordStyle::kEnvelope ? "op" : "__op"),
            .deleted = type.IndexOf("__deleted"),
            .source = style == RecordStyle::kEnvelope && layout.checks_source() ? struct_named("source") : -1,
            .is_schema_current = changes_.RequireRowSchema(HashOfType(type)),
            .parts = std::vector<std::string_view>(type.members.size())};
  const MessageType& naming = plan.source < 0 ? type : *type.members[plan.source].type;
  plan.source_parts.resize(naming.members.size());
  for (int i = 0; layout.checks_source() && i < std::ssize(naming.members); ++i) {
    if (NamesSource(naming.members[i].name, /*is_flattened=*/plan.source < 0)) plan.name_members.push_back(i);
  }
  return plans_[&type] = std::move(plan);
}

void MessageReader::AddSourceName(const MessageType& type, std::span<const std::string_view> parts, const Plan& plan) {
  for (const int member : plan.name_members) changes_.AddSourceNamePart(type.members[member].name, parts[member]);
}

void MessageReader::ReadValue(const Record& record) {
  auto [type, body] = unframer_.Value(record);
  if (type == nullptr) return json_.Read(body);
  Plan& plan = PlanFor(*type);
  const RecordStyle style = changes_.layout().dialect.style;
  if (style == RecordStyle::kEnvelope) return ReadEnvelope(body, plan);
  if (std::string_view whole = body; style != RecordStyle::kPlain) {
    type->Split(whole, plan.parts, nullptr);
    AddSourceName(*type, plan.parts, plan);
  }

  const std::string_view operation =
      changes_.FlattenedOperation(plan.PartOf(plan.operation), plan.PartOf(plan.deleted));
  const bool is_key = changes_.TakesOnlyKey(operation);
  ValueDecoder& target = is_key ? changes_.keys() : changes_.rows();
  ReadWith(is_key ? plan.read_old_key : plan.read_row, *type, target, body);
  changes_.Accept(target);
  if (style != RecordStyle::kPlain) changes_.ApplyOperation(operation);
}

// Consumes an envelope's before, after or source. For any other member it consumes nothing, and returns false.
bool MessageReader::ReadMember(Plan& plan, int member, std::string_view& input) {
  const MessageType* type = plan.type->members[member].type.get();
  if (member == plan.source) {
    type->Split(input, plan.source_parts, nullptr);
    AddSourceName(*type, plan.source_parts, plan);
    return true;
  }
  if (member != plan.before && member != plan.after) return false;
  const bool is_key = member == plan.before && changes_.upserts();
  ValueDecoder& target = is_key ? changes_.keys() : changes_.rows();
  if (type == nullptr) {
    AppendDocument(input, target);
  } else {
    ReadWith(is_key                  ? plan.read_old_key
             : member == plan.before ? plan.read_old_row
                                     : plan.read_row,
             *type, target, input);
  }
  changes_.Accept(target);
  return true;
}

void MessageReader::ReadEnvelope(std::string_view message, Plan& plan) {
  // An appended delete keeps its old row, so then the operation, which comes last, has to be known first.
  const auto take = [this, &plan](int member, std::string_view& input) {
    return changes_.upserts() && ReadMember(plan, member, input);
  };
  plan.type->Split(message, plan.parts, take);
  const std::string_view operation = plan.PartOf(plan.operation);
  for (const int member : {plan.before, plan.after, plan.source}) {
    const bool is_wanted = changes_.upserts() || changes_.AppendsOldRow(operation) == (member == plan.before);
    if (is_wanted && !IsAbsent(plan.PartOf(member))) ReadMember(plan, member, plan.parts[member]);
  }
  changes_.ApplyOperation(operation);
}

void MessageReader::CheckKey(const Record& record) {
  std::optional<Unframed> key;
  try {
    if (!IsAbsent(record.key)) key = unframer_.Key(record);
  } catch (const Error& error) {
    // Either the key's schema has yet to be fetched, or its bytes only look like a schema's id.
    if (error.kind() != ErrorKind::kFailed) throw;
    changes_.layout().RequireKnown(Hash64(record.key.substr(0, 5)));
  }
  if (key && key->type == nullptr) return CheckTextKey(key->body);
  checked_key_.reset();
  if (key && key->type != checked_key_type_) changes_.layout().RequireKnown(~HashOfType(*key->type));
  if (key) checked_key_type_ = key->type;
  if (!changes_.has_shard_key()) return;
  const std::string_view shard = key ? TextInKey(*key, kShardColumn) : std::string_view();
  changes_.SetShard(IsAbsent(shard) ? std::nullopt : std::optional(std::string(shard)));
}

void MessageReader::CheckTextKey(std::string_view key) try {
  if (checked_key_ && checked_key_->Matches(key)) return;
  checked_key_.reset();
  changes_.SetShard(std::nullopt);
  if (!key.starts_with('{')) return;
  Stencil stencil(key);
  simdjson::ondemand::document document = IterateJson(key);
  CheckJsonKey(document.get_value(), changes_, [&](simdjson::ondemand::value& value) { stencil.AddHoles(value); });
  checked_key_ = std::move(stencil);
} catch (const simdjson::simdjson_error&) {  // NOLINT(bugprone-empty-catch): a key that is not JSON names no columns.
}

void MessageReader::ReadKey(const Record& record) {
  std::optional<Unframed> key = unframer_.Key(record);
  if (!key) {
    if (!changes_.is_tombstone() || changes_.layout().dialect.known_style() == RecordStyle::kEnvelope) return;
    throw Error("the key of this tombstone is binary",
                {Remedy::SetOption("read a key in Confluent's framing", "--schema-registry", "URL")});
  }
  if (key->type == nullptr) return ReadJsonKey(key->body, changes_);
  if (changes_.layout().source.has_documents) return ReadDocumentKey(TextInKey(*key, "id"), changes_);
  const auto read = [this, &own = *key](ValueDecoder& target) {
    ReadWith(key_readers_[own.type], *own.type, target, own.body);
  };
  if (key->type->is_bare) return changes_.AppendBareKey(read);
  read(changes_.keys());
  changes_.AcceptOldKey();
  changes_.RequireOldKey();
}

}  // namespace meltrun::ingest
