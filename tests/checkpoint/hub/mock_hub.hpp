#pragma once

#include <httplib.h>

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "checkpoint/hub/http.hpp"

namespace lockstep::testing {

/// A server on loopback that notes each request.
class LoopbackServer {
 public:
  struct Seen {
    std::string method, path, authorization, range;
  };

  explicit LoopbackServer(const httplib::Server::Handler& answer) {
    server_.set_tcp_nodelay(true);
    server_.set_keep_alive_max_count(1);
    server_.Get(".*", [this, answer](const httplib::Request& request, httplib::Response& response) {
      const std::scoped_lock lock(mutex_);
      seen_.push_back({request.method, request.path, request.get_header_value("Authorization"),
                       request.get_header_value("Range")});
      answer(request, response);
    });
    url_ = "http://127.0.0.1:" + std::to_string(server_.bind_to_any_port("127.0.0.1"));
    thread_ = std::thread([this] { server_.listen_after_bind(); });
    while (!server_.is_running()) std::this_thread::yield();
  }
  LoopbackServer(const LoopbackServer&) = delete;
  LoopbackServer& operator=(const LoopbackServer&) = delete;
  ~LoopbackServer() {
    server_.stop();
    thread_.join();
  }

  const std::string& url() const { return url_; }
  std::vector<Seen> seen() const {
    const std::scoped_lock lock(mutex_);
    return seen_;
  }

 private:
  httplib::Server server_;
  std::string url_;
  mutable std::mutex mutex_;
  std::vector<Seen> seen_;
  std::thread thread_;
};

/// The repository org/name, whose safetensors files a second server gives out, as the hub's CDN does.
struct MockHub {
  struct File {
    std::string contents, etag;
  };
  /// Returns true if it has answered in the server's place.
  using Fault = std::function<bool(const httplib::Request&, httplib::Response&)>;

  static std::string name_in(const httplib::Request& request) {
    return request.path.substr(request.path.rfind('/') + 1);
  }
  static bool deny(httplib::Response& response, int status, const std::string& code = "") {
    response.status = status;
    if (!code.empty()) response.set_header("X-Error-Code", code);
    return true;
  }

  bool answer_as_hub(const httplib::Request& request, httplib::Response& response) const {
    const std::string name = name_in(request);
    const std::string root = "/org/name/resolve/";
    if (!request.path.starts_with(root)) return deny(response, 401, "RepoNotFound");
    if (request.path != root + branch + "/" + name && request.path != root + commit + "/" + name)
      return deny(response, 404, "RevisionNotFound");
    response.set_header("X-Repo-Commit", commit);
    if (!files.contains(name)) return deny(response, 404, "EntryNotFound");
    const File& file = files.at(name);
    if (name.ends_with(".safetensors")) {
      response.set_header("X-Linked-Etag", '"' + file.etag + '"');
      response.set_header("X-Linked-Size", std::to_string(file.contents.size()));
      response.set_redirect(cdn.url() + "/" + percent_encoded(name));
    } else {
      response.set_header("ETag", "W/\"" + file.etag + '"');
      response.set_content(file.contents, "application/octet-stream");
    }
    return true;
  }

  std::string branch = "main";
  std::string commit = std::string(40, 'a');
  /// The etags of these two are what `git hash-object` and `sha256sum` print.
  std::map<std::string, File> files{
      {"config.json", {"{}", "9e26dfeeb6e641a33dae4961196235bdb965b21b"}},
      {"model.safetensors",
       {"0123456789", "84d89877f0d4041efb6bf91a16f0248f2fd573e6af05c19f96bedb9f882f7882"}},
      {"tokenizer.json", {"tokens", "tokens-1"}}};
  Fault hub_fault;
  Fault cdn_fault;
  LoopbackServer cdn{[this](const httplib::Request& request, httplib::Response& response) {
    if (cdn_fault && cdn_fault(request, response)) return;
    response.set_content(files.at(name_in(request)).contents, "application/octet-stream");
  }};
  LoopbackServer hub{[this](const httplib::Request& request, httplib::Response& response) {
    if (!hub_fault || !hub_fault(request, response)) answer_as_hub(request, response);
  }};
};

}  // namespace lockstep::testing
