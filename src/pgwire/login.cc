#include "pgwire/login.h"

#include <absl/strings/str_replace.h>
#include <re2/re2.h>

#include "base/text.h"
#include "net/wire_reader.h"
#include "pgwire/messages.h"

namespace meltrun::pgwire {
namespace {

constexpr Millis kLoginTimeout = std::chrono::seconds(10);

// What stands in the place of the protocol's version in the first messages that are no logins.
constexpr uint32_t kCancelCode = 80'877'102;
constexpr uint32_t kTlsCode = 80'877'103;
constexpr uint32_t kGssCode = 80'877'104;
constexpr uint32_t kProtocolVersion = 3U << 16U;

// The steps of an Authentication message.
constexpr int kSaslStart = 10;
constexpr int kSaslContinue = 11;
constexpr int kSaslFinal = 12;

std::string ReadSaslResponse(Channel& channel) {
  channel.Flush();
  Allowance allowance(kLoginMessageBytesMax);
  const std::optional<Message> message = channel.Read(allowance, kLoginMessageBytesMax, kLoginTimeout);
  if (!message || message->type == 'X') throw net::Disconnected();
  if (message->type != 'p') throw SqlError(state::kProtocolViolation, "expected SASL response");
  return message->body;
}

// `options` is like "-c search_path=shop --statement-timeout=5s". A backslash escapes a space.
void ApplyCommandLine(std::string_view options, Settings& settings) {
  static const RE2 kOption(R"(\s*(?:-c\s*|--)([\w.-]+)=((?:\\.|[^\s\\])*)\s*)");
  static const RE2 kEscape(R"(\\(.))");
  for (std::string name, value; RE2::Consume(&options, kOption, &name, &value);) {
    RE2::GlobalReplace(&value, kEscape, R"(\1)");
    settings.Set(absl::StrReplaceAll(name, {{"-", "_"}}), value);
  }
  if (!options.empty())
    throw SqlError(state::kSyntaxError, "invalid command-line argument for server process: " + Excerpt(options),
                   "Write each option like -c search_path=shop.");
}

}  // namespace

Startup Startup::Read(Channel& channel) {
  const std::optional<Message> message = channel.ReadStartup(kLoginTimeout);
  if (!message) throw net::Disconnected();
  net::WireReader fields(message->body);
  const auto version = fields.Take<uint32_t>();
  if (version == kCancelCode) return {.kind = Kind::kCancel, .cancel_key = std::string(fields.rest())};
  if (version == kTlsCode || version == kGssCode) return {version == kTlsCode ? Kind::kTlsRequest : Kind::kGssRequest};
  if (version >> 16U != kProtocolVersion >> 16U)
    throw SqlError(state::kFeatureNotSupported, "unsupported frontend protocol: the server speaks 3.0");
  Startup startup;
  std::vector<std::string_view> extensions;
  for (std::string_view name; !(name = fields.Name()).empty();) {
    const std::string value = AsUtf8(fields.Name());
    if (name.starts_with("_pq_.")) {
      extensions.push_back(name);
    } else {
      startup.parameters[AsUtf8(name)] = value;
    }
  }
  if (version != kProtocolVersion || !extensions.empty()) {
    MessageWriter negotiation(channel.output(), 'v');
    negotiation.Int32(kProtocolVersion).Int32(extensions.size());
    for (const std::string_view name : extensions) negotiation.String(name);
  }
  return startup;
}

Settings SettingsOf(const Startup& startup) {
  const std::string user = TextProperty(startup.parameters, "user");
  if (user.empty()) throw SqlError(state::kInvalidAuthorization, "no user name specified in startup packet");
  const std::string database = TextProperty(startup.parameters, "database");
  Settings settings({{kUserName, user}, {kDatabaseName, database.empty() ? user : database}});
  ApplyCommandLine(TextProperty(startup.parameters, "options"), settings);
  for (const auto& [name, value] : startup.parameters) {
    if (name == "replication" && ParseBoolean(name, value == "database" ? "on" : value))
      throw SqlError(state::kFeatureNotSupported, "this server does not replicate");
    // psql proposes its terminal's encoding, and goes on with the one that the server reports.
    if (name != "user" && name != "database" && name != "options" && name != "replication" && name != "client_encoding")
      settings.Set(name, value);
  }
  return settings;
}

size_t Authenticate(Channel& channel, Scram& scram) {
  {
    MessageWriter offer(channel.output(), 'R');
    offer.Int32(kSaslStart);
    for (const std::string& mechanism : scram.Mechanisms()) offer.String(mechanism);
    offer.String("");
  }
  const std::string first = ReadSaslResponse(channel);
  net::WireReader fields(first);
  const std::string_view mechanism = fields.Name();
  const std::string challenge = scram.Challenge(mechanism, fields.Bytes(fields.Take<uint32_t>()));
  MessageWriter(channel.output(), 'R').Int32(kSaslContinue).Bytes(challenge);
  const std::optional<Scram::Success> success = scram.Verify(ReadSaslResponse(channel));
  if (!success)
    throw SqlError(state::kInvalidPassword, "password authentication failed",
                   "The password is the server's MELTRUN_TOKEN or MELTRUN_READ_TOKEN.");
  MessageWriter(channel.output(), 'R').Int32(kSaslFinal).Bytes(success->last_message);
  return success->password;
}

}  // namespace meltrun::pgwire
