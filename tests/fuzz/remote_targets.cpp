#include "archive/file_tree.h"
#include "container/format.h"
#include "container/parts.h"
#include "io/distant.h"
#include "io/foreign_files.h"
#include "remote/replies.h"
#include "targets.h"

namespace ckpt::fuzz {
namespace {

class FarAway final : public DistantStorage {
 public:
  explicit FarAway(std::string_view bytes) : bytes_(make_storage(std::string(bytes))) {}

  std::uint64_t size() const override { return bytes_->size(); }
  void read(std::uint64_t offset, std::span<std::byte> out) const override { bytes_->read(offset, out); }

 private:
  StoragePtr bytes_;
};

/// Readers put off some of their checks for a file on a server.
void distant(std::string_view input) {
  const auto file = std::make_shared<InputFile>("input", std::make_shared<FarAway>(input));
  exercise(open_checkpoint({"input", file, file->head(head_bytes), folder_of_files("", {})},
                           {.verify_checksums = false}));
}

void archive(std::string_view input) {
  const std::filesystem::path path = put("input", input);
  if (!is_archived(path)) return;
  const Checkpoint checkpoint = open_checkpoint(path, {.verify_checksums = false});
  for (const FolderFile& file : checkpoint.source.folder)
    expect(stays_inside(file.name), "a member stays inside");
  exercise(checkpoint);
}

void add_listed(const remote::ListingPage& page) {
  FileTree tree;
  for (const remote::ListedFile& file : page.files) tree.add(file.name, make_storage(""));
  for (const auto& [name, bytes] : tree.files()) expect(stays_inside(name), "a listed file stays inside");
}

/// As each header and each listing that a server may send.
void replies(std::string_view input) {
  if (const auto range = remote::parse_content_range(input))
    expect(range->begin < range->end && range->end <= range->size.value_or(range->end),
           "a range lies in its file");
  const auto wait = remote::seconds_to_wait({.status = 429, .headers = {{"ratelimit", std::string(input)}}});
  expect(wait.value_or(0) >= 0, "no wait is negative");
  remote::next_page_in(input);
  for (const std::string& name : remote::names_in_index_page(input))
    expect(!name.empty() && name.find('/') >= name.size() - 1,
           "a page lists what is directly inside its folder");
  attempt([&] { add_listed(remote::parse_hub_tree(std::string(input))); });
  attempt([&] { add_listed(remote::parse_s3_listing(input)); });
}

}  // namespace

std::vector<Target> remote_targets() {
  return {{"archive", archive}, {"distant", distant}, {"replies", replies}};
}

}  // namespace ckpt::fuzz
