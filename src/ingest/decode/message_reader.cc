#include "ingest/decode/message_reader.h"

#include "ingest/decode/json_reader.h"

namespace meltrun::ingest {
namespace {

// Binding waits for the first use, since an envelope that only deletes may come before the table has its columns.
void ReadWith(MessageType::Reader& reader, const MessageType& type, ValueDecoder& target, std::string_view& input) {
  if (!reader) reader = type.Bind(target);
  reader(input);
}

}  // namespace

MessageReader::Plan& MessageReader::PlanFor(const MessageType& type) {
  if (const auto known = plans_.find(&type); known != plans_.end()) return known->second;
  const Shape shape = changes_.layout().dialect.shape;
  if (shape == Shape::kUndecided) throw Error("the kind of record is not known yet");
  if (type.is_bare)
    throw Error("the record's schema is not that of a struct", "Store it as it is with --input-format raw.");
  changes_.layout().RequireKnown(reinterpret_cast<uintptr_t>(&type));
  const auto row_named = [&](std::string_view name) {
    const int index = type.IndexOf(name);
    return index >= 0 && type.members[index].type ? index : -1;
  };
  return plans_[&type] = {.type = &type,
                          .before = row_named("before"),
                          .after = row_named("after"),
                          .operation = type.IndexOf(shape == Shape::kEnvelope ? "op" : "__op"),
                          .deleted = type.IndexOf("__deleted"),
                          .parts = std::vector<std::string_view>(type.members.size())};
}

void MessageReader::ReadValue(const Record& record) {
  auto [type, body] = unframer_.Value(record);
  if (type == nullptr) return json_.Read(body);
  Plan& plan = PlanFor(*type);
  const Shape shape = changes_.layout().dialect.shape;
  if (shape == Shape::kEnvelope) return ReadEnvelope(body, plan);
  if (shape != Shape::kPlain) type->Split(body, plan.parts, nullptr);

  const std::string_view operation = FlattenedOperation(plan.PartOf(plan.operation), plan.PartOf(plan.deleted));
  if (changes_.TakesOnlyKey(operation)) {
    ReadWith(plan.read_old_key, *type, changes_.keys(), body);
    changes_.NoteOldKey();
  } else {
    ReadWith(plan.read_row, *type, changes_.rows(), body);
    changes_.NoteRow();
  }
  if (shape != Shape::kPlain) changes_.Apply(operation);
}

// False for a member that is not wanted.
bool MessageReader::ReadImage(Plan& plan, int member, std::string_view& input) {
  if (member != plan.before && member != plan.after) return false;
  const MessageType& type = *plan.type->members[member].type;
  if (member == plan.before && changes_.upserts()) {
    ReadWith(plan.read_old_key, type, changes_.keys(), input);
    changes_.NoteOldKey();
  } else {
    ReadWith(member == plan.before ? plan.read_old_row : plan.read_row, type, changes_.rows(), input);
    changes_.NoteRow();
  }
  return true;
}

void MessageReader::ReadEnvelope(std::string_view message, Plan& plan) {
  // An appended delete keeps its old row, so then the operation, which comes last, has to be known first.
  const auto take = [this, &plan](int member, std::string_view& input) {
    return changes_.upserts() && ReadImage(plan, member, input);
  };
  plan.type->Split(message, plan.parts, take);
  const std::string_view operation = plan.PartOf(plan.operation);
  for (const int member : {plan.before, plan.after}) {
    const bool is_wanted = changes_.upserts() || changes_.AppendsOldRow(operation) == (member == plan.before);
    if (is_wanted && !IsAbsent(plan.PartOf(member))) ReadImage(plan, member, plan.parts[member]);
  }
  changes_.Apply(operation);
}

void MessageReader::ReadKey(const Record& record) {
  std::optional<Unframed> key = unframer_.Key(record);
  if (!key) {
    if (!changes_.is_tombstone() || changes_.layout().dialect.known_shape() == Shape::kEnvelope) return;
    throw Error("the key of this tombstone is binary", "If it is in Confluent's framing, give --schema-registry.");
  }
  if (key->type == nullptr) return ReadJsonKey(key->body, changes_);
  const auto read = [this, &own = *key](ValueDecoder& target) {
    ReadWith(key_readers_[own.type], *own.type, target, own.body);
  };
  if (key->type->is_bare) return changes_.AppendBareKey(read);
  read(changes_.keys());
  changes_.NoteOldKey();
  changes_.InsistOnKey();
}

}  // namespace meltrun::ingest
