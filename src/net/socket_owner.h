#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace meltrun::net {

struct Endpoint {
  std::string address;  // Numeric, of IPv4 or IPv6.
  int port = 0;
};

// The user whose process holds the `client` end of a TCP connection within this machine, as the kernel knows it. Empty
// if that end is on another machine, or has been closed.
std::optional<uid_t> SocketOwner(const Endpoint& client, const Endpoint& server);

}  // namespace meltrun::net
