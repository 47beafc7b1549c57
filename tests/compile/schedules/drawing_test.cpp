#include "compile/schedules/drawing.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <sstream>

#include "base/file.hpp"
#include "compile/schedules/support.hpp"

namespace lockstep::testing {
namespace {

std::string drawn_grid(const PipelineShape& shape, int64_t micro_batches, int64_t columns,
                       StageCost cost = {}) {
  return grid_of(shape.kind, schedule_of(shape, micro_batches), timeline_of(shape, micro_batches, cost),
                 columns);
}

std::string document(std::string_view name) {
  return read_file(Path(LOCKSTEP_SOURCE_DIR) / "docs" / name, int64_t{1} << 20);
}

TEST(Drawing, TheGridIsToScaleWithDotsForIdleTime) {
  EXPECT_EQ(drawn_grid({ScheduleKind::one_f_one_b, 2}, 2, 80),
            "1f1b; ranks: 2, stages: 2, micro-batches: 2\n"
            "bubble: 3, idle: 3 of 9 (33.3%), peak activations: 2\n\n"
            "rank 0  stage 0  |F0 F1 ......BW0-- ...BW1--\n"
            "rank 1  stage 1  |...F0 BW0-- F1 BW1-- ......\n");
}

TEST(Drawing, TheGridNamesEveryActionOnceWithinItsWidth) {
  Dice dice("grids");
  for (int trial = 0; trial < 100; ++trial) {
    const PipelineShape shape = dice.shape(4);
    const int64_t micro_batches = dice.from(1, 12);
    if (objection_to(shape, micro_batches)) continue;
    const auto cost = [&] { return static_cast<double>(dice.from(3, 20)) / 10; };
    const int64_t columns = dice.from(70, 120);
    std::istringstream grid(drawn_grid(shape, micro_batches, columns, {cost(), cost(), cost()}));

    std::vector<std::string> labels;
    for (std::string line; std::getline(grid, line);) {
      if (line.find('|') == std::string::npos) continue;
      EXPECT_LE(std::ssize(line), columns);
      std::ranges::replace_if(line, [](char c) { return c == '.' || c == '-'; }, ' ');
      std::istringstream cells(line.substr(line.find('|') + 1));
      for (std::string label; cells >> label;) labels.push_back(label);
    }
    std::vector<std::string> expected;
    for (const std::vector<Action>& actions : schedule_of(shape, micro_batches).actions) {
      for (const Action& action : actions) {
        expected.push_back(fmt::format("{}{}", name_of(action.work), action.micro_batch));
      }
    }
    std::ranges::sort(labels);
    std::ranges::sort(expected);
    EXPECT_EQ(labels, expected) << described(shape, micro_batches);
  }
}

TEST(Drawing, TheDocumentsShowWhatTheCodeDraws) {
  const std::string page = document("schedules.md");
  for (const ScheduleKind kind : schedule_kinds) {
    const PipelineShape shape{kind, 4, 2};
    const std::string name = fmt::format("pictures/{}.svg", name_of(kind));
    EXPECT_THAT(page, ::testing::HasSubstr(name));
    EXPECT_TRUE(document(name) == svg_of(kind, schedule_of(shape, 8), timeline_of(shape, 8)))
        << "Run: lockstep inspect schedule " << name_of(kind) << " --svg docs/" << name;
  }
  EXPECT_THAT(page, ::testing::HasSubstr(drawn_grid({ScheduleKind::dualpipe_v, 2}, 4, 120)));
}

}  // namespace
}  // namespace lockstep::testing
