#include <unistd.h>

#include <fstream>

#include "data/dictionary.h"
#include "data/token_file.h"
#include "data/token_file_writer.h"
#include "io/text_file.h"
#include "support.h"

namespace ckpt::train {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

const std::filesystem::path datasets = CKPT_FIXTURES "/fairseq/datasets";

class DataFiles : public testing::Test {
 protected:
  DataFiles() { create_directories(folder); }
  ~DataFiles() override { remove_all(folder); }

  std::filesystem::path write(const std::string& name, const std::string& content) const {
    std::ofstream(folder / name, std::ios::binary) << content;
    return folder / name;
  }

  std::string dictionary_error(const std::string& content) const {
    return error_of([&] { Dictionary::read(write("dict.txt", content)); });
  }

  const std::filesystem::path folder = testing::TempDir() + "ckpt-data-files-" + std::to_string(getpid());
};

TEST_F(DataFiles, BothOfFairseqsFormatsHoldTheSentencesOfTheText) {
  const Dictionary dictionary = Dictionary::read(datasets / "mmap/dict.txt");
  for (const char* format : {"mmap", "tntidx"}) {
    const TokenFile file(datasets / format / "train", dictionary.size());
    const std::vector<std::int32_t> lengths = file.lengths(0, file.size());
    std::int64_t lines = 0;
    read_lines(datasets / "text/train.lm", [&](std::string_view line, std::int64_t number) {
      Tokens expected;
      dictionary.encode(line, expected);
      EXPECT_EQ(file.sentence(number - 1), expected);
      EXPECT_EQ(lengths.at(number - 1), std::ssize(expected));
      lines = number;
    });
    EXPECT_EQ(lines, 600);
  }
}

TEST_F(DataFiles, AnIndexOrDataCutAnywhereIsRefusedOnOpening) {
  for (const char* format : {"mmap", "tntidx"}) {
    for (const char* extension : {".idx", ".bin"}) {
      copy(datasets / format, folder, std::filesystem::copy_options::recursive);
      const std::filesystem::path path = with_extension(folder / "valid", extension);

      for (std::uintmax_t size = file_size(path); size-- > 0;) {
        resize_file(path, size);
        ASSERT_THAT(error_of([&] { TokenFile(folder / "valid", 100); }), HasSubstr(path.string())) << size;
      }
      remove_all(folder);
    }
  }
}

TEST_F(DataFiles, AWriterShowsNothingUntilItCommits) {
  TokenFileWriter writer(folder / "wide", 100'000);
  writer.append(Tokens{99'999, 2, 2}, std::vector{2, 1});
  EXPECT_FALSE(TokenFile::exists(folder / "wide"));
  writer.commit();
  EXPECT_THAT(TokenFile(folder / "wide", 100'000).sentence(0), ElementsAre(99'999, 2));
}

TEST_F(DataFiles, ADuplicateEntryNamesBothLinesAndWarnsAgainstDeletingOne) {
  EXPECT_THAT(dictionary_error("a 3\nb 2\na 1\n"),
              AllOf(HasSubstr("dict.txt: line 3"), HasSubstr("also on line 1"), HasSubstr("shifts the ids")));
}

TEST_F(DataFiles, AMalformedDictionaryLineIsNamed) {
  EXPECT_THAT(dictionary_error("a 3\nb\t2\n"), HasSubstr("line 2: expected a symbol"));
  EXPECT_THAT(dictionary_error("a 3\n\nb 2\n"), HasSubstr("line 2: expected a symbol"));
  EXPECT_THAT(dictionary_error("a  3\n"), HasSubstr("line 1: 'a ' has white space"));
  EXPECT_THAT(dictionary_error("<unk> 3\n"), HasSubstr("is built in"));
}

TEST_F(DataFiles, AnOverwritingEntryTakesTheSymbolAndLeavesTheOldRow) {
  const Dictionary dictionary = Dictionary::read(write("dict.txt", "a 2\na 1 #fairseq:overwrite\n"));
  EXPECT_EQ(dictionary.find("a"), 5);
  EXPECT_EQ(dictionary.symbol(4), "a");
}

TEST_F(DataFiles, ALineEndingThatStraddlesTwoBlocksEndsOneLine) {
  const std::size_t block = 1 << 20;
  std::vector<std::size_t> lengths;
  read_lines(write("text", std::string(block - 1, 'a') + "\r\n" + std::string(3 * block, 'b') + "\rc"),
             [&](std::string_view line, std::int64_t) { lengths.push_back(line.size()); });
  EXPECT_THAT(lengths, ElementsAre(block - 1, 3 * block, 1));
}

}  // namespace
}  // namespace ckpt::train
