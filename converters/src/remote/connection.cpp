#include "remote/connection.h"

#include <fmt/format.h>
#include <unistd.h>

#include <exception>
#include <utility>

#include "ckpt/error.h"
#include "remote/address.h"
#include "remote/environment.h"
#include "remote/libcurl.h"
#include "support/strings.h"

namespace ckpt::remote {
namespace {

/// A libcurl that was built elsewhere does not know where this system keeps them.
std::string system_certificates() {
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (::access(path, R_OK) == 0) return path;
  }
  return "";
}

bool may_pass(CURLcode code) {
  return code != CURLE_PEER_FAILED_VERIFICATION && code != CURLE_SSL_CACERT_BADFILE &&
         code != CURLE_URL_MALFORMAT && code != CURLE_UNSUPPORTED_PROTOCOL;
}

/// The state of one request. No exception may cross libcurl, so one from a callback waits here.
class Exchange {
 public:
  Exchange(CURL* handle, const Receiver& receiver, const std::function<void()>& poll)
      : handle_(handle), receiver_(receiver), poll_(poll) {
    curl_easy_reset(handle_);
  }

  template <typename Setting>
  void set(CURLoption option, Setting setting) {
    if (const CURLcode code = curl_easy_setopt(handle_, option, setting); code != CURLE_OK)
      throw Error(fmt::format("libcurl refuses a setting ({})", curl_easy_strerror(code)));
  }

  void add_header(const std::string& line) {
    if (line.find_first_of("\r\n") != line.npos)
      throw Error("a token has a line break in it", Hint{"check the variable or the file that it is from"});
    headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
  }

  void authenticate(const Credentials& credentials) {
    for (const std::string& line : credentials.headers) add_header(line);
    if (credentials.user.empty() && credentials.password.empty()) return;
    set(CURLOPT_USERNAME, credentials.user.c_str());
    set(CURLOPT_PASSWORD, credentials.password.c_str());
    if (!credentials.region.empty())
      set(CURLOPT_AWS_SIGV4, ("aws:amz:" + credentials.region + ":s3").c_str());
  }

  Response run(const std::string& url) {
    response_.url = url;
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_HTTPHEADER, headers_.get());
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_HEADERFUNCTION, &pass_on<&Exchange::take_header>);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_WRITEFUNCTION, &pass_on<&Exchange::take_body>);
    set(CURLOPT_NOPROGRESS, 0L);
    set(CURLOPT_XFERINFODATA, this);
    set(CURLOPT_XFERINFOFUNCTION, &check_in);
    const CURLcode code = curl_easy_perform(handle_);
    set(CURLOPT_NOPROGRESS, 1L);
    if (failure_) std::rethrow_exception(failure_);
    long sent = 0;
    curl_easy_getinfo(handle_, CURLINFO_REQUEST_SIZE, &sent);
    response_.has_connected = code == CURLE_OK || sent > 0;
    if (code != CURLE_OK && !has_enough_) {
      // libcurl's longer message may quote a URL.
      response_.fault = curl_easy_strerror(code);
      response_.fault_may_pass = may_pass(code);
      return std::move(response_);
    }
    end_headers();
    if (char* location = nullptr;
        curl_easy_getinfo(handle_, CURLINFO_REDIRECT_URL, &location) == CURLE_OK && location)
      response_.location = location;
    return std::move(response_);
  }

 private:
  template <typename Work>
  bool succeeds(const Work& work) noexcept {
    try {
      work();
      return !has_enough_;
    } catch (...) {
      failure_ = std::current_exception();
      return false;
    }
  }

  template <void (Exchange::*Take)(std::string_view)>
  static std::size_t pass_on(char* bytes, std::size_t, std::size_t count, void* self) {
    auto& exchange = *static_cast<Exchange*>(self);
    return exchange.succeeds([&] { (exchange.*Take)({bytes, count}); }) ? count : 0;
  }

  static int check_in(void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    auto& exchange = *static_cast<Exchange*>(self);
    return exchange.succeeds(exchange.poll_) ? 0 : 1;
  }

  void take_header(std::string_view line) {
    constexpr std::size_t most_headers = 1000;
    // A proxy's answer, or a `100 Continue`, may come first.
    if (line.starts_with("HTTP/")) return response_.headers.clear();
    if (const std::size_t colon = line.find(':');
        colon != line.npos && response_.headers.size() < most_headers)
      response_.headers[lower_case(line.substr(0, colon))] = trimmed(line.substr(colon + 1));
  }

  void end_headers() {
    if (std::exchange(has_headers_, true)) return;
    curl_easy_getinfo(handle_, CURLINFO_RESPONSE_CODE, &response_.status);
    if (response_.is_success() && receiver_.on_headers) receiver_.on_headers(response_);
  }

  void take_body(std::string_view bytes) {
    constexpr std::size_t longest_refusal = 1 << 20;
    end_headers();
    if (response_.is_success() && receiver_.on_body) return receiver_.on_body(bytes);
    response_.body += bytes;
    has_enough_ = response_.body.size() > longest_refusal;
  }

  CURL* handle_;
  const Receiver& receiver_;
  const std::function<void()>& poll_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  Response response_;
  bool has_headers_ = false;
  bool has_enough_ = false;
  std::exception_ptr failure_;
};

CURL* new_handle() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURL* handle = started == CURLE_OK ? curl_easy_init() : nullptr;
  if (!handle) throw Error("libcurl cannot start");
  return handle;
}

}  // namespace

Connection::Connection() : handle_(new_handle(), curl_easy_cleanup) {}

Response Connection::exchange(const Request& request, const ConnectionOptions& options,
                              const Receiver& receiver, const std::function<void()>& poll) {
  const Address address(request.url);
  Exchange exchange(handle_.get(), receiver, poll);
  exchange.set(CURLOPT_NOSIGNAL, 1L);
  exchange.set(CURLOPT_USERAGENT, "ckpt");
  exchange.set(CURLOPT_BUFFERSIZE, 256L << 10);
  exchange.set(CURLOPT_CONNECTTIMEOUT, options.timeout_seconds);
  exchange.set(CURLOPT_LOW_SPEED_TIME, options.timeout_seconds);
  exchange.set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  exchange.set(CURLOPT_NOBODY, request.headers_only ? 1L : 0L);
  const std::string certificates =
      options.certificates.empty()
          ? variable({"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"}, system_certificates())
          : options.certificates;
  if (!certificates.empty()) exchange.set(CURLOPT_CAINFO, certificates.c_str());
  if (request.range)
    exchange.set(CURLOPT_RANGE, fmt::format("{}-{}", request.range->begin, request.range->end - 1).c_str());
  exchange.add_header("Accept-Encoding: identity");
  if (address.origin == options.credentials.origin) exchange.authenticate(options.credentials);
  return exchange.run(address.origin + address.path + address.query);
}

}  // namespace ckpt::remote
