#include "service/http/route.h"

#include <simdjson.h>

namespace meltrun::service {

Json RoutedRequest::Body() const {
  constexpr size_t kDepthMax = 200;  // Copying a document recurses.
  if (call.body.empty()) return Json::object();
  simdjson::dom::parser parser;
  simdjson::error_code failure = parser.allocate(call.body.size(), kDepthMax);
  if (failure == simdjson::SUCCESS) failure = parser.parse(call.body.data(), call.body.size()).get_object().error();
  if (failure != simdjson::SUCCESS)
    throw Error::Usage(std::string("the body is not a JSON object: ") + simdjson::error_message(failure));
  return ParseJson(call.body);
}

HttpError HttpError::For(const Error& error) {
  if (const auto* refusal = dynamic_cast<const HttpError*>(&error)) return *refusal;
  const auto as = [&](int status, const char* type) { return HttpError(status, type, error.what(), error.hint()); };
  switch (error.kind()) {
    case ErrorKind::kUsage: return as(400, "BadRequestException");
    case ErrorKind::kNotFound: return as(404, "NotFoundException");
    case ErrorKind::kOvertaken: return as(409, "CommitFailedException");
    case ErrorKind::kUncertain: return as(500, "CommitStateUnknownException");
    case ErrorKind::kOutage: return as(503, "ServiceUnavailableException");
    default: return as(500, "InternalServerError");
  }
}

net::Reply HttpError::ToReply() const {
  const std::string message = Explanation(". ");
  net::Reply reply = JsonReply({{"error", {{"message", message}, {"type", type_}, {"code", status_}}}}, status_);
  if (status_ == 401) reply.headers["WWW-Authenticate"] = "Bearer";
  return reply;
}

net::Reply JsonReply(const Json& body, int status) { return {status, JsonText(body)}; }

}  // namespace meltrun::service
