#include "cli/config.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <simdjson.h>

#include <array>
#include <toml.hpp>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/listening.h"
#include "cli/pipeline_options.h"

namespace meltrun::cli {
namespace {

using Toml = toml::ordered_value;

// "--cache-dir" is cache_dir, and "SOURCE" is source.
std::string KeyFor(const Option& option) {
  return absl::AsciiStrToLower(absl::StrReplaceAll(absl::StripPrefix(option.name, "--"), {{"-", "_"}}));
}

std::string ConfigText(const std::filesystem::path& path) {
  if (!std::filesystem::exists(path)) {
    throw Error(fmt::format("there is no file {}", path.native()),
                "Write one like examples/meltrun.toml, or give the path of yours.", ErrorKind::kNotFound);
  }
  File file(path, O_RDONLY);
  std::string text;
  std::array<char, 4 * kKiB> piece{};
  while (const size_t count = file.ReadSome(piece)) {
    if (std::ssize(text.append(piece.data(), count)) >= 4 * kMiB)
      throw Error::Usage(fmt::format("{} is too large to be a configuration", path.native()));
  }
  if (text.contains('\0') || !simdjson::validate_utf8(text))
    throw Error::Usage(fmt::format("{} is not UTF-8 text", path.native()), "Save it as UTF-8.");
  return text;
}

}  // namespace

class Config::Document {
 public:
  explicit Document(const std::filesystem::path& path) : path_(path) {
    auto parsed = toml::try_parse_str<toml::ordered_type_config>(ConfigText(path));
    if (parsed.is_ok()) {
      root = std::move(parsed.as_ok());
      if (!root.contains("version") || (root.at("version").is_integer() && root.at("version").as_integer() == 1))
        return;
      throw Error::Usage(fmt::format("{}: this meltrun knows only version = 1", PlaceOf(root.at("version"))),
                         "Upgrade meltrun.");
    }
    // The library's own message quotes the line, which may hold a secret.
    const toml::error_info& error = parsed.as_err().at(0);
    const std::string line =
        error.locations().empty() ? "" : fmt::format(" line {}", error.locations()[0].first.first_line_number());
    std::string_view title = error.title();
    if (title.starts_with("toml::") && title.contains(": ")) title.remove_prefix(title.find(": ") + 2);
    throw Error::Usage(fmt::format("{}{} is not TOML: {}", path.native(), line, title),
                       "Write each setting once, like name = \"text\", with straight quotes around text.");
  }

  std::string PlaceOf(const Toml& value) const {
    return fmt::format("{} line {}", path_.native(), value.location().first_line_number());
  }

  // The tables of `[[name]]`, or the one of `[name]`.
  std::vector<const Toml*> Sections(const Toml& parent, const std::string& name) const {
    std::vector<const Toml*> sections;
    if (!parent.contains(name)) return sections;
    const Toml& value = parent.at(name);
    if (value.is_array())
      sections.assign_range(value.as_array() | std::views::transform([](const Toml& one) { return &one; }));
    if (!value.is_array()) sections.push_back(&value);
    if (std::ranges::all_of(sections, &Toml::is_table)) return sections;
    throw Error::Usage(fmt::format("{}: {} must be a section", PlaceOf(value), name));
  }

  // `inner` names the sections within it. Options that `arguments` has already are not read, but for repeated ones.
  void Read(const Toml& section, const std::vector<Option>& options, std::vector<std::string> inner,
            Arguments& arguments) const {
    for (const Option& option : options) arguments.AddWeaker(option.name, {});
    for (const auto& [key, value] : section.as_table()) {
      if (std::ranges::contains(inner, key)) continue;
      const auto option = std::ranges::find(options, key, KeyFor);
      if (option == options.end()) {
        inner.append_range(options | std::views::transform(KeyFor));
        throw Error::Usage(fmt::format("{}: there is no key {} here", PlaceOf(value), Excerpt(key)),
                           SuggestAmong(key, inner, "keys"));
      }
      if (arguments.Has(option->name) && option->placeholder != kPairs) continue;
      const std::string label = fmt::format("{}: {}", PlaceOf(value), key);
      std::vector<std::string> values = At(label, [&] { return ValuesOf(*option, value); });
      // Beside a REST catalog, the warehouse may be a name.
      if (key != "warehouse" || !arguments.Text("--catalog").starts_with("http")) {
        for (std::string& text : values) text = At(label, [&] { return ResolvePath(*option, text); });
      }
      arguments.AddWeaker(option->name, values, label);
    }
  }

  Toml root;

 private:
  static constexpr std::string_view kPairs = "NAME=VALUE";

  static std::string Expanded(std::string_view text) {
    std::string expanded;
    for (size_t start = 0; (start = text.find("${")) != std::string_view::npos;) {
      const size_t end = text.find('}', start);
      if (end == std::string_view::npos) throw Error::Usage("a ${ is not closed");
      const std::string name(text.substr(start + 2, end - start - 2));
      const char* value = std::getenv(name.c_str());
      if (value == nullptr) throw Error::Usage(fmt::format("the environment variable {} is not set", name));
      expanded.append(text.substr(0, start)).append(value);
      text.remove_prefix(end + 1);
    }
    return expanded.append(text);
  }

  static std::string TextOf(const Toml& value) {
    if (value.is_string()) return Expanded(value.as_string());
    if (value.is_integer()) return std::to_string(value.as_integer());
    if (value.is_floating()) return fmt::to_string(value.as_floating());
    if (value.is_boolean()) return value.as_boolean() ? "true" : "false";
    throw Error::Usage("it takes one text or number");
  }

  static std::string ListText(const Toml& value) {
    return value.is_array() ? fmt::to_string(fmt::join(value.as_array() | std::views::transform(TextOf), ","))
                            : TextOf(value);
  }

  // A dotted name without quotes is a table within a table.
  static void AddPairs(const std::string& prefix, const Toml& table, std::vector<std::string>& pairs) {
    for (const auto& [name, value] : table.as_table()) {
      if (value.is_table()) {
        AddPairs(prefix + name + ".", value, pairs);
      } else {
        pairs.push_back(prefix + name + "=" + ListText(value));
      }
    }
  }

  static std::vector<std::string> ValuesOf(const Option& option, const Toml& value) {
    std::vector<std::string> values;
    if (option.name.starts_with('-') && option.placeholder.empty() && !value.is_boolean())
      throw Error::Usage("it takes true or false, without quotes");
    if (option.placeholder == kPairs && value.is_table()) {
      AddPairs("", value, values);
    } else if (value.is_array() && (option.count == Option::kRepeated || option.count == Option::kOneOrMore)) {
      values.assign_range(value.as_array() | std::views::transform(TextOf));
    } else {
      values.push_back(TextOf(value));
    }
    return values;
  }

  // Makes a relative path start from the file's folder. Any other value stays as it is.
  std::string ResolvePath(const Option& option, const std::string& text) const {
    const std::filesystem::path folder = path_.parent_path();
    if (option.path == Option::Path::kNo || !text.starts_with(option.path_prefix)) return text;
    if (!option.path_prefix.empty())
      return option.path_prefix + (folder / text.substr(option.path_prefix.size())).native();
    if (option.path == Option::Path::kOrTableName && !text.contains('/') && !std::filesystem::exists(folder / text))
      return text;
    if (text.empty()) throw Error::Usage("it is empty");
    if (text.starts_with("~/")) return Expanded("${HOME}") + text.substr(1);
    return text == "-" || text.contains(":/") ? text : (folder / text).native();
  }

  std::filesystem::path path_;
};

Config::Config(const std::filesystem::path& path) : document_(std::make_shared<const Document>(path)) {}

Config Config::IfPresent() { return std::filesystem::exists(kDefaultPath) ? Config(kDefaultPath) : Config(); }

void Config::AddGlobalOptions(Arguments& given) const {
  if (!document_) return;
  // The catalog comes first, since it decides what the warehouse is.
  const Toml& root = document_->root;
  if (root.contains("catalog"))
    document_->Read(Toml(Toml::table_type{{"catalog", root.at("catalog")}}), Session::Options(), {}, given);
  std::vector<Option> options = Session::Options();
  options.append_range(ListeningOptionList());
  document_->Read(root, options, {"version", "pipeline", "optimizer"}, given);
}

Arguments Config::Keys(const std::vector<Option>& options) const {
  Arguments arguments;
  document_->Read(document_->root, options, {"version"}, arguments);
  return arguments;
}

std::vector<PipelineArguments> Config::Pipelines() const {
  std::vector<PipelineArguments> pipelines;
  if (!document_) return pipelines;
  const std::vector<Option> options = PipelineOptionList();
  for (const Toml* pipeline : document_->Sections(document_->root, "pipeline")) {
    const std::vector<const Toml*> routes = document_->Sections(*pipeline, "route");
    PipelineArguments& given = pipelines.emplace_back();
    for (size_t i = 0; i < std::max<size_t>(1, routes.size()); ++i) {
      Arguments& arguments = given.routes.emplace_back();
      if (!routes.empty()) document_->Read(*routes[i], options, {}, arguments);
      for (const Option& option : options) {
        if (routes.size() > 1 && option.is_pipeline_wide && arguments.Has(option.name))
          throw Error::Usage(arguments.LabelOf(option.name) + " is the same for all routes",
                             "Move it up to the [[pipeline]].");
      }
      document_->Read(*pipeline, options, {"route"}, arguments);
      for (const Option& option : options) {
        if ((option.count != Option::kRequired && option.count != Option::kOneOrMore) || arguments.Has(option.name))
          continue;
        const bool is_of_route = routes.size() > 1 && !option.is_pipeline_wide;
        throw Error::Usage(fmt::format("{}: the {} has no {}", document_->PlaceOf(is_of_route ? *routes[i] : *pipeline),
                                       is_of_route ? "route" : "pipeline", KeyFor(option)));
      }
    }
    if (routes.size() <= 1) given.own = given.routes[0];
    if (routes.size() > 1) document_->Read(*pipeline, options, {"route"}, given.own);
  }
  return pipelines;
}

Arguments Config::Optimizer(const std::vector<Option>& options) const {
  Arguments arguments;
  for (const Option& option : options) arguments.AddWeaker(option.name, {});
  if (!document_) return arguments;
  const std::vector<const Toml*> sections = document_->Sections(document_->root, "optimizer");
  if (sections.size() > 1)
    throw Error::Usage(fmt::format("{}: there can be only one [optimizer]", document_->PlaceOf(*sections[1])));
  for (const Toml* section : sections) document_->Read(*section, options, {"group"}, arguments);
  return arguments;
}

bool Config::OptimizerHas(const std::string& key) const {
  return document_ && std::ranges::any_of(document_->Sections(document_->root, "optimizer"),
                                          [&](const Toml* section) { return section->contains(key); });
}

std::vector<Arguments> Config::Groups(const std::vector<Option>& options) const {
  std::vector<Arguments> groups;
  if (!document_) return groups;
  for (const Toml* optimizer : document_->Sections(document_->root, "optimizer")) {
    for (const Toml* group : document_->Sections(*optimizer, "group"))
      document_->Read(*group, options, {}, groups.emplace_back());
  }
  return groups;
}

}  // namespace meltrun::cli
