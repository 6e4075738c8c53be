#include <gtest/gtest.h>

#include "archive/archive.h"
#include "ckpt/diff.h"
#include "container/format.h"
#include "io/zip_writer.h"
#include "support/testing.h"

namespace ckpt::testing {
namespace {

TEST(Inputs, EveryFormatOpensInMemoryAndInsideAnArchive) {
  const std::filesystem::path fixtures = std::filesystem::path(CKPT_FIXTURES) / "formats/v1";
  std::map<std::string, StoragePtr> files;
  std::vector<ZipMember> members;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(fixtures)) {
    if (!entry.is_regular_file()) continue;
    const std::string name = entry.path().lexically_relative(fixtures).string();
    members.push_back({name, files[name] = make_storage(contents(entry))});
  }
  const TempFolder folder;
  write_zip(members, folder / "all.zip", {}, Progress::unwatched());
  const InputFilePtr zip = open_file(folder / "all.zip");

  for (const InputFolderPtr& place :
       {folder_of_files("memory", files), members_of_zip(zip, {}).as_folder(zip->path())}) {
    EXPECT_EQ(place->list(), open_folder(fixtures)->list());
    for (const char* name :
         {"model.pt", "model.h5", "model.npz", "model.safetensors", "sharded/model.safetensors.index.json"}) {
      const Checkpoint there = open_checkpoint(candidate_in(place, name), {});
      EXPECT_FALSE(diff(open_checkpoint(fixtures / name), there, {.all = true}).differs()) << name;
    }
  }
}

}  // namespace
}  // namespace ckpt::testing
