// Compiles .proto text to descriptors. The messages themselves are read in protobuf_messages.cc.
#include <fmt/format.h>
#include <google/protobuf/compiler/importer.h>
#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <mutex>

#include "base/bytes.h"
#include "base/error.h"
#include "base/text.h"
#include "decode/protobuf_messages.h"

namespace meltrun::ingest {
namespace {

namespace pb = google::protobuf;

// Files that Confluent's serializers import without registering them, so that no registry has them.
const std::map<std::string, std::string>& BuiltInImports() {
  static const std::map<std::string, std::string> kFiles = {
      {"confluent/meta.proto", R"(syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
          message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
          extend google.protobuf.FileOptions { Meta file_meta = 1088; }
          extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
          extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
          extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
          extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; })"},
      {"confluent/type/decimal.proto", R"(syntax = "proto3"; package confluent.type;
          message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; })"},
      {"google/type/date.proto", R"(syntax = "proto3"; package google.type;
          message Date { int32 year = 1; int32 month = 2; int32 day = 3; })"},
      {"google/type/timeofday.proto", R"(syntax = "proto3"; package google.type;
          message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; })"},
  };
  return kFiles;
}

// Gives libprotobuf's parser the texts of .proto files, and keeps its first error.
class ProtoFiles final : public pb::compiler::SourceTree, public pb::compiler::MultiFileErrorCollector {
 public:
  pb::io::ZeroCopyInputStream* Open(std::string_view filename) override {
    const std::string name(filename);
    if (!texts.contains(name)) {
      const auto found = find_import ? find_import(name) : std::nullopt;
      if (!found && !BuiltInImports().contains(name)) return nullptr;
      texts[name] = found ? *found : BuiltInImports().at(name);
    }
    return new pb::io::ArrayInputStream(texts[name].data(), static_cast<int>(texts[name].size()));
  }

  void RecordError(std::string_view filename, int line, int, std::string_view message) override {
    if (first_error.empty())
      first_error = fmt::format("{}{}: {}", filename, line < 0 ? "" : fmt::format(" line {}", line + 1), message);
  }

  std::map<std::string, std::string> texts;
  std::function<std::optional<std::string>(const std::string&)> find_import;
  std::string first_error;
};

class ProtobufSchema final : public WriterSchema {
 public:
  ProtobufSchema(const std::vector<SchemaText>& texts,
                 const std::function<std::optional<std::string>(const std::string&)>& find_import) {
    for (const auto& [name, text] : texts) files_.texts[name] = text;
    files_.find_import = find_import;
    database_.RecordErrorsTo(&files_);
    file_ = pool_.FindFileByName(texts.back().name);
    files_.find_import = nullptr;
    if (file_ == nullptr) throw Error(files_.first_error);
    if (file_->message_type_count() == 0) throw Error("the Protobuf schema has no message");
  }

  const MessageType& TakeType(std::string_view& path) const override {
    const auto take = [&](int64_t count) {
      const int64_t number = FromZigzag(TakeVarint(path).value_or(1));
      if (number < 0 || number >= count) throw Error("the record names a message that its Protobuf schema lacks");
      return static_cast<int>(number);
    };
    const int depth = take(100);  // An empty path stands for the first message.
    const pb::Descriptor* message = file_->message_type(depth == 0 ? 0 : take(file_->message_type_count()));
    for (int level = 1; level < depth; ++level) message = message->nested_type(take(message->nested_type_count()));
    return TypeOf(*message);
  }

  const MessageType& TypeNamed(const std::string& name) const override {
    std::vector<std::string> names;
    for (int i = 0; i < file_->message_type_count(); ++i) {
      const pb::Descriptor& message = *file_->message_type(i);
      if (name.empty() || name == names.emplace_back(message.name()) || name == message.full_name())
        return TypeOf(message);
    }
    throw Error::Usage(fmt::format("the Protobuf schema has no message {}", name),
                       SuggestAmong(name, names, "messages"));
  }

 private:
  const MessageType& TypeOf(const pb::Descriptor& message) const {
    const std::scoped_lock lock(mutex_);
    std::unique_ptr<MessageType>& type = types_[&message];
    if (!type) type = ProtobufTypeOf(message);
    return *type;
  }

  ProtoFiles files_;
  pb::DescriptorPoolDatabase well_known_{*pb::DescriptorPool::generated_pool()};
  pb::compiler::SourceTreeDescriptorDatabase database_{&files_, &well_known_};
  pb::DescriptorPool pool_{&database_, database_.GetValidationErrorCollector()};
  const pb::FileDescriptor* file_ = nullptr;
  mutable std::mutex mutex_;
  mutable std::map<const pb::Descriptor*, std::unique_ptr<MessageType>> types_;
};

}  // namespace

std::unique_ptr<WriterSchema> CompileProtobuf(
    const std::vector<SchemaText>& texts,
    const std::function<std::optional<std::string>(const std::string&)>& find_import) {
  return std::make_unique<ProtobufSchema>(texts, find_import);
}

}  // namespace meltrun::ingest
