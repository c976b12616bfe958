#pragma once

#include "connectors/connector_kind.h"

namespace meltrun::ingest::postgres {

// The kind of source that mirrors a database at a postgres:// address.
ConnectorKind PostgresConnectorKind();

}  // namespace meltrun::ingest::postgres
