#pragma once

#include "service/http/route.h"

namespace meltrun::service {

// Decides who may do what. Without a token, the user who runs the server may do anything, and the machine's other users
// may only read its metrics. Pages of other sites may do nothing.
struct Guard {
  std::string token;
  std::string read_token;
  std::vector<std::string> hosts;  // Names that it may be called by, besides localhost and addresses.
  std::string own_host;            // One more, but pages on its other ports are foreign.

  bool has_token() const { return !token.empty() || !read_token.empty(); }
  // Throws a Refusal unless the call has the access `needed`. Returns what it was found to have.
  Access Admit(const net::Call& call, Access needed) const;
};

bool IsLoopback(const std::string& host);

}  // namespace meltrun::service
