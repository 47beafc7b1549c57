#include <fmt/format.h>
#include <gmock/gmock.h>

#include "data/bpe/example_files.hpp"
#include "data/bpe/unicode.hpp"
#include "support/refusal.hpp"

namespace lockstep::testing {
namespace {

TEST(ReadTokenizer, TakesTheEndTokenFromItsConfigAndElseFromTheModel) {
  const Json file = example_tokenizer("gpt2");
  EXPECT_EQ(load_tokenizer(file, R"({"eos_token": "<s>"})", {5})->end_of_document(), 1);
  EXPECT_EQ(
      load_tokenizer(file, R"({"eos_token": {"__type": "AddedToken", "content": "<s>"}})")->end_of_document(),
      1);
  EXPECT_EQ(load_tokenizer(file, R"({"eos_token": null})", {5, 1})->end_of_document(), 5);
  EXPECT_EQ(load_tokenizer(file, "", {2})->special_name(2), "a");
}

TEST(ReadTokenizer, TakesTheHugeLengthThatTransformersWritesByDefault) {
  const char* config = R"({"model_max_length": 1000000000000000019884624838656, "eos_token": "<s>"})";
  EXPECT_EQ(load_tokenizer(example_tokenizer("gpt2"), config)->end_of_document(), 1);
}

TEST(ReadTokenizer, RefusesAnEndTokenThatIsMissingOrUnknown) {
  const Json file = example_tokenizer("gpt2");
  EXPECT_THAT([&] { load_tokenizer(file, "{}"); },
              is_refused_with("\"eos_token\" in m/tokenizer_config.json"));
  EXPECT_THAT([&] { load_tokenizer(file, R"({"eos_token": "<end>"})"); },
              is_refused_with("m/tokenizer_config.json: eos_token", "<end>"));
  EXPECT_THAT([&] { load_tokenizer(file, "", {99}); }, is_refused_with("99", "eos_token_id"));
}

TEST(ReadTokenizer, LeavesATemplatesEndTokenToTheCallerAndRefusesAnyOtherAfterTheText) {
  Json file = example_tokenizer("llama3");
  file["post_processor"]["single"].push_back(file["post_processor"]["single"][0]);
  EXPECT_THAT(load_tokenizer(file, R"({"eos_token": "<s>"})")->encode("a"), ::testing::ElementsAre(1, 2));
  EXPECT_THAT([&] { load_tokenizer(file); }, is_refused_with("post_processor.single", "end-of-document"));
}

TEST(ReadTokenizer, AddsABeginningTokenOnlyForTheTemplate) {
  const auto tokenizer = load_tokenizer(
      example_tokenizer("deepseek"), R"({"add_bos_token": true, "bos_token": "<s>", "eos_token": "</s>"})");
  EXPECT_THAT(tokenizer->encode("a"), ::testing::ElementsAre(2));
}

TEST(ReadTokenizer, NeitherTruncatesNorPads) {
  const char* patch = R"({"truncation": {"max_length": 1}, "padding": {"strategy": {"Fixed": 9}}})";
  EXPECT_THAT(load_tokenizer(example_tokenizer("gpt2", patch))->encode("bbb"),
              ::testing::ElementsAre(3, 3, 3));
}

TEST(ReadTokenizer, FingerprintsTheFileAndTheEndToken) {
  const Json file = example_tokenizer("gpt2");
  const uint64_t fingerprint = load_tokenizer(file)->fingerprint();
  EXPECT_EQ(load_tokenizer(file, "", {0})->fingerprint(), fingerprint);
  EXPECT_NE(load_tokenizer(file, "", {1})->fingerprint(), fingerprint);
  EXPECT_NE(load_tokenizer(example_tokenizer("prefix_space"))->fingerprint(), fingerprint);
}

TEST(ReadTokenizer, ReadsFilesWithAByteOrderMarkAndWindowsLineEnds) {
  const Json file = example_tokenizer("gpt2");
  const std::string saved = "\xef\xbb\xbf" + bpe::replace_all(file.dump(2), "\n", "\r\n") + "\r\n\r\n";
  const auto tokenizer = read_tokenizer({saved, "\xef\xbb\xbf{\"eos_token\": \"</s>\"}\r\n", "t", {}});
  EXPECT_EQ(tokenizer->encode("ab ab"), load_tokenizer(file)->encode("ab ab"));
}

TEST(ReadTokenizer, RefusesWhatIsNotAJsonObject) {
  const auto reading = [](const std::string& text) {
    return [text] { read_tokenizer({text, "", "t.json", {0}}); };
  };
  EXPECT_THAT(reading("{\n\"model\": {"), is_refused_with("t.json", "line 2"));
  EXPECT_THAT(reading(""), is_refused_with("t.json", "not valid JSON"));
  EXPECT_THAT(reading("[]"), is_refused_with("t.json", "should be an object"));
  EXPECT_THAT(reading(std::string("\xff\xfe{\0", 4)), is_refused_with("t.json", "UTF-16"));
  EXPECT_THAT(reading(std::string("{\0}\0", 4)), is_refused_with("t.json", "UTF-16"));
  EXPECT_THAT(reading(std::string(100, '[') + std::string(100, ']')), is_refused_with("t.json", "64 levels"));
}

TEST(ReadTokenizer, RefusesWhatItCannotFollowAndNamesThePlace) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"model": {"type": "WordPiece"}})", "model.type"},
      {R"({"model": {"type": "Unigram", "vocab": []}, "normalizer": {"type": "Precompiled"}})", "model.type"},
      {R"({"model": {"type": null, "merges": null}})", "model.merges is missing"},
      {R"({"model": {"dropout": 0.1}})", "model.dropout"},
      {R"({"model": {"end_of_word_suffix": "</w>"}})", "model.end_of_word_suffix"},
      {R"({"model": {"unk_token": "<?>"}})", "model.unk_token"},
      {R"({"model": {"fuse_unk": "yes"}})", "model.fuse_unk"},
      {R"({"model": {"vocab": null}})", "model.vocab is missing"},
      {R"({"model": {"vocab": {"z": -1}}})", "model.vocab["},
      {R"({"model": {"vocab": {"z": 4194304}}})", "model.vocab["},
      {R"({"model": {"vocab": {"z": 2}}})", "model.vocab["},
      {R"({"model": {"merges": ["a b", "a b a"]}})", "model.merges[1]"},
      {R"({"model": {"merges": [["b", "b"]]}})", "model.merges[0]"},
      {R"({"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}, {"type": "Lowercase"}]}})",
       "normalizer.normalizers[1].type"},
      {R"({"normalizer": {"type": "Replace", "pattern": {"Regex": " +"}, "content": " "}})",
       "normalizer.pattern.Regex"},
      {R"({"pre_tokenizer": {"type": "Whitespace"}})", "pre_tokenizer.type"},
      {R"({"post_processor": {"type": "RobertaProcessing"}})", "post_processor.type"},
      {R"({"decoder": {"type": "WordPiece"}})", "decoder.type"},
      {fmt::format(R"({{"added_tokens": [{{"content": "{}"}}]}})", std::string(257, 'x')),
       "added_tokens[0].content"},
  };
  for (const auto& refused : cases) {
    EXPECT_THAT([&] { load_tokenizer(example_tokenizer("gpt2", refused.first)); },
                is_refused_with("m/tokenizer.json: " + refused.second));
  }
}

TEST(ReadTokenizer, RefusesALongSequenceBeforeItLooksInside) {
  const auto load_with = [](size_t count, const Json& step) {
    Json file = example_tokenizer("gpt2");
    file["normalizer"] = {{"type", "Sequence"}, {"normalizers", std::vector<Json>(count, step)}};
    load_tokenizer(file);
  };
  const Json nfc{{"type", "NFC"}};
  EXPECT_NO_THROW(load_with(16, nfc));
  EXPECT_THAT([&] { load_with(17, 0); }, is_refused_with("normalizer is", "at most 16 steps"));
  const Json two{{"type", "Sequence"}, {"normalizers", std::vector<Json>(2, nfc)}};
  EXPECT_THAT([&] { load_with(9, two); }, is_refused_with("normalizer is", "at most 16 steps"));
}

std::unique_ptr<Tokenizer> splitting_by(std::string_view pattern) {
  Json file = example_tokenizer("gemma");
  file["pre_tokenizer"] = split_step(pattern);
  return load_tokenizer(file);
}

TEST(ReadTokenizer, RefusesPatternsThatAreMalformedTooLargeOrReadDifferentlyByPcre2) {
  const std::vector<std::string> patterns = {"(a",
                                             "a)",
                                             "[a",
                                             "a\\",
                                             "[z-a]",
                                             "a*",
                                             "",
                                             "^a",
                                             "(?<=a)b",
                                             R"((a)\1)",
                                             R"(\w)",
                                             R"(\p{Han})",
                                             R"(\p{L)",
                                             "[a&&b]",
                                             "a{1,3}+",
                                             "a{256}",
                                             "(?i:ss)",
                                             "(*ACCEPT)a",
                                             R"(\x{d800})",
                                             std::string(257, 'a'),
                                             std::string(17, '(') + "a" + std::string(17, ')')};
  for (const std::string& pattern : patterns) {
    EXPECT_THAT([&] { splitting_by(pattern); },
                is_refused_with("pre_tokenizer.pattern.Regex", "only patterns"))
        << pattern;
  }
}

TEST(ReadTokenizer, StopsAPatternThatTakesExponentialOrQuadraticTime) {
  const auto encoding = [](const char* pattern, size_t size) {
    return [=] { splitting_by(pattern)->encode(std::string(size, 'a')); };
  };
  EXPECT_THAT(encoding("(?:a|a)+[bc]", 60), is_refused_with("pre_tokenizer.pattern.Regex", "too much work"));
  EXPECT_THAT(encoding("a+[bc]|a", 50'000), is_refused_with("too much work"));
  EXPECT_THAT(encoding("a(?=a+)", 50'000), is_refused_with("too much work"));
}

TEST(ReadTokenizer, RefusesAGitLfsPointerAsWhatItIs) {
  EXPECT_THAT(
      [] { read_tokenizer({"version https://git-lfs.github.com/spec/v1\n", "", "m/tokenizer.json", {}}); },
      is_refused_with("m/tokenizer.json", "git lfs pull"));
}

TEST(ReadTokenizer, RefusesTextThatIsNotUtf8) {
  EXPECT_THAT([] { load_tokenizer(example_tokenizer("gpt2"))->encode("caf\xe9"); }, is_refused_with("UTF-8"));
}

}  // namespace
}  // namespace lockstep::testing
