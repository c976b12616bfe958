#include "service/queries/protocol.h"

#include "base/bytes.h"

// NOLINTBEGIN(readability-identifier-naming)
namespace meltrun::pgwire {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Column, name, type, length, modifier)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Parameter, type, is_binary, is_null, value)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RowFormat, kind, codes, has_header, delimiter, quote, escape, null_text,
                                   quoted_columns)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Query, text, parameters, settings, format, promised_columns, may_change_views,
                                   transaction, transaction_start_us)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Reply, columns, parameter_types, cursor, notices, changed_settings)
}  // namespace meltrun::pgwire

namespace meltrun::service {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Job, kind, id, cursor, query, memory_bytes, rows_max)
// NOLINTEND(readability-identifier-naming)

// The header is MessagePack, whose strings may hold any bytes.
std::string FrameOf(const Json& header, std::string_view payload) {
  std::string packed;
  Json::to_msgpack(header, packed);
  std::string frame;
  AppendLittle<uint64_t>(frame, packed.size());
  AppendLittle<uint64_t>(frame, payload.size());
  return std::move(frame.append(packed).append(payload));
}

std::string FrameOf(const Job& job) { return FrameOf(Json(job)); }

std::string FrameOf(const JobResult& result) {
  Json header = {
      {"reply", result.reply}, {"usage", result.usage.counts}, {"holds_transaction", result.holds_transaction}};
  if (result.error) header["error"] = Json::array({result.error->code(), result.error->what(), result.error->hint()});
  return FrameOf(header, result.reply.rows);
}

std::optional<FrameReader::Frame> FrameReader::Take() {
  constexpr size_t kLengthsSize = 2 * sizeof(uint64_t);
  const std::string_view bytes = bytes_;
  if (bytes.size() < kLengthsSize) return std::nullopt;
  const auto header_size = LoadLittle<uint64_t>(bytes);
  const auto payload_size = LoadLittle<uint64_t>(bytes.substr(sizeof(uint64_t)));
  const size_t size = kLengthsSize + header_size + payload_size;
  if (bytes.size() < size) return std::nullopt;
  Frame frame{Json::from_msgpack(bytes.substr(kLengthsSize, header_size)),
              std::string(bytes.substr(kLengthsSize + header_size, payload_size))};
  std::string(bytes.substr(size)).swap(bytes_);
  return frame;
}

Job JobIn(const FrameReader::Frame& frame) { return frame.header.get<Job>(); }

JobResult ResultIn(FrameReader::Frame frame) {
  JobResult result{.reply = frame.header.at("reply"),
                   .usage = {frame.header.at("usage")},
                   .holds_transaction = frame.header.at("holds_transaction")};
  result.reply.rows = std::move(frame.payload);
  if (const Json* error = FindMember(frame.header, "error"))
    result.error.emplace(error->at(0).get<std::string>(), error->at(1).get<std::string>(),
                         error->at(2).get<std::string>());
  return result;
}

}  // namespace meltrun::service
