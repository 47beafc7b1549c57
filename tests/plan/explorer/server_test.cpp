#include "plan/explorer/server.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <httplib.h>

#include <future>
#include <nlohmann/json.hpp>
#include <thread>

#include "support/refusal.hpp"

namespace lockstep::plan::explorer {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;

/// A server on a free port of loopback, whose one question is `ask`.
class Running {
 public:
  explicit Running(decltype(Question::answer) answer)
      : server_({{"ask", Urgency::background, std::move(answer)}}, 0), thread_([this] { server_.run(); }) {
    // Only a server that has begun to answer can be stopped.
    EXPECT_TRUE(client().Get("/icon.svg"));
  }
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;
  ~Running() { server_.stop(); }

  int port() const { return server_.port(); }
  httplib::Client client() const { return httplib::Client("127.0.0.1", port()); }
  httplib::Response ask(const std::string& body, const httplib::Headers& headers = {}) const {
    return client().Post("/api/ask", headers, body, "application/json").value();
  }

  /// Hangs up at the first bytes of the answer.
  void ask_and_leave(const std::string& body) const {
    httplib::Request request;
    request.method = "POST";
    request.path = "/api/ask";
    request.body = body;
    request.content_receiver = [](const char*, size_t, uint64_t, uint64_t) { return false; };
    EXPECT_EQ(client().send(request).error(), httplib::Error::Canceled);
  }

 private:
  Server server_;
  std::jthread thread_;
};

void echo_length(std::string_view request, const Reply& reply) { reply.send(request.size()); }

void wait_for_stop(const std::stop_token& stop) {
  std::promise<void> stopped;
  const std::stop_callback notice(stop, [&] { stopped.set_value(); });
  stopped.get_future().wait();
}

TEST(ExplorerServer, ServesItsOwnFilesUnderAStrictPolicyAndNoOthers) {
  const Running server(echo_length);
  const httplib::Response page = server.client().Get("/").value();
  EXPECT_THAT(page.body, HasSubstr("<title>Lockstep explorer</title>"));
  EXPECT_THAT(page.get_header_value("Content-Security-Policy"), HasSubstr("default-src 'none'"));
  EXPECT_THAT(server.client().Get("/main.js")->get_header_value("Content-Type"), HasSubstr("javascript"));
  for (const char* path : {"/../server.cpp", "/server.cpp", "/" LOCKSTEP_SOURCE_DIR "/README.md", "/api/ask"})
    EXPECT_EQ(server.client().Get(path)->status, 404) << path;
}

TEST(ExplorerServer, AnswersOnlyItsOwnHostAndOrigin) {
  const Running server(echo_length);
  const std::string own = fmt::format("localhost:{}", server.port());
  EXPECT_THAT(server.ask("", {{"Host", own}, {"Origin", "http://" + own}}).body, HasSubstr("done"));
  for (const std::string& name : {fmt::format("site.test:{}", server.port()), own + ".site.test",
                                  fmt::format("127.0.0.1:{}", server.port() + 1), std::string("localhost")}) {
    EXPECT_EQ(server.client().Get("/", {{"Host", name}})->status, 403) << name;
    EXPECT_EQ(server.ask("", {{"Host", name}, {"Origin", "http://" + name}}).status, 403) << name;
    EXPECT_EQ(server.ask("", {{"Origin", "http://" + name}}).status, 403) << name;
  }
  EXPECT_EQ(server.ask("", {{"Origin", "null"}}).status, 403);
}

TEST(ExplorerServer, RefusesARequestThatIsOrCouldGrowTooLarge) {
  const Running server(echo_length);
  EXPECT_THAT(server.ask(std::string(request_limit_bytes, ' ')).body,
              HasSubstr(std::to_string(request_limit_bytes)));
  // The headers decide, so the body need not follow them. To an empty one, a client may add a length of its
  // own.
  EXPECT_EQ(server.ask(" ", {{"Content-Length", std::to_string(request_limit_bytes + 1)}}).status, 413);
  EXPECT_EQ(server.ask("", {{"Transfer-Encoding", "chunked"}}).status, 411);
  EXPECT_EQ(server.ask("", {{"Content-Encoding", "gzip"}}).status, 411);
}

TEST(ExplorerServer, RefusesAPortInUse) {
  const Running server(echo_length);
  EXPECT_THAT([&] { Server({}, server.port()); }, testing::is_refused_with("in use", "--port"));
}

TEST(ExplorerServer, EndsAnAnswerWithItsError) {
  const Running server([](std::string_view, const Reply&) { refuse("no such \"layout\""); });
  EXPECT_THAT(server.ask("").body, EndsWith("{\"error\":\"no such \\\"layout\\\"\"}\n"));
}

TEST(ExplorerServer, StopsTheWorkOfAnAskerWhoHasLeft) {
  std::promise<void> stopped;
  const Running server([&](std::string_view, const Reply& reply) {
    wait_for_stop(reply.stop);
    stopped.set_value();
  });
  server.ask_and_leave("slow");
  EXPECT_EQ(stopped.get_future().wait_for(std::chrono::minutes(1)), std::future_status::ready);
}

TEST(ExplorerDesk, NeverBeginsARequestThatIsAbandonedWhileItWaits) {
  std::vector<std::string> begun;
  std::promise<void> is_busy;
  Desk desk({"ask", Urgency::background, [&](std::string_view request, const Reply& reply) {
               begun.emplace_back(request);
               if (request != "first") return;
               is_busy.set_value();
               wait_for_stop(reply.stop);
             }});
  std::jthread first([&](const std::stop_token& leave) {
    desk.serve("first", [&](std::string_view) { return !leave.stop_requested(); });
  });
  is_busy.get_future().wait();
  desk.serve("abandoned", [](std::string_view) { return false; });
  first.request_stop();
  desk.serve("last", [](std::string_view) { return true; });
  EXPECT_THAT(begun, ::testing::ElementsAre("first", "last"));
}

}  // namespace
}  // namespace lockstep::plan::explorer
