#pragma once

#include <aws/core/utils/xml/XmlSerializer.h>

#include <optional>
#include <string>
#include <vector>

namespace meltrun::storage {

// The parsed body of an S3 response. A body that is not XML has no elements.
class XmlBody {
 public:
  explicit XmlBody(const std::string& body);

  // The text of every element at `path` below the root.
  std::vector<std::string> Texts(const std::vector<const char*>& path) const;
  // The text of the root's first child called `name`, or "" if there is no such child.
  std::string Text(const char* name) const;

 private:
  std::optional<Aws::Utils::Xml::XmlDocument> document_;
};

}  // namespace meltrun::storage
