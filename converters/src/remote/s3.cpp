// S3, and the stores that speak its protocol. libcurl signs the requests. Its older releases sign a URL as it
// is spelled, so each is written here in the canonical form: all encoded, and with the query in order.

#include <fmt/format.h>

#include "remote/address.h"
#include "remote/aws_settings.h"
#include "remote/ranged_file.h"
#include "remote/replies.h"
#include "remote/store.h"
#include "support/strings.h"

namespace ckpt::remote {
namespace {

/// It may go into a host's name or a message.
bool is_plain_word(const std::string& word) { return !word.empty() && percent_encoded(word) == word; }

Error s3_refusal(const Response& response, bool is_signed) {
  const std::string code = xml_text(response.body, "Code");
  const std::string detail =
      is_plain_word(code) && code.size() < 40 ? code : fmt::format("HTTP {}", response.status);
  if (code == "NoSuchBucket")
    return Error("there is no such bucket", Hint{"check its spelling and AWS_ENDPOINT_URL"});
  if (response.status != 400 && response.status != 401 && response.status != 403)
    return plain_refusal(response);
  return Error(fmt::format("S3 refuses {} ({})", is_signed ? "access" : "access without keys", detail),
               Hint{is_signed ? "check its spelling, the keys and the region"
                              : "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, as `aws configure "
                                "export-credentials --format env` prints them"});
}

class Bucket final : public Store {
 public:
  explicit Bucket(std::string name) : name_(std::move(name)) {
    if (!is_plain_word(name_))
      throw Error("it names no bucket",
                  Hint{"write s3://BUCKET/KEY, and give keys in AWS's variables or files"});
    root = "s3://" + name_ + '/';
    connect();
  }

  StoragePtr find(const std::string& key) override {
    // libcurl would ask for another key.
    if (contains('/' + key + '/', "/../") || contains('/' + key + '/', "/./"))
      throw Error("its key has `.` or `..` for a folder", Hint{"spell the key without them"});
    Probe found = probe(session, root + key, url_of(key));
    if (moves_to_region_of(found.response)) found = probe(session, root + key, url_of(key));
    if (!found.file &&
        (found.response.status != 404 || xml_text(found.response.body, "Code") == "NoSuchBucket"))
      session->refuse(found.response);
    return found.file;
  }

  FileTree list(const std::string& folder) override {
    FileTree tree;
    std::string token;
    for (std::size_t pages = 0; pages == 0 || !token.empty(); ++pages) {
      check_page_count(pages);
      const std::string query =
          fmt::format("?{}encoding-type=url&list-type=2{}",
                      token.empty() ? "" : "continuation-token=" + percent_encoded(token) + '&',
                      folder.empty() ? "" : "&prefix=" + percent_encoded(folder));
      Response response = session->get_text(url_of("") + query);
      if (moves_to_region_of(response)) response = session->get_text(url_of("") + query);
      if (!response.is_success()) session->refuse(response);
      const ListingPage page = parse_s3_listing(response.body);
      for (const auto& [key, size, etag] : page.files) {
        // Consoles mark a folder with an empty object.
        if (!key.starts_with(folder) || key.ends_with('/')) continue;
        tree.add(key.substr(folder.size()),
                 etag.empty()
                     ? find(key)
                     : std::make_shared<RangedFile>(session, root + key, url_of(key), Version{size, etag}));
      }
      token = page.next;
    }
    return tree;
  }

 private:
  std::string url_of(const std::string& key) const { return bucket_url_ + '/' + percent_encoded(key, "/"); }

  std::string url_of_bucket() const {
    const std::string& endpoint = settings_.endpoint;
    if (!endpoint.empty()) return endpoint.substr(0, endpoint.find_last_not_of('/') + 1) + '/' + name_;
    const std::string host = fmt::format("s3.{}.amazonaws.com{}", settings_.region,
                                         settings_.region.starts_with("cn-") ? ".cn" : "");
    // AWS's certificates cover only one more label of a host's name.
    const bool is_label = name_.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == name_.npos;
    return is_label ? fmt::format("https://{}.{}", name_, host) : fmt::format("https://{}/{}", host, name_);
  }

  void connect() {
    if (!is_plain_word(settings_.region))
      throw Error("AWS's region is no plain name", Hint{"check AWS_REGION"});
    bucket_url_ = url_of_bucket();
    Credentials credentials{
        Address(bucket_url_).origin, {}, settings_.access_key, settings_.secret_key, settings_.region};
    const bool is_signed = !settings_.access_key.empty();
    if (is_signed) credentials.headers.emplace_back("x-amz-content-sha256: UNSIGNED-PAYLOAD");
    if (is_signed && !settings_.session_token.empty())
      credentials.headers.push_back("x-amz-security-token: " + settings_.session_token);
    session = std::make_shared<Session>(
        ConnectionOptions{.credentials = std::move(credentials), .certificates = settings_.certificates},
        [is_signed](const Response& response) { return s3_refusal(response, is_signed); });
  }

  /// A bucket in another region says which in its first answer. True if that is worth another try.
  bool moves_to_region_of(const Response& response) {
    std::string region = response.header("x-amz-bucket-region");
    if (region.empty()) region = xml_text(response.body, "Region");
    if (std::exchange(knows_region_, true) || response.is_success() || region.empty() ||
        region == settings_.region)
      return false;
    settings_.region = region;
    connect();
    return true;
  }

  std::string name_;
  AwsSettings settings_ = read_aws_settings();
  std::string bucket_url_;
  bool knows_region_ = false;
};

}  // namespace

Location locate_in_s3(const std::string& url) {
  const std::string path = url.substr(std::string_view("s3://").size());
  const std::string bucket = path.substr(0, path.find('/'));
  return {std::make_shared<Bucket>(bucket), path.substr(std::min(path.size(), bucket.size() + 1))};
}

}  // namespace ckpt::remote
