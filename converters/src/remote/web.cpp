// A web server. It has folders where it makes pages that list them, as nginx and Apache do.

#include "ckpt/url.h"
#include "remote/address.h"
#include "remote/ranged_file.h"
#include "remote/replies.h"
#include "remote/store.h"
#include "support/parallel.h"
#include "support/strings.h"

namespace ckpt::remote {
namespace {

bool is_absence(const Response& response) { return response.status == 404 || response.status == 410; }

bool is_index_of(const std::string& folder, const Response& response) {
  return response.is_success() && contains(response.header("content-type"), "html") &&
         percent_decoded(Address(response.url).path).ends_with('/' + folder);
}

class WebFolder final : public Store {
 public:
  explicit WebFolder(const Address& address)
      : address_(address), folder_(address.path.substr(0, address.path.rfind('/') + 1)) {
    root = address.origin + folder_;
    session = std::make_shared<Session>(
        ConnectionOptions{{.origin = address.origin, .user = address.user, .password = address.password}});
  }

  std::string given_name() const { return percent_decoded(last_part(address_.path, "/")); }

  StoragePtr find(const std::string& name) override {
    const auto [response, file] = probe(session, root + name, url_of(name));
    if (is_absence(response) || is_index_of(name + '/', response)) return nullptr;
    if (!file) session->refuse(response);
    return file;
  }

  FileTree list(const std::string& folder) override {
    const std::vector<std::string> names = names_under(folder);
    std::vector<StoragePtr> files(names.size());
    parallel_for(names.size(), [&](std::size_t index) {
      files[index] = blaming(root + names[index], [&] { return find(names[index]); });
      if (!files[index]) throw Error(root + names[index], "the server lists it, but does not send it");
    });
    FileTree tree;
    for (std::size_t index = 0; index < names.size(); ++index)
      tree.add(names[index].substr(folder.size()), files[index]);
    return tree;
  }

  Error absence() const override {
    return Error("the server has no such file, and lists no such folder",
                 Hint{"check its spelling, or name one file, such as the index of a model's shards"});
  }

 private:
  std::string url_of(const std::string& name) const {
    // A signature covers the path as it was spelled.
    return address_.origin + (name == given_name() ? address_.path : folder_ + percent_encoded(name, "/")) +
           address_.query;
  }

  std::vector<std::string> names_under(const std::string& top) const {
    constexpr std::size_t most_links = 2000;
    std::vector<std::string> names = {top};
    const auto is_folder = [](const std::string& name) { return name.empty() || name.ends_with('/'); };
    for (std::size_t index = 0; index < names.size(); ++index) {
      const std::string folder = names[index];
      if (!is_folder(folder)) continue;
      const Response page = session->get_text(url_of(folder));
      if (!is_index_of(folder, page)) {
        if (index == 0 && (page.is_success() || is_absence(page) || page.status == 403)) return {};
        throw Error(root + folder, plain_refusal(page).cause());
      }
      for (const std::string& name : names_in_index_page(page.body)) names.push_back(folder + name);
      if (names.size() > most_links)
        throw Error("the server lists more files than the limit of 2,000",
                    Hint{"name the model's own folder"});
    }
    std::erase_if(names, is_folder);
    return names;
  }

  Address address_;
  std::string folder_;
};

}  // namespace

Location locate_on_web(const std::filesystem::path& url) {
  const auto store = std::make_shared<WebFolder>(Address(revealed(url)));
  return {store, store->given_name()};
}

}  // namespace ckpt::remote
