#include <unistd.h>

#include <array>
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

constexpr std::int64_t lengths_at = 26;
const std::filesystem::path datasets = CKPT_FIXTURES "/fairseq/datasets";

class DataFiles : public testing::Test {
 protected:
  DataFiles() { create_directories(folder); }
  ~DataFiles() override { remove_all(folder); }

  std::filesystem::path write(const std::string& name, const std::string& content) const {
    std::ofstream(folder / name, std::ios::binary) << content;
    return folder / name;
  }

  /// Overwrites some bytes. Beyond the end of the file, that leaves a hole.
  template <typename Bytes>
  void patch(const std::filesystem::path& name, std::int64_t offset, const Bytes& bytes) const {
    std::fstream file(folder / name, std::ios::binary | std::ios::in | std::ios::out);
    file.seekp(offset).write(reinterpret_cast<const char*>(&bytes), sizeof bytes);
  }

  /// The header of an index of 16-bit tokens.
  void write_index(const std::string& name, std::int64_t size) const {
    write(name, std::string(mmap_magic));
    patch(name, 9, std::int64_t{1});
    patch(name, 17, std::uint8_t{8});
    patch(name, 18, size);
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

TEST_F(DataFiles, ASentenceIsFoundBeyondFourBillionOthersAndATerabyte) {
  constexpr std::int64_t size = (std::int64_t{1} << 32) + 10;
  constexpr std::int64_t last_offset = std::int64_t{1} << 40;
  write_index("huge.idx", size);
  patch("huge.idx", lengths_at + 4 * (size - 1), std::int32_t{2});
  patch("huge.idx", lengths_at + 4 * size + 8 * (size - 1), last_offset);
  patch(write("huge.bin", ""), last_offset, std::array<std::uint16_t, 2>{7, eos_token});

  const TokenFile file(folder / "huge", 10);
  EXPECT_EQ(file.size(), size);
  EXPECT_THAT(file.sentence(size - 1), ElementsAre(7, eos_token));
}

TEST_F(DataFiles, ASentenceOfNoTokensIsAnEmptyLineButAWipedLengthIsDamage) {
  write_index("two.idx", 2);
  patch("two.idx", lengths_at, std::array<std::int32_t, 6>{0, 2});
  patch(write("two.bin", ""), 0, std::array<std::uint16_t, 2>{7, eos_token});
  EXPECT_THAT(TokenFile(folder / "two", 10).lengths(0, 2), ElementsAre(1, 2));
  EXPECT_THAT(TokenFile(folder / "two", 10).sentence(0), ElementsAre(eos_token));
  EXPECT_THAT(TokenFile(folder / "two", 10).tokens(0, 0, 1), ElementsAre(eos_token));

  patch("two.idx", lengths_at + 16, std::int64_t{2});
  patch("two.bin", 4, std::uint16_t{eos_token});
  EXPECT_THAT(error_of([&] { TokenFile(folder / "two", 10).lengths(0, 2); }), HasSubstr("impossible length"));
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
