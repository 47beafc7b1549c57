#include "plan/explorer/desk.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <thread>

namespace lockstep::plan::explorer {
namespace {

constexpr std::chrono::milliseconds pulse{50};
constexpr int background_niceness = 5;

/// On Linux this holds for the calling thread, and those that it starts.
void yield_to_urgent_work() {
  const auto thread = static_cast<id_t>(::gettid());
  ::setpriority(PRIO_PROCESS, thread, ::getpriority(PRIO_PROCESS, thread) + background_niceness);
}

}  // namespace

// A plan cannot be stopped halfway, so a second place keeps a slow, abandoned one from holding up the next.
Desk::Desk(Question question)
    : question_(std::move(question)), free_places_(question_.urgency == Urgency::at_once ? 2 : 1) {}

void Desk::serve(std::string_view request, const Write& write) {
  std::mutex mutex;
  std::condition_variable written;
  std::string unsent;
  bool is_done = false;
  const auto add_line = [&](const Json& json, bool is_last) {
    const std::string line = json_text(json) + "\n";
    const std::scoped_lock lock(mutex);
    unsent += line;
    is_done = is_last;
    written.notify_one();
  };
  // Leaving this function stops the worker, and waits for it.
  const std::jthread worker([&](const std::stop_token& stop) {
    add_line(answer_in_turn(request, {[&](const Json& part) { add_line(part, false); }, stop}), true);
  });
  for (bool was_last = false; !was_last;) {
    std::unique_lock lock(mutex);
    written.wait_for(lock, pulse, [&] { return !unsent.empty(); });
    const std::string lines = std::exchange(unsent, {});
    was_last = is_done;
    lock.unlock();
    if (!write(lines.empty() ? "\n" : lines)) return;
  }
}

Json Desk::answer_in_turn(std::string_view request, const Reply& reply) {
  std::unique_lock lock(mutex_);
  freed_.wait(lock, reply.stop, [&] { return free_places_ > 0; });
  if (reply.stop.stop_requested()) return {};
  --free_places_;
  lock.unlock();
  if (question_.urgency == Urgency::background) yield_to_urgent_work();
  Json ending{{"done", true}};
  try {
    question_.answer(request, reply);
  } catch (const std::exception& error) {
    ending = {{"error", error.what()}};
  }
  lock.lock();
  ++free_places_;
  freed_.notify_all();
  return ending;
}

}  // namespace lockstep::plan::explorer
