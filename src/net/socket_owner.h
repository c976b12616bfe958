#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace meltrun::net {

// One end of a TCP connection.
struct Endpoint {
  std::string address;  // A numeric IPv4 or IPv6 address.
  int port = 0;
};

// Asks the kernel which user owns the `client` end of a TCP connection. Returns nullopt if that end is on another
// machine or has been closed.
std::optional<uid_t> SocketOwner(const Endpoint& client, const Endpoint& server);

}  // namespace meltrun::net
