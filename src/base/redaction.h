#pragma once

#include <string>

#include "base/error.h"

namespace meltrun {

// Truncates an error message before the first word that may be a value from a record. Use it for every message that is
// stored.
//
// It keeps only what it recognises: the location prefix, lower-case words, and a name or number after a word like
// "column" or "offset". Anything else ends the text with "...". A value written as a bare word would be kept, so
// messages must quote values.
std::string WithoutValues(std::string_view message);

// Redacts the message of `error` in the same way, unless its kind says that no record is involved, as with an outage or
// a missing file.
std::string WithoutValues(const Error& error);

}  // namespace meltrun
