#pragma once

#include "pgwire/channel.h"
#include "pgwire/scram.h"
#include "pgwire/settings.h"

// The messages that start a connection.
namespace meltrun::pgwire {

// A client's first message.
struct Startup {
  enum class Kind { kLogin, kTlsRequest, kGssRequest, kCancel };

  // Throws an Error if the message is malformed.
  static Startup Read(Channel& channel);

  Kind kind = Kind::kLogin;
  Properties parameters;   // Of kLogin.
  std::string cancel_key;  // Of kCancel: the process id and the secret of the session that is meant.
};

// The settings that a client starts with, its user and database among them. Throws an SqlError for a bad one.
Settings SettingsOf(const Startup& startup);

// Has the client prove that it has a password, and returns which. Throws an SqlError if it has none of them.
size_t Authenticate(Channel& channel, Scram& scram);

}  // namespace meltrun::pgwire
