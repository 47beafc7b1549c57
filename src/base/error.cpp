#include "base/error.hpp"

#include <cstdio>
#include <cstdlib>

namespace lockstep {

void abort_on_broken_invariant(const char* file, int line, const std::string& message) {
  fmt::print(stderr, "lockstep: internal error at {}:{}: {}\nThis is a bug in Lockstep; please report it.\n",
             file, line, message);
  std::abort();
}

}  // namespace lockstep
