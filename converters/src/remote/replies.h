#pragma once

// Reads what servers say. Nothing here touches the network.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "remote/connection.h"

namespace ckpt::remote {

struct ContentRange : ByteRange {
  /// Of the whole file, if the server knows it.
  std::optional<std::uint64_t> size;
};

/// Null unless the header is one range of bytes.
std::optional<ContentRange> parse_content_range(std::string_view header);
std::optional<std::uint64_t> parse_size(std::string_view text);
/// Without quotes, and without the mark of a weak one.
std::string bare_etag(std::string_view etag);
/// From `Retry-After`, or the Hub's `RateLimit`.
std::optional<std::int64_t> seconds_to_wait(const Response& response);
/// The URL of the next page in a `Link` header. Empty after the last.
std::string next_page_in(std::string_view link);

struct ListedFile {
  std::string name;
  std::uint64_t size = 0;
  std::string etag;
};

struct ListingPage {
  std::vector<ListedFile> files;
  /// S3's token for the next page. Empty after the last.
  std::string next;
};

void check_listing_size(std::uint64_t bytes);
void check_page_count(std::size_t pages);
ListingPage parse_hub_tree(const std::string& json);
ListingPage parse_s3_listing(std::string_view xml);
/// The text of the first such element.
std::string xml_text(std::string_view xml, std::string_view tag);
/// What a web server's page of a folder links to directly inside it. Subfolders end in a slash.
std::vector<std::string> names_in_index_page(std::string_view html);

}  // namespace ckpt::remote
