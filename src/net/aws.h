#pragma once

#include <string>

#include "base/properties.h"

namespace meltrun::net {

// AWS credentials.
struct AwsKeys {
  std::string id;
  std::string secret;
  std::string session_token;  // Empty unless the credentials are temporary.
};

// Returns the credentials in the properties `PREFIX.access-key-id` and so on, or else those of AWS's default provider
// chain: environment variables, profiles, SSO, web identity, and container or instance roles. Call it for each request,
// because credentials expire. Throws if none are found.
AwsKeys FindAwsKeys(const Properties& properties, const std::string& prefix);
// Returns the region from the first of these that has one: the property `name`, the property `client.region`, the
// environment, the AWS profile. The default is us-east-1.
std::string FindAwsRegion(const Properties& properties, std::string_view name);

}  // namespace meltrun::net
