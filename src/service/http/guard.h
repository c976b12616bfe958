#pragma once

#include "service/http/route.h"

namespace meltrun::service {

// Authorizes HTTP requests. If no token is set, the user who runs the server may do anything, and the machine's other
// users may only read its metrics. Requests from other sites' web pages are always refused.
struct Guard {
  std::string token;       // Allows everything.
  std::string read_token;  // Allows reading.
  // The names allowed in the Host and Origin headers. Host may also be localhost or an IP address.
  std::vector<std::string> hosts;
  // The name that the server listens on. It is allowed as Host, but pages on its other ports count as other sites.
  std::string own_host;

  bool has_token() const { return !token.empty() || !read_token.empty(); }
  // Returns the access that the caller was found to have. Throws an HttpError if that is less than `needed`.
  Access Admit(const net::Call& call, Access needed) const;
};

// Whether only this machine can reach `host`.
bool IsLoopback(const std::string& host);
// Throws a usage error if other machines can reach `host` and the guard has no token.
void RequireTokenUnlessLoopback(const std::string& host, const Guard& guard);

}  // namespace meltrun::service
