#include <cmath>
#include <iterator>

#include "cli/user.hpp"

namespace lockstep::testing {
namespace {

using ::testing::Contains;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;
using ::testing::Not;
using ::testing::StartsWith;

using CommandLine = User;

TEST_F(CommandLine, HelpListsTheCommandsAndTheExitCodes) {
  EXPECT_THAT(
      lockstep({"--help"}),
      FieldsAre(0, says("train", "eval", "generate", "export", "inspect", "bench", "Exit codes"), ""));
}

TEST_F(CommandLine, EachCommandsHelpHasAnExampleOfThatCommand) {
  const std::vector<Words> commands{{"train"},
                                    {"eval"},
                                    {"generate"},
                                    {"export"},
                                    {"bench", "step"},
                                    {"bench", "kernels"},
                                    {"tokenize"},
                                    {"inspect", "batch"},
                                    {"inspect", "graph"},
                                    {"inspect", "program"}};
  for (Words command : commands) {
    std::string example = "Example: lockstep";
    for (const std::string& word : command) example += " " + word;
    command.emplace_back("--help");
    EXPECT_THAT(lockstep(command), FieldsAre(0, says("[OPTIONS]", example), ""));
  }
}

TEST_F(CommandLine, TheVersionHasTheFirstLineToItself) {
  EXPECT_THAT(lockstep({"--version"}),
              FieldsAre(0, MatchesRegex("lockstep [0-9]+\\.[0-9]+\\.[0-9]+\n.*"), ""));
}

TEST_F(CommandLine, TheVersionNamesTheFeaturesOfTheBuild) {
  EXPECT_THAT(
      result_of({"--version"}),
      says("\ncpu: Highway", Path(LOCKSTEP_MPIRUN).empty() ? "\nmpi: no" : "\nmpi: yes",
           exists(Path(LOCKSTEP_BINARY).replace_filename("liblockstep-cuda.so")) ? "\ncuda: yes, for sm_"
                                                                                 : "\ncuda: no"));
}

TEST_F(CommandLine, TheVersionNamesOnlyThePartsThatAreBesideTheProgram) {
  std::filesystem::copy_file(LOCKSTEP_BINARY, folder / "lockstep");
  const auto version = [&] { return Process(folder.path(), {"--version"}, {}, "./lockstep").wait().out; };
  EXPECT_THAT(version(), says("\ncuda: no", "\nparquet: no"));
  folder.write("lockstep-parquet", "");
  EXPECT_THAT(version(), says("\nparquet: yes"));
}

TEST_F(CommandLine, MistakesExitTwoAndAreNamed) {
  EXPECT_THAT(lockstep({}), exits_with(2, "lockstep [OPTIONS] [SUBCOMMAND]"));
  EXPECT_THAT(lockstep({"trian"}), exits_with(2, "trian"));
  EXPECT_THAT(lockstep({"completion", "csh"}), exits_with(2, "csh", "bash", "fish", "zsh"));
  EXPECT_THAT(lockstep({"train"}), exits_with(2, "RUN.toml"));
  EXPECT_THAT(lockstep({"train", "run.toml", "--steps=5"}), exits_with(2, "--steps"));
  EXPECT_THAT(lockstep({"train", "absent.toml"}), exits_with(2, "absent.toml"));
  EXPECT_THAT(lockstep({"export", "absent", "out"}), exits_with(2, "absent"));
  EXPECT_THAT(lockstep({"export", "runs/run", "out", "--dtype", "int4"}), exits_with(2, "int4", "bf16"));
  EXPECT_THAT(lockstep({"generate", "config.json", "--prompt", "a"}), exits_with(2, "no weights"));
  EXPECT_THAT(lockstep({"generate", "runs/run", "--prompt", "a", "--temperature=-1"}),
              exits_with(2, "--temperature"));
  EXPECT_THAT(lockstep(with_run({"inspect", "program", "--rank", "1"})), exits_with(2, "--rank"));
  EXPECT_THAT(lockstep(with_run({"bench", "step", "--shape", "tiny"})), exits_with(2, "--shape"));
}

TEST_F(CommandLine, AResultThatCannotBeWrittenIsAFailure) {
  Process process(folder.path(), with_run({"eval"}), {.out = "/dev/full"});
  EXPECT_THAT(process.wait(), exits_with(1, "standard output"));
}

using Eval = User;

TEST_F(Eval, RepeatsTheLastValidationLossOfTheRun) {
  result_of(with_run({"train"}));
  const Json result = Json::parse(result_of(with_run({"eval", "--json"})));
  const double loss = metrics().back().at("validation_loss");
  EXPECT_DOUBLE_EQ(result.at("loss"), loss);
  EXPECT_DOUBLE_EQ(result.at("perplexity"), std::exp(loss));
  // The first byte is no target, and the end of the document is one.
  EXPECT_EQ(result.at("tokens"), held_out.size());
  EXPECT_THAT(result_of(with_run({"eval"})), StartsWith(fmt::format("loss {:.4f}", loss)));
}

using Generate = User;

TEST_F(Generate, ContinuesThePromptAsItsSeedDecides) {
  result_of(with_run({"train"}));
  const auto text = [&](const std::string& seed, const std::string& temperature) {
    return result_of({"generate", "runs/run", "--prompt", "7 times", "--max-tokens", "40", "--seed", seed,
                      "--temperature", temperature});
  };
  const std::string first = text("1", "0.8");
  EXPECT_THAT(first, StartsWith("7 times"));
  EXPECT_EQ(text("1", "0.8"), first);
  EXPECT_NE(text("2", "0.8"), first);

  const std::string greedy = text("1", "0");
  EXPECT_EQ(greedy.size(), std::string_view("7 times\n").size() + 40);
  EXPECT_EQ(text("2", "0"), greedy);
}

using Export = User;

TEST_F(Export, IsTheSameModelAndCanBeTrainedOn) {
  result_of(with_run({"train"}));
  EXPECT_THAT(lockstep({"export", "runs/run", "model"}), exits_with(0, "exported"));

  const Words from_export{"model.source=model", "output.dir=second"};
  EXPECT_EQ(result_of(with_run({"eval", "--json"}, from_export)), result_of(with_run({"eval", "--json"})));
  result_of(with_run({"train"}, from_export));
  EXPECT_LT(metrics("second").at(0).at("loss").get<double>(), metrics().at(0).at("loss").get<double>() - 1);
}

using Inspect = User;

TEST_F(Inspect, GraphShowsTheGradientsUnlessAskedForTheForwardPass) {
  EXPECT_THAT(result_of(with_run({"inspect", "graph"})), says("attention", "attention_grad"));
  const std::string forward =
      result_of({"inspect", "graph", "--set", "model.source=config.json", "--forward"});
  EXPECT_THAT(forward, HasSubstr("attention"));
  EXPECT_THAT(forward, Not(HasSubstr("attention_grad")));
}

TEST_F(Inspect, ProgramGivesTheArenaThatTheRunThenUses) {
  const Words two_ranks{"parallel.dp=2", "train.micro_batch=1"};
  const std::string program = result_of(with_run({"inspect", "program"}, two_ranks));
  EXPECT_THAT(program, HasSubstr("all_reduce"));
  EXPECT_FALSE(std::filesystem::exists(folder / "runs"));

  result_of(with_run({"train"}, two_ranks));
  EXPECT_THAT(program, StartsWith(fmt::format("arena: {} bytes", metrics().at(0).at("arena_bytes").dump())));
}

TEST_F(Inspect, ScheduleNeedsNoModelAndNamesWhatWouldWork) {
  EXPECT_THAT(result_of({"inspect", "schedule", "zb-h1", "--pp", "2", "--svg", "picture.svg"}),
              says("bubble: 1", "rank 1"));
  EXPECT_THAT(read_file(folder / "picture.svg", 1 << 20), HasSubstr("<svg"));
  EXPECT_THAT(lockstep({"inspect", "schedule", "dualpipe", "--pp", "3"}), exits_with(2, "even", "2", "4"));
}

TEST_F(Inspect, LayoutDrawsThePicturesOfTheManual) {
  std::filesystem::copy(
      Path(LOCKSTEP_SOURCE_DIR) / "examples/experts", folder.path(),
      std::filesystem::copy_options::overwrite_existing | std::filesystem::copy_options::recursive);
  std::istringstream page(read_file(Path(LOCKSTEP_SOURCE_DIR) / "docs/parallelism.md", 1 << 20));
  int pictures = 0;
  for (std::string line; std::getline(page, line);) {
    if (!line.starts_with("$ lockstep inspect layout")) continue;
    std::istringstream command(line.substr(line.find("inspect")));
    std::string shown;
    while (std::getline(page, line) && line != "```") shown += line + '\n';
    EXPECT_EQ(result_of({std::istream_iterator<std::string>(command), {}}), shown);
    ++pictures;
  }
  EXPECT_GE(pictures, 5);
}

using Bench = User;

Words names_of(const Json& rows) {
  Words names;
  for (const Json& row : rows) names.push_back(row.at("name"));
  return names;
}

TEST_F(Bench, StepReportsItsOpsAndFiguresThatAgree) {
  const Json report = Json::parse(result_of(with_run({"bench", "step", "--rounds", "1", "--json"})));
  const auto figure = [&](const char* name) { return report.at(name).get<double>(); };
  EXPECT_NEAR(figure("tokens_per_s") * figure("step_s"), 2 * 16, 1e-6);
  EXPECT_DOUBLE_EQ(figure("share_of_product_rate"), figure("flops_per_s") / figure("product_rate"));
  EXPECT_THAT(names_of(report.at("ops")), ::testing::IsSupersetOf({"linear", "attention"}));
  EXPECT_FALSE(std::filesystem::exists(folder / "runs"));
}

TEST_F(Bench, KernelsAreListedByShape) {
  const Json report = Json::parse(result_of(with_run({"bench", "kernels", "--rounds", "1", "--json"})));
  EXPECT_THAT(names_of(report.at("kernels")), Contains("linear 32x24 -> 32x16"));
  EXPECT_THAT(result_of(with_run({"bench", "kernels", "--rounds", "1"})),
              says("GFLOP/s", "linear 32x24 -> 32x16"));
}

using SavedOtherwise = User;

TEST_F(SavedOtherwise, ARunFileOrAConfigIsRefusedForItsEncoding) {
  for (const char* name : {"config.json", "run.toml"}) {
    std::string little;
    std::string big;
    for (const char letter : read_file(folder / name, json_file_limit_bytes)) {
      little += {letter, '\0'};
      big += {'\0', letter};
    }
    for (const std::string& text : {little, big, "\xff\xfe" + little, "\xfe\xff" + big}) {
      folder.write(name, text);
      EXPECT_THAT(lockstep(with_run({"train"})), exits_with(2, name, "UTF-16", "Save it as UTF-8"));
    }
  }
  folder.write("run.toml", "# caf\xe9 au lait\n");
  EXPECT_THAT(lockstep(with_run({"train"})), exits_with(2, "run.toml, line 1", "Save the file as UTF-8"));
}

}  // namespace
}  // namespace lockstep::testing
