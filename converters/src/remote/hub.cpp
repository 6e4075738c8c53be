// The Hugging Face Hub. The first answer pins the revision to a commit, so that all files are of one.

#include <fmt/format.h>

#include <algorithm>

#include "container/json_values.h"
#include "container/parts.h"
#include "remote/address.h"
#include "remote/environment.h"
#include "remote/hub_cache.h"
#include "remote/ranged_file.h"
#include "remote/store.h"
#include "support/strings.h"

namespace ckpt::remote {
namespace {

std::string hub_endpoint() {
  const std::string endpoint = variable({"HF_ENDPOINT"}, "https://huggingface.co");
  return endpoint.substr(0, endpoint.find_last_not_of('/') + 1);
}

ConnectionOptions hub_options(const std::string& endpoint) {
  const Address address(endpoint);
  ConnectionOptions options{{.origin = address.origin, .user = address.user, .password = address.password}};
  if (const auto seconds = parse_size(variable({"HF_HUB_DOWNLOAD_TIMEOUT"})))
    options.timeout_seconds = static_cast<long>(std::clamp<std::uint64_t>(*seconds, 1, 3600));
  if (is_switched_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return options;
  std::string token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (token.empty()) token = text_of_file(path_variable({"HF_TOKEN_PATH"}, hub_home() / "token"));
  if (!token.empty()) options.credentials.headers = {"Authorization: Bearer " + token};
  return options;
}

Error hub_refusal(const Response& response) {
  const std::string code = response.header("x-error-code");
  if (code == "GatedRepo")
    return Error("the repository is gated",
                 Hint{"ask for access on its page, and set HF_TOKEN or run `hf auth login`"});
  if (code == "RevisionNotFound")
    return Error("the repository has no such revision", Hint{"check its spelling"});
  if (code == "RepoNotFound" || response.status == 401 || response.status == 403)
    return Error(fmt::format("there is no such repository, or it is private (HTTP {})", response.status),
                 Hint{"check its spelling, and set HF_TOKEN or run `hf auth login`"});
  return plain_refusal(response);
}

struct HubName {
  /// `models`, `datasets` or `spaces`.
  std::string kind = "models";
  std::string repository;
  std::string revision = "main";
  std::string file;
};

/// Takes a part of a path off the front, with the slash after it.
std::string take_part(std::string_view& path) {
  const std::string part(path.substr(0, path.find('/')));
  path.remove_prefix(std::min(path.size(), part.size() + 1));
  return part;
}

HubName parse_hub_name(std::string_view path) {
  HubName name;
  if (path.starts_with("models/") || path.starts_with("datasets/") || path.starts_with("spaces/"))
    name.kind = take_part(path);
  name.repository = take_part(path);
  if (!path.empty() && !contains(name.repository, "@")) name.repository += '/' + take_part(path);
  if (const std::size_t at = name.repository.find('@'); at != name.repository.npos) {
    name.revision = percent_decoded(name.repository.substr(at + 1));
    name.repository.resize(at);
  }
  if (name.revision == "refs" && (path.starts_with("pr/") || path.starts_with("convert/"))) {
    name.revision += '/' + take_part(path);
    name.revision += '/' + take_part(path);
  }
  name.file = path;
  if (name.repository.empty() || percent_encoded(name.repository, "/") != name.repository ||
      name.revision.empty() || !stays_inside(name.repository) || !stays_inside(name.revision) ||
      !stays_inside(name.file))
    throw Error("it names no repository of the Hub", Hint{"write hf://ORG/NAME[@REVISION][/PATH]"});
  return name;
}

class Repository final : public Store {
 public:
  Repository(HubName name, std::string shown_root)
      : name_(std::move(name)), cache_(name_.kind + '/' + name_.repository) {
    root = std::move(shown_root);
    if (is_commit(name_.revision)) commit_ = name_.revision;
    if (!is_switched_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"})) {
      session = std::make_shared<Session>(hub_options(endpoint_), hub_refusal);
    } else if (!go_offline()) {
      throw absence();
    }
  }

  StoragePtr find(const std::string& name) override {
    try {
      if (!is_offline_) return find_online(name);
    } catch (const Unreachable&) {
      if (!go_offline()) throw;
    }
    return cache_.find(commit_, name);
  }

  FileTree list(const std::string& folder) override {
    try {
      if (!is_offline_) return list_online(folder);
    } catch (const Unreachable&) {
      if (!go_offline()) throw;
    }
    return cache_.list(commit_, folder);
  }

  Error absence() const override {
    if (!is_offline_)
      return Error("the Hub has no such file, and lists no such folder", Hint{"check its spelling"});
    return Error(session ? "it is not in the Hub's cache, and the Hub cannot be reached"
                         : "it is not in the Hub's cache, and HF_HUB_OFFLINE is set",
                 Hint{"go online, or download it first"});
  }

 private:
  /// False if the cache has nothing of this revision.
  bool go_offline() {
    is_offline_ = true;
    commit_ = cache_.commit_of(name_.revision);
    return !commit_.empty();
  }

  std::string revision() const { return commit_.empty() ? percent_encoded(name_.revision) : commit_; }

  std::string url_of(const std::string& name) const {
    return fmt::format("{}/{}{}/resolve/{}/{}", endpoint_, name_.kind == "models" ? "" : name_.kind + '/',
                       name_.repository, revision(), percent_encoded(name, "/"));
  }

  std::string api_url(std::string_view topic) const {
    return fmt::format("{}/api/{}/{}/{}/{}", endpoint_, name_.kind, name_.repository, topic, revision());
  }

  /// False where only the file or folder is missing. Throws for any other refusal.
  bool is_there(const Response& response) const {
    if (response.is_success() || !response.location.empty()) return true;
    if (response.status == 404 && is_one_of(response.header("x-error-code"), {"", "EntryNotFound"}))
      return false;
    session->refuse(response);
  }

  StoragePtr open(const ListedFile& file) const {
    if (StoragePtr cached = stays_inside(file.name) ? cache_.find(commit_, file) : nullptr) return cached;
    // The storage that the Hub redirects to has ETags of its own.
    return std::make_shared<RangedFile>(session, root + file.name, url_of(file.name),
                                        Version{.size = file.size, .is_pinned = true});
  }

  StoragePtr find_online(const std::string& name) {
    if (StoragePtr cached = commit_.empty() ? nullptr : cache_.find(commit_, name)) return cached;
    Request request{.url = url_of(name), .headers_only = true};
    const Response response = session->send(request);
    if (!is_there(response)) return nullptr;
    if (commit_.empty() && is_commit(response.header("x-repo-commit")))
      commit_ = response.header("x-repo-commit");
    const bool is_linked = !response.is_success() || response.headers.contains("x-linked-size");
    const auto size = parse_size(response.header(is_linked ? "x-linked-size" : "content-length"));
    if (size && !commit_.empty())
      return open({name, *size, bare_etag(response.header(is_linked ? "x-linked-etag" : "etag"))});
    // A mirror may be a plain web server.
    const Probe found = probe(session, root + name, request.url);
    if (!found.file) session->refuse(found.response);
    return found.file;
  }

  FileTree list_online(const std::string& folder) {
    if (commit_.empty()) {
      const Response about = session->get_text(api_url("revision"));
      if (!is_there(about)) return {};
      const std::string commit(about.body.starts_with('{') ? parse_json(about.body)["sha"].text().value_or("")
                                                           : "");
      if (!is_commit(commit))
        throw Error("the server does not answer as the Hub does", Hint{"check HF_ENDPOINT"});
      commit_ = commit;
    }
    FileTree tree;
    std::string url = api_url("tree");
    if (!folder.empty()) url += '/' + percent_encoded(folder.substr(0, folder.size() - 1));
    url += "?recursive=true&expand=false";
    for (std::size_t pages = 0; !url.empty(); ++pages) {
      check_page_count(pages);
      const Response page = session->get_text(url);
      if (pages == 0 && !is_there(page)) return {};
      if (!page.is_success()) session->refuse(page);
      for (const ListedFile& file : parse_hub_tree(page.body).files) {
        if (file.name.starts_with(folder)) tree.add(file.name.substr(folder.size()), open(file));
      }
      url = next_page_in(page.header("link"));
    }
    return tree;
  }

  HubName name_;
  HubCache cache_;
  std::string endpoint_ = hub_endpoint();
  std::string commit_;
  bool is_offline_ = false;
};

}  // namespace

Location locate_on_hub(const std::string& url) {
  const HubName name = parse_hub_name(std::string_view(url).substr(std::string_view("hf://").size()));
  const std::string root = url.substr(0, url.size() - name.file.size());
  return {std::make_shared<Repository>(name, root.ends_with('/') ? root : root + '/'), name.file};
}

std::string as_hub_url(const std::string& url) {
  const std::string start = hub_endpoint() + '/';
  if (!url.starts_with(start)) return url;
  std::string_view path = std::string_view(url).substr(0, url.find_first_of("?#")).substr(start.size());
  std::string repository =
      path.starts_with("datasets/") || path.starts_with("spaces/") ? take_part(path) + '/' : "";
  repository += take_part(path) + '/';
  repository += take_part(path);
  if (path.empty()) return "hf://" + repository;
  if (!is_one_of(take_part(path), {"resolve", "blob", "tree"})) return url;
  const std::string revision = take_part(path);
  return fmt::format("hf://{}@{}/{}", repository, revision, percent_decoded(path));
}

}  // namespace ckpt::remote
