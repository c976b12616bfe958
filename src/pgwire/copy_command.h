#pragma once

#include "pgwire/command.h"
#include "pgwire/lexer.h"

namespace meltrun::pgwire {

// Parses what follows the word COPY. Throws an SqlError unless it copies to STDOUT.
Command ParseCopy(Lexer& sql);

}  // namespace meltrun::pgwire
