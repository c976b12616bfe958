#pragma once

#include "connectors/postgres/scope.h"

namespace meltrun::ingest::postgres {

// Returns a script for psql that gives the source all the settings, and the session's user all the rights, that a
// mirror of these scopes lacks. Empty if it lacks none. It changes nothing itself.
std::string SetupScriptFor(Database& database, const Address& address, const std::vector<Scope>& scopes);

}  // namespace meltrun::ingest::postgres
