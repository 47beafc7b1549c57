#include "data/corpus.hpp"

#include "base/hash.hpp"
#include "data/npy_file.hpp"
#include "support/refusal.hpp"
#include "support/scratch_folder.hpp"

namespace lockstep {
namespace {

using ::testing::ElementsAre;
using testing::is_refused_with;
using testing::npy_file;
using testing::npy_header;
using testing::raw_bytes;

class CorpusTest : public ::testing::Test {
 protected:
  Corpus open(const std::vector<DataSource>& sources) const {
    return {"data.train", sources, &tokenizer, vocab_size, limits};
  }
  Corpus open(const Path& name, std::string_view contents) const {
    return open({{folder.write(name, contents)}});
  }
  auto opening(const Path& name, const std::string& contents) const {
    return [=, this] { open(name, contents); };
  }

  static std::vector<int32_t> ids(const Corpus& corpus) {
    std::vector<int32_t> all(corpus.size());
    corpus.read(0, all);
    return all;
  }
  /// With | for the end of a document.
  std::string text(const Corpus& corpus) const {
    std::vector<int32_t> all = ids(corpus);
    std::ranges::replace(all, 256, int32_t{'|'});
    return tokenizer.decode(all);
  }

  testing::ScratchFolder folder;
  ByteTokenizer tokenizer;
  int64_t vocab_size = 300;
  CorpusLimits limits;
};

TEST(ByteTokenizer, EncodesBytesAndDecodesOnlyThem) {
  const ByteTokenizer tokenizer;
  EXPECT_THAT(tokenizer.encode("aé"), ElementsAre(97, 0xc3, 0xa9));
  EXPECT_EQ(tokenizer.decode(std::vector{97, 256, 0xc3, 0xa9, 299}), "aé");
}

TEST_F(CorpusTest, TextIsOneDocumentHoweverItWasSaved) {
  EXPECT_EQ(text(open("a.txt", "one\n\ntwo\rthree")), "one\n\ntwo\rthree|");
  EXPECT_EQ(text(open("b.md", "\xef\xbb\xbfone\r\n\r\ntwo\r\n")), "one\n\ntwo\n|");
}

TEST_F(CorpusTest, JsonLinesGiveADocumentEachHoweverTheyWereSaved) {
  for (const std::string_view contents : {
           "{\"text\": \"é\\n\"}\n{\"text\": \"b\"}\n",
           "\xef\xbb\xbf{\"text\": \"\\u00e9\\n\"}\r\n\r\n \n{\"text\": \"b\"}",
           "\n{\"meta\": {\"text\": \"decoy\"}, \"text\": \"é\\n\"}\n{\"text\": \"b\", \"id\": null}\n\n",
       }) {
    EXPECT_EQ(text(open("a.JSONL", contents)), "é\n|b|");
  }
  EXPECT_EQ(text(open({{folder.write("b.jsonl", R"({"text": "a", "body": "b"})"), "body"}})), "b|");
}

TEST_F(CorpusTest, ABadRecordIsRefusedWithItsLine) {
  const auto with = [&](const std::string& line) {
    return opening("a.jsonl", "{\"text\": \"a\"}\n\n" + line);
  };
  EXPECT_THAT(with("{\"text\": \"cut\n{\"text\": \"b\"}"),
              is_refused_with("a.jsonl, line 3", "not valid JSON"));
  EXPECT_THAT(with(R"({"text": "a"} {"text": "b"})"), is_refused_with("line 3", "not valid JSON"));
  EXPECT_THAT(with(R"({"a": )" + std::string(100000, '[') + "}"), is_refused_with("line 3", "nested"));
  EXPECT_THAT(with("1"), is_refused_with("line 3", "not a JSON object"));
  EXPECT_THAT(with("[\n{\"text\": \"a\"}\n]"), is_refused_with("line 3", "JSON array", "jq"));
  EXPECT_THAT(with(R"({"text": "a\ud83d"})"), is_refused_with("line 3", "surrogate"));
  EXPECT_THAT(with(R"({"text": "\ude00a"})"), is_refused_with("line 3", "surrogate"));
  EXPECT_THAT(with("{\"text\": \"caf\xe9\"}"), is_refused_with("line 3", "not UTF-8"));
  EXPECT_THAT(with(R"({"text": NaN})"), is_refused_with("line 3", "not a string"));
  EXPECT_THAT(with(R"({"text": null})"), is_refused_with("line 3", "not a string"));
  EXPECT_THAT(with(R"({"body": "a"})"), is_refused_with("line 3", "no field \"text\""));
  EXPECT_THAT(with(R"({"prompt": "a", "completion": "b"})"), is_refused_with("completion", "not supported"));
}

TEST_F(CorpusTest, OtherFieldsMayHoldWhateverPythonWrites) {
  for (const std::string_view value : {"123456789012345678901234567890", "1e999", "NaN", "-Infinity",
                                       R"("\ud83d")", R"([NaN , {"a": [], "b": {}}, true, null, -0.5])"}) {
    EXPECT_EQ(text(open("a.jsonl", fmt::format(R"({{"a": {0}, "text": "abc", "b": {0}}})", value))), "abc|");
  }
}

TEST_F(CorpusTest, ARecordCutAnywhereOrMalformedInAnotherFieldIsRefused) {
  const std::string whole = R"({"text": "a", "b": {"c": [1, {"d": "}"}]}, "e": {}})";
  for (size_t size = 1; size < whole.size(); ++size) {
    EXPECT_THAT(opening("a.jsonl", whole.substr(0, size)), is_refused_with("line 1", "not valid JSON"))
        << size;
  }
  for (const std::string_view value :
       {"", "tru", "1 2", "1x", "1,", "[1}", "[1,]", "{1: 2}", R"("a": 1)", "1}"}) {
    EXPECT_THAT(opening("a.jsonl", fmt::format(R"({{"text": "a", "b": {}}})", value)),
                is_refused_with("line 1", "not valid JSON"))
        << value;
  }
}

TEST_F(CorpusTest, WhatIsNotTextIsRefusedWithItsCause) {
  EXPECT_THAT(opening("a.jsonl.gz", "\x1f\x8b\x08"), is_refused_with("a.jsonl.gz", "gzip"));
  EXPECT_THAT(opening("a.jsonl", "\x28\xb5\x2f\xfd"), is_refused_with("zstd"));
  EXPECT_THAT(opening("a.parquet", "PAR1\x15\x04"), is_refused_with("Parquet"));
  EXPECT_THAT(opening("a.txt", "\xff\xfe\x9e\x8a"), is_refused_with("UTF-16"));
  EXPECT_THAT(opening("a.BIN", "abcd"), is_refused_with(".bin"));
  EXPECT_THAT(opening("a.dat", std::string("ab\0c", 4)), is_refused_with("byte 2", "binary"));
}

TEST_F(CorpusTest, MissingAndEmptyFilesAreRefused) {
  EXPECT_THAT([&] { open({{folder / "absent.npy"}}); }, is_refused_with("absent.npy", "No such file"));
  EXPECT_THAT([&] { open({{folder / "*.absent"}}); }, is_refused_with("*.absent", "no file matches"));
  EXPECT_THAT([&] { open({}); }, is_refused_with("data.train", "no files"));
  EXPECT_THAT(opening("a.txt", ""), is_refused_with("a.txt", "empty"));
  EXPECT_THAT(opening("a.jsonl", "\n\r\n"), is_refused_with("a.jsonl", "empty"));
  EXPECT_THAT(opening("a.npy", npy_header("<u2", "(0,)")), is_refused_with("a.npy", "empty"));
}

TEST_F(CorpusTest, OnlyTextNeedsATokenizer) {
  const std::vector<DataSource> tokens = {{folder.write("a.npy", npy_file<uint8_t>({1, 2}))}};
  const std::vector<DataSource> words = {{folder.write("a.txt", "a")}};
  EXPECT_EQ(Corpus("data.train", tokens, nullptr, 3).size(), 2);
  EXPECT_THAT([&] { Corpus("data.train", words, nullptr, 300); },
              is_refused_with("a.txt", "random weights, set data.tokenizer", "pretrained", ".npy"));
}

TEST_F(CorpusTest, TheLimitOnTextCountsAllFiles) {
  limits.text_bytes = 5;
  const DataSource three{folder.write("a.txt", "abc")};
  EXPECT_EQ(open({three}).size(), 4);
  EXPECT_THAT([&] { open({three, three}); }, is_refused_with("6 B", "5 B", ".npy"));
}

TEST_F(CorpusTest, OnlyTokenFilesAreLimitedInNumber) {
  limits.token_files = 2;
  const DataSource ids_file{folder.write("a.npy", npy_file<uint8_t>({1}))};
  EXPECT_EQ(open({ids_file, ids_file}).size(), 2);
  EXPECT_THAT([&] { open({ids_file, ids_file, ids_file}); },
              is_refused_with("data.train", "more than 2 .npy"));
  const std::vector<DataSource> more_than_linux_maps(66'000, {folder.write("a.txt", "a")});
  EXPECT_EQ(open(more_than_linux_maps).size(), 132'000);
}

TEST_F(CorpusTest, PatternsExpandInSortedOrderAndAnExistingNameIsNoPattern) {
  for (const std::string name : {"b", "a", "c", ".hidden", "[ab]"})
    folder.write("x[1]/" + name + ".txt", name);
  folder.write("x[1]/folder.txt/d.txt", "d");
  EXPECT_EQ(text(open({{folder / "x[1]/*.txt"}})), "[ab]|a|b|c|");
  EXPECT_EQ(text(open({{folder / "x[1]/[ab].txt"}, {folder / "x*/[bc].txt"}})), "[ab]|b|c|");
  EXPECT_EQ(text(open({{folder / "*/*/?.txt"}})), "d|");
  EXPECT_THAT([&] { open({{folder / "**/*.txt"}}); }, is_refused_with("** is not supported"));
}

TEST_F(CorpusTest, ReadsEveryIntegerTypeAndAnyShape) {
  const std::string six = raw_bytes<uint8_t>({1, 2, 3, 4, 5, 127});
  const std::string dict = "{'shape': (6,), 'fortran_order': True, 'descr': '|u1'}\n";
  const std::string version_2 = "\x93NUMPY" + raw_bytes<uint8_t>({2, 0}) +
                                raw_bytes<uint32_t>({static_cast<uint32_t>(dict.size())}) + dict + six;
  for (const std::string& contents :
       {npy_file<int8_t>({1, 2, 3, 4, 5, 127}), npy_file<uint16_t>({1, 2, 3, 4, 5, 127}),
        npy_file<int16_t>({1, 2, 3, 4, 5, 127}), npy_file<uint32_t>({1, 2, 3, 4, 5, 127}),
        npy_file<int32_t>({1, 2, 3, 4, 5, 127}), npy_file<uint64_t>({1, 2, 3, 4, 5, 127}),
        npy_file<int64_t>({1, 2, 3, 4, 5, 127}), npy_header("|u1", "(2, 3)") + six, version_2}) {
    EXPECT_THAT(ids(open("a.Npy", contents)), ElementsAre(1, 2, 3, 4, 5, 127));
  }
}

TEST_F(CorpusTest, ANpyFileCutAnywhereIsRefusedAsTruncated) {
  const std::string whole = npy_file<uint16_t>({1, 2, 3});
  for (size_t size = 1; size < whole.size(); ++size) {
    EXPECT_THAT(opening("a.npy", whole.substr(0, size)), is_refused_with("a.npy", "truncated")) << size;
  }
}

TEST_F(CorpusTest, ANpyFileThatHoldsNoTokensIsRefusedWithItsCause) {
  const auto with = [&](const std::string& header) { return opening("a.npy", header + "12345678"); };
  EXPECT_THAT(with(npy_header("<f4", "(2,)")), is_refused_with("<f4", "integers"));
  EXPECT_THAT(with(npy_header("|O", "(2,)")), is_refused_with("|O", "integers"));
  EXPECT_THAT(with(npy_header(">u2", "(4,)")), is_refused_with("big-endian"));
  EXPECT_THAT(with(npy_header("<u2", "(2, 2)", true)), is_refused_with("Fortran"));
  EXPECT_THAT(with(npy_header("<u2", "(-4,)")), is_refused_with("damaged"));
  EXPECT_THAT(with(npy_header("<u2", "(3,)")), is_refused_with("one array"));
  EXPECT_THAT(with(npy_header("<u2", "(4611686018427387905, 4)")), is_refused_with("truncated"));
  EXPECT_THAT(with("some text"), is_refused_with("not a .npy file"));
}

TEST_F(CorpusTest, ATokenOutsideTheVocabularyIsRefusedAtTheStart) {
  EXPECT_THAT(opening("a.npy", npy_file<uint16_t>({299, 300})),
              is_refused_with("a.npy", "position 1", "id 300", "vocabulary of 300"));
  EXPECT_THAT(opening("a.npy", npy_file<int8_t>({-100})), is_refused_with("id -100"));
  EXPECT_THAT(opening("a.npy", npy_file<int64_t>({(int64_t{1} << 32) + 1})),
              is_refused_with("id 4294967297"));
  vocab_size = 256;
  EXPECT_THAT(opening("a.txt", "ab"), is_refused_with("a.txt", "position 2", "id 256"));
}

TEST_F(CorpusTest, AFileTooLargeToCheckWholeIsSpotCheckedAtTheStart) {
  limits.checked_bytes = 0;
  for (const size_t position : {0, 50'000, 99'999}) {
    std::vector<uint16_t> tokens(100'000);
    tokens[position] = 300;
    EXPECT_THAT(opening("a.npy", npy_file(tokens)), is_refused_with(fmt::format("position {} ", position)));
  }
  EXPECT_THAT(opening("a.npy", npy_file<uint16_t>({1, 300})), is_refused_with("position 1 "));
}

TEST_F(CorpusTest, AHugeFileIsReadPastFourGibibytesAndCheckedAsItIsRead) {
  constexpr int64_t zeros = int64_t{5} << 30;
  const Path path = folder.write("a.npy", npy_header("<u2", fmt::format("({},)", zeros + 3 + 4096)));
  std::filesystem::resize_file(path, std::filesystem::file_size(path) + 2 * zeros);
  OutputFile(path, OutputFile::Mode::append)
      .write(raw_bytes<uint16_t>({7, 8, 300}) + raw_bytes(std::vector<uint16_t>(4096)));
  const Corpus corpus = open({{path}});
  std::vector<int32_t> three(3);
  corpus.read(zeros - 1, three);
  EXPECT_THAT(three, ElementsAre(0, 7, 8));
  EXPECT_THAT([&] { corpus.read(zeros, three); }, is_refused_with("position 5368709122", "id 300"));
}

TEST_F(CorpusTest, AReadCrossesFiles) {
  const Corpus corpus = open({{folder.write("a.txt", "ab")},
                              {folder.write("b.npy", npy_file<int64_t>({5}))},
                              {folder.write("c.txt", "cd")}});
  std::vector<int32_t> four(4);
  corpus.read(1, four);
  EXPECT_THAT(four, ElementsAre('b', 256, 5, 'c'));
}

TEST_F(CorpusTest, TheFingerprintIsTheHashOfTheLengthAndTheTokens) {
  const std::string stream = raw_bytes<int64_t>({3}) + raw_bytes<int32_t>({'a', '\n', 256});
  const uint64_t expected = hash_bytes(std::as_bytes(std::span(stream)));
  EXPECT_EQ(open("a.txt", "a\n").fingerprint(), expected);
  EXPECT_EQ(open("moved/b.txt", "a\r\n").fingerprint(), expected);
  EXPECT_EQ(open("c.npy", npy_file<int64_t>({'a', '\n', 256})).fingerprint(), expected);
}

TEST_F(CorpusTest, TheFingerprintOfALongStreamHashesTheStartOfEachOf256Parts) {
  constexpr int64_t length = int64_t{1} << 26;
  const std::string header = npy_header("|u1", fmt::format("({},)", length));
  const Path path = folder.write("a.npy", header);
  std::filesystem::resize_file(path, header.size() + length / 256 + 4095);
  OutputFile(path, OutputFile::Mode::append).write("ab");
  std::filesystem::resize_file(path, header.size() + length);
  std::vector<int32_t> sampled(size_t{256} * 4096);
  sampled[4096 + 4095] = 'a';
  const std::string stream = raw_bytes<int64_t>({length}) + raw_bytes(sampled);
  limits.checked_bytes = 0;
  EXPECT_EQ(open({{path}}).fingerprint(), hash_bytes(std::as_bytes(std::span(stream))));
}

}  // namespace
}  // namespace lockstep
