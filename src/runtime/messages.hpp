#pragma once

#include <string>

#include "runtime/transport.hpp"

// Small exchanges between the ranks' hosts, outside any step.

namespace lockstep {

/// The group of all ranks.
std::unique_ptr<Communicator> open_everyone(Transport& transport);

/// Every member gets the root's text.
std::string broadcast_text(Communicator& group, std::string text, int64_t root = 0);

void send_text(Communicator& group, std::string_view text, int64_t to);
std::string receive_text(Communicator& group, int64_t from);

}  // namespace lockstep
