#include "remote/replies.h"

#include <fmt/format.h>

#include <set>

#include "ckpt/error.h"
#include "container/json_values.h"
#include "remote/address.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt::remote {
namespace {

/// What lies between the next `open` and `close`. All up to there is taken off `text`.
std::optional<std::string_view> take_between(std::string_view& text, std::string_view open,
                                             std::string_view close) {
  const std::size_t start = text.find(open);
  const std::size_t end = start == text.npos ? start : text.find(close, start + open.size());
  if (end == text.npos) return std::nullopt;
  const std::string_view inside = text.substr(start + open.size(), end - start - open.size());
  text.remove_prefix(end + close.size());
  return inside;
}

std::string without_entities(std::string_view markup) {
  std::string text(markup);
  for (const auto& [entity, letter] :
       {std::pair("&lt;", "<"), std::pair("&gt;", ">"), std::pair("&quot;", "\""), std::pair("&#34;", "\""),
        std::pair("&apos;", "'"), std::pair("&#39;", "'"), std::pair("&amp;", "&")})
    text = replace_all(text, entity, letter);
  return text;
}

[[noreturn]] void refuse_listing() {
  throw Error("the server's list of its files is malformed", Hint{"check the endpoint, or name one file"});
}

}  // namespace

std::optional<std::uint64_t> parse_size(std::string_view text) {
  const std::optional<std::int64_t> number = parse_integer(text);
  if (!number || *number < 0) return std::nullopt;
  return *number;
}

std::optional<ContentRange> parse_content_range(std::string_view header) {
  const std::vector<std::string_view> parts = split(header, " -/");
  if (parts.size() != 4 || parts[0] != "bytes") return std::nullopt;
  const auto first = parse_size(parts[1]);
  const auto last = parse_size(parts[2]);
  const auto size = parse_size(parts[3]);
  if (!first || !last || *last < *first || (size && *last >= *size)) return std::nullopt;
  return ContentRange{{*first, *last + 1}, size};
}

std::string bare_etag(std::string_view etag) {
  return replace_all(etag.substr(etag.starts_with("W/") ? 2 : 0), "\"", "");
}

std::optional<std::int64_t> seconds_to_wait(const Response& response) {
  if (const auto seconds = parse_size(response.header("retry-after"))) return *seconds;
  const std::string limit = response.status == 429 ? response.header("ratelimit") : "";
  for (const std::string_view field : split(limit, "; ")) {
    if (field.starts_with("t=")) return parse_size(field.substr(2));
  }
  return std::nullopt;
}

std::string next_page_in(std::string_view link) {
  while (const auto url = take_between(link, "<", ">")) {
    if (contains(link.substr(0, link.find('<')), "next")) return std::string(*url);
  }
  return "";
}

void check_listing_size(std::uint64_t bytes) {
  if (bytes > max_json_bytes)
    throw Error("the server's list of its files is longer than the limit of 100 MB");
}

void check_page_count(std::size_t pages) {
  constexpr std::size_t most_pages = 1000;
  if (pages >= most_pages)
    throw Error("the server's list of its files has more pages than the limit of 1,000",
                Hint{"name the model's own folder"});
}

ListingPage parse_hub_tree(const std::string& json) {
  const Value entries = json.starts_with('[') ? parse_json(json) : Value();
  if (!entries.sequence()) refuse_listing();
  ListingPage page;
  for (const Value& entry : entries.sequence()->items) {
    if (entry["type"].text() == "directory") continue;
    const std::int64_t size = entry["size"].integer().value_or(-1);
    if (!entry["path"].text() || size < 0) refuse_listing();
    page.files.push_back(
        {std::string(*entry["path"].text()), static_cast<std::uint64_t>(size),
         std::string(entry["lfs"]["oid"].text().value_or(entry["oid"].text().value_or("")))});
  }
  return page;
}

std::string xml_text(std::string_view xml, std::string_view tag) {
  return without_entities(
      take_between(xml, fmt::format("<{}>", tag), fmt::format("</{}>", tag)).value_or(""));
}

ListingPage parse_s3_listing(std::string_view xml) {
  ListingPage page{.next = xml_text(xml, "NextContinuationToken")};
  if (!contains(xml, "</ListBucket") || (xml_text(xml, "IsTruncated") == "true" && page.next.empty()))
    refuse_listing();
  const bool is_encoded = xml_text(xml, "EncodingType") == "url";
  while (const auto object = take_between(xml, "<Contents>", "</Contents>")) {
    const std::string key = xml_text(*object, "Key");
    const auto size = parse_size(xml_text(*object, "Size"));
    if (!size) refuse_listing();
    page.files.push_back({is_encoded ? percent_decoded(replace_all(key, "+", " ")) : key, *size,
                          bare_etag(xml_text(*object, "ETag"))});
  }
  return page;
}

std::vector<std::string> names_in_index_page(std::string_view html) {
  std::set<std::string> names;
  while (auto link = take_between(html, "href=\"", "\"")) {
    if (link->starts_with("./")) link->remove_prefix(2);
    const std::string name = percent_decoded(without_entities(*link));
    const std::string_view bare =
        std::string_view(name).substr(0, name.size() - (name.ends_with('/') ? 1 : 0));
    if (link->find_first_of("?#") == link->npos && !link->starts_with("mailto:") &&
        !link->starts_with("javascript:") && !contains(bare, "/") && !is_one_of(bare, {"", ".", ".."}))
      names.insert(name);
  }
  return {names.begin(), names.end()};
}

}  // namespace ckpt::remote
