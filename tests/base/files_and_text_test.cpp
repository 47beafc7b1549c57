#include <sys/stat.h>

#include <array>
#include <nlohmann/json.hpp>

#include "base/file.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "support/refusal.hpp"
#include "support/scratch_folder.hpp"

namespace lockstep {
namespace {

using testing::is_refused_with;
using testing::ScratchFolder;

TEST(File, WhatCannotBeReadIsRefusedWithTheCause) {
  const ScratchFolder folder;
  ASSERT_EQ(::mkfifo((folder / "fifo").c_str(), 0600), 0);
  const Path five = folder.write("five", "12345");
  EXPECT_THAT([&] { read_file(folder / "absent", 9); }, is_refused_with("absent", "No such file"));
  EXPECT_THAT([&] { read_file(folder.path(), 9); }, is_refused_with("a folder"));
  EXPECT_THAT([&] { read_file(folder / "fifo", 9); }, is_refused_with("a pipe"));
  EXPECT_THAT([&] { read_file(five, 4); }, is_refused_with("5 B", "4 B"));
  EXPECT_EQ(read_file(five, 5), "12345");
  EXPECT_EQ(read_file(folder.write("empty", ""), 5), "");
}

TEST(File, ReleasedPagesStayReadable) {
  const ScratchFolder folder;
  const std::string contents(20000, 'x');
  const MappedFile file(folder.write("big", contents));
  file.release(file.bytes().subspan(5001));
  EXPECT_EQ(file.text(), contents);
}

TEST(File, IsAppendedToOrReplaced) {
  const ScratchFolder folder;
  const Path path = folder.write("a", "one");
  OutputFile(path, OutputFile::Mode::append).write("two");
  EXPECT_EQ(read_file(path, 99), "onetwo");
  write_file_atomically(path, "3");
  EXPECT_EQ(read_file(path, 99), "3");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(File, AFailedAtomicWriteLeavesTheOldContents) {
  const ScratchFolder folder;
  const Path path = folder.write("a", "old");
  create_folder(folder / "a.partial");
  EXPECT_THROW(write_file_atomically(path, "new"), RunError);
  EXPECT_EQ(read_file(path, 99), "old");
  EXPECT_THAT([&] { create_folder(path / "below"); }, is_refused_with("below", "cannot create"));
}

TEST(Json, MalformedOrDeepTextIsRefusedWithItsOrigin) {
  const auto nested = [](size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_THAT([] { parse_json("{\n\"a\": }", "x.json"); }, is_refused_with("x.json", "line 2"));
  EXPECT_THAT([] { parse_json("1e999", "x.json"); }, is_refused_with("x.json", "overflow"));
  EXPECT_THAT([&] { parse_json(nested(json_depth_limit + 1), "x.json"); }, is_refused_with("nested"));
  EXPECT_TRUE(parse_json(nested(json_depth_limit), "x.json").is_array());
}

TEST(Json, AFileMustHoldAnObjectHoweverItWasSaved) {
  const ScratchFolder folder;
  EXPECT_EQ(read_json_object(folder.write("a", "\xef\xbb\xbf{\r\n\"a\": 1}\r\n")).dump(), R"({"a":1})");
  EXPECT_THAT([&] { read_json_object(folder.write("b", "[]")); }, is_refused_with("array", "object"));
  EXPECT_THAT([&] { read_json_object(folder.write("c", "")); }, is_refused_with("empty"));
}

TEST(Text, NearestIgnoresLetterCase) {
  const std::array<std::string_view, 3> words = {"steps", "seed", "stop_at"};
  EXPECT_EQ(nearest("SED", words), "seed");
  EXPECT_EQ(nearest("stopat", words), "stop_at");
}

TEST(Text, QuoteEscapesControlsAndCutsBetweenCharacters) {
  EXPECT_EQ(quote("a\n\x1b[m"), R"("a\x0a\x1b[m")");
  const std::string start(79, 'a');
  EXPECT_EQ(quote(start + "語"), '"' + start + "...\"");
}

TEST(Text, FiguresRoundUpIntoTheNextUnit) {
  EXPECT_EQ(format_bytes(512), "512 B");
  EXPECT_EQ(format_bytes(1.5 * (1 << 30)), "1.50 GiB");
  EXPECT_EQ(format_count(31.5e6), "31.5M");
  EXPECT_EQ(format_count(999'999), "1.00M");
  EXPECT_EQ(format_duration(0.0123), "12.3 ms");
  EXPECT_EQ(format_duration(59.99), "1m 00s");
  EXPECT_EQ(format_duration(7620), "2h 07m");
  EXPECT_EQ(format_duration(273600), "3d 04h");
}

}  // namespace
}  // namespace lockstep
