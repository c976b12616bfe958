#pragma once

#include <string>

#include "base/properties.h"

namespace meltrun::net {

struct AwsKeys {
  std::string id;
  std::string secret;
  std::string session_token;
};

// From the properties `PREFIX.access-key-id` and so on, or else from AWS's usual chain: variables, profiles, SSO, web
// identity, a container's or an instance's role. Ask for each request, as they expire. Throws if there are none.
AwsKeys FindAwsKeys(const Properties& properties, const std::string& prefix);
// From the property `name`, `client.region`, the variables or the profile; us-east-1 if none has one.
std::string FindAwsRegion(const Properties& properties, std::string_view name);

}  // namespace meltrun::net
