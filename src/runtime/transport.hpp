#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <stdexcept>

#include "base/dtype.hpp"

namespace lockstep {

/// Thrown out of an operation that cannot finish because another rank has failed.
class PeerFailure : public std::runtime_error {
 public:
  PeerFailure() : std::runtime_error("another rank failed") {}
};

/// One rank's end of a group. Every member makes the same calls in the same order, one at a time.
class Communicator {
 public:
  virtual ~Communicator() = default;
  /// Sums in place. Every member gets the same bits, and so does every repeat.
  virtual void all_reduce(DType dtype, std::span<std::byte> data) = 0;
  virtual void barrier() = 0;
};

/// One rank's link to the others.
class Transport {
 public:
  virtual ~Transport() = default;
  virtual int64_t rank() const = 0;
  virtual int64_t ranks() const = 0;
  /// Every member opens the group with the same list, and opens its groups in the same order.
  virtual std::unique_ptr<Communicator> open(std::span<const int64_t> members) = 0;
  /// All that this rank has sent so far. Ask only while no operation is running.
  virtual int64_t sent_bytes() const = 0;
  /// Makes every rank's running and future operations throw PeerFailure.
  virtual void abort() = 0;
};

}  // namespace lockstep
