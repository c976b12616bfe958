#pragma once

#include <aws/core/utils/xml/XmlSerializer.h>

#include <optional>
#include <string>
#include <vector>

namespace meltrun::storage {

// The body of one of S3's answers. One that is not XML has no elements.
class XmlBody {
 public:
  explicit XmlBody(const std::string& body);

  // Of the elements at `path` below the root.
  std::vector<std::string> Texts(const std::vector<const char*>& path) const;
  // Of the root's first child with that name. Empty if it has none.
  std::string Text(const char* name) const;

 private:
  std::optional<Aws::Utils::Xml::XmlDocument> document_;
};

}  // namespace meltrun::storage
