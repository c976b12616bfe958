#include "storage/xml.h"

#include <span>

namespace meltrun::storage {
namespace {

void CollectTexts(const Aws::Utils::Xml::XmlNode& node, std::span<const char* const> path,
                  std::vector<std::string>& texts) {
  if (path.empty()) return texts.push_back(Aws::Utils::Xml::DecodeEscapedXmlText(node.GetText()));
  for (auto child = node.FirstChild(path[0]); !child.IsNull(); child = child.NextNode(path[0])) {
    CollectTexts(child, path.subspan(1), texts);
  }
}

}  // namespace

XmlBody::XmlBody(const std::string& body) {
  if (!body.empty()) document_.emplace(Aws::Utils::Xml::XmlDocument::CreateFromXmlString(body));
}

std::vector<std::string> XmlBody::Texts(const std::vector<const char*>& path) const {
  std::vector<std::string> texts;
  if (document_ && document_->WasParseSuccessful() && !document_->GetRootElement().IsNull())
    CollectTexts(document_->GetRootElement(), path, texts);
  return texts;
}

std::string XmlBody::Text(const char* name) const {
  const std::vector<std::string> texts = Texts({name});
  return texts.empty() ? "" : texts[0];
}

}  // namespace meltrun::storage
