#include <fmt/format.h>
#include <gmock/gmock.h>

#include <future>
#include <random>

#include "data/bpe/example_files.hpp"
#include "data/bpe/unicode.hpp"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;
using Ids = std::vector<int32_t>;

TEST(TokenizerJson, GivesTheIdsAndTextsOfTheTokenizersLibrary) {
  for (const std::string& kind : example_kinds()) {
    const Json file = example_file(kind);
    const auto tokenizer = load_tokenizer(file["tokenizer"]);
    for (const Json& example : file["examples"]) {
      SCOPED_TRACE(kind + " " + example["text"].dump());
      const auto ids = example["ids"].get<Ids>();
      EXPECT_EQ(tokenizer->encode(example["text"].get<std::string>()), ids);
      EXPECT_EQ(tokenizer->decode(ids), example["decoded"].get<std::string>());
    }
  }
}

TEST(TokenizerJson, PutsNothingBeforeLaterTextWhoseTokensDecodeOneByOne) {
  for (const std::string& kind : model_kinds) {
    const auto tokenizer = load_tokenizer(example_tokenizer(kind));
    for (const std::string text : {"ab é一\n", " a"}) {
      std::string joined;
      for (const int32_t id : tokenizer->encode(text, TextPlace::later)) {
        EXPECT_EQ(tokenizer->special_name(id), "") << kind;
        joined += tokenizer->decode(std::span(&id, 1), TextPlace::later);
      }
      EXPECT_EQ(joined, text) << kind;
    }
  }
}

TEST(TokenizerJson, NamesSpecialTokensAndDecodesNeitherThemNorIdsThatItLacks) {
  const auto tokenizer = load_tokenizer(example_tokenizer("gpt2"));
  EXPECT_EQ(tokenizer->special_name(1), "<s>");
  EXPECT_EQ(tokenizer->special_name(-1), "");
  EXPECT_EQ(tokenizer->decode(Ids{1, 2, -5, 1000, 3, 0}), "ab");
}

/// The plain twin of the heap: finds the best pair anew for each merge.
std::vector<std::string> merge_plainly(std::string_view word, const std::vector<std::string>& merges) {
  std::vector<std::string> parts;
  parts.reserve(word.size());
  for (const char letter : word) parts.emplace_back(1, letter);
  while (true) {
    auto best = merges.end();
    size_t best_at = 0;
    for (size_t at = 0; at + 1 < parts.size(); ++at) {
      const auto found = std::find(merges.begin(), best, parts[at] + " " + parts[at + 1]);
      if (found != best) best_at = at;
      best = found;
    }
    if (best == merges.end()) return parts;
    parts[best_at] += parts[best_at + 1];
    parts.erase(parts.begin() + static_cast<ptrdiff_t>(best_at) + 1);
  }
}

TEST(TokenizerJson, MergesAsThePlainLoopDoesWhateverIsInTheCacheOfWords) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 30; ++trial) {
    std::vector<std::string> tokens = {"a", "b", "c"};
    std::vector<std::string> merges;
    Json vocabulary = {{"</s>", 0}};
    while (merges.size() < 12) {
      const std::string left = tokens[random() % tokens.size()];
      const std::string right = tokens[random() % tokens.size()];
      if (std::ranges::count(merges, fmt::format("{} {}", left, right)) > 0) continue;
      merges.push_back(fmt::format("{} {}", left, right));
      tokens.push_back(left + right);
    }
    std::ranges::shuffle(merges, random);
    for (const std::string& token : tokens) vocabulary.emplace(token, vocabulary.size());
    const auto tokenizer = load_tokenizer({{"model", {{"vocab", vocabulary}, {"merges", merges}}}});
    for (int sample = 0; sample < 30; ++sample) {
      std::string word(1 + random() % (sample % 2 == 0 ? 4 : 50), ' ');
      for (char& letter : word) letter = "aabc"[random() % 4];
      Ids expected;
      std::ranges::transform(merge_plainly(word, merges), std::back_inserter(expected),
                             [&](const std::string& part) { return vocabulary[part].get<int32_t>(); });
      ASSERT_EQ(tokenizer->encode(word), expected) << word << " under " << Json(merges);
    }
  }
}

TEST(TokenizerJson, ServesSeveralThreadsAtOnce) {
  const auto tokenizer = load_tokenizer(example_tokenizer("qwen"));
  const std::string text = repeated_text("ab e\u0301's 11\n", 500);
  const auto encode = [&] { return tokenizer->encode(text); };
  auto first = std::async(std::launch::async, encode);
  auto second = std::async(std::launch::async, encode);
  const Ids expected = encode();
  EXPECT_EQ(first.get(), expected);
  EXPECT_EQ(second.get(), expected);
}

TEST(TokenizerJson, TakesLongRunsOfOneCharacter) {
  // Long enough that quadratic work would pass the patterns' limit many times over.
  for (const char* kind : {"gpt2", "llama3", "deepseek", "gemma"}) {
    const auto tokenizer = load_tokenizer(example_tokenizer(kind));
    for (const char* unit : {" ", "a", "1", "\n"}) {
      const std::string text = repeated_text(unit, 20'000) + "b";
      EXPECT_TRUE(tokenizer->decode(tokenizer->encode(text)) == text) << kind << " '" << unit << "'";
    }
  }
}

TEST(TokenizerJson, PatternsKnowUnicode16AndThatU180EIsNoSpace) {
  const auto matches = [](std::string_view pattern, std::string_view text) {
    Json file = example_tokenizer("gemma");
    file["pre_tokenizer"] = split_step(pattern, "Removed");
    return load_tokenizer(file)->encode(text, TextPlace::later).empty();
  };
  EXPECT_TRUE(matches(R"(\p{L})", "\U00013460"));
  EXPECT_FALSE(matches(R"([^\s\p{L}])", "\U00013460"));
  EXPECT_FALSE(matches(R"(\P{N})", "\U00011bf0"));
  EXPECT_TRUE(matches(R"(\S)", "\u180e"));
  EXPECT_FALSE(matches(R"(\s)", "\u180e"));
}

TEST(TokenizerJson, NfcIsThatOfUnicode9) {
  EXPECT_EQ(bpe::to_nfc("a\u0301\u0323 \u212b \u1100\u1161\u11a8"), "\u1ea1\u0301 \u00c5 \uac01");
  for (const char* unchanged : {"\U00011935\U00011930", "a\u1df6\u0323", "\uac00\u11a7\u0301"}) {
    EXPECT_EQ(bpe::to_nfc(unchanged), unchanged);
  }
}

TEST(TokenizerJson, CountsAnAddedTokenPast16BitsAfter65000BaseTokens) {
  Json file = {{"model", {{"merges", Json::array()}}}};
  for (int id = 0; id < 65'000; ++id) file["model"]["vocab"][fmt::format("t{}", id)] = id;
  for (int id = 65'000; id <= 65'536; ++id)
    file["added_tokens"].push_back({{"id", id}, {"content", fmt::format("<{}>", id)}});
  const auto tokenizer = load_tokenizer(file, "", {0});
  EXPECT_EQ(tokenizer->vocab_size(), 65'537);
  EXPECT_THAT(tokenizer->encode("<65536>"), ElementsAre(65'536));
}

TEST(TokenizerJson, SizesAVocabularyWithGapsByItsLargestId) {
  const auto tokenizer =
      load_tokenizer(example_tokenizer("gpt2", R"({"model": {"vocab": {"</s>": 65536}}})"));
  EXPECT_EQ(tokenizer->vocab_size(), 65'537);
  EXPECT_THAT(tokenizer->encode("a</s>"), ElementsAre(2, 65'536));
}

TEST(TokenizerJson, TheFilesForBytesActAsByteTokenizer) {
  const auto files = byte_tokenizer_files();
  const auto tokenizer =
      read_tokenizer({files.at("tokenizer.json"), files.at("tokenizer_config.json"), "t", {}});
  const ByteTokenizer bytes;
  std::string text;
  for (char32_t point = 0; point < 0x110000; point += point < 0x800 ? 1 : 0xfff) {
    if (point < 0xd800 || point >= 0xe000) text += bpe::to_utf8(point);
  }
  EXPECT_EQ(tokenizer->encode(text), bytes.encode(text));
  EXPECT_EQ(tokenizer->decode(bytes.encode(text)), text);
  EXPECT_EQ(tokenizer->vocab_size(), bytes.vocab_size());
  EXPECT_EQ(tokenizer->end_of_document(), bytes.end_of_document());
  EXPECT_EQ(tokenizer->special_name(256), bytes.special_name(256));
}

}  // namespace
}  // namespace lockstep::testing
