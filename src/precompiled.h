// Headers that nearly every file needs, compiled once. Files still include what they use.
#pragma once

#include <arrow/api.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <future>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>
#include <set>
