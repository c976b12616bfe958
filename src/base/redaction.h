#pragma once

#include <string>

#include "base/error.h"

namespace meltrun {

// The start of an error message, up to where it may show a value of a record. Use it for every message that is stored.
//
// It keeps only what it recognises: the place, lower-case words, and a name or number after a word like "column" or
// "offset". Anything else ends the text with "...", so a message must not show a value as a bare word: quote it.
std::string WithoutValues(std::string_view message);

// The same, but the message stays whole if it is about a server or a missing file, where no record is involved.
std::string WithoutValues(const Error& error);

}  // namespace meltrun
