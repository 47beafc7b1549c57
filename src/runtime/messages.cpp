#include "runtime/messages.hpp"

#include <array>
#include <numeric>
#include <vector>

namespace lockstep {

std::unique_ptr<Communicator> open_everyone(Transport& transport) {
  std::vector<int64_t> members(static_cast<size_t>(transport.ranks()));
  std::iota(members.begin(), members.end(), 0);
  return transport.open(members);
}

std::string broadcast_text(Communicator& group, std::string text, int64_t root) {
  size_t size = text.size();
  group.broadcast(std::as_writable_bytes(std::span(&size, 1)), root);
  text.resize(size);
  group.broadcast(std::as_writable_bytes(std::span(text)), root);
  return text;
}

void send_text(Communicator& group, std::string_view text, int64_t to) {
  const size_t size = text.size();
  group.exchange(std::array{Send{to, std::as_bytes(std::span(&size, 1))}}, {});
  group.exchange(std::array{Send{to, std::as_bytes(std::span(text))}}, {});
}

std::string receive_text(Communicator& group, int64_t from) {
  size_t size = 0;
  group.exchange({}, std::array{Receive{from, std::as_writable_bytes(std::span(&size, 1))}});
  std::string text(size, '\0');
  group.exchange({}, std::array{Receive{from, std::as_writable_bytes(std::span(text))}});
  return text;
}

}  // namespace lockstep
