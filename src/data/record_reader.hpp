#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "data/data_source.hpp"

namespace lockstep {

/// Finds the document in each record of one JSON Lines file.
class RecordReader {
 public:
  explicit RecordReader(const DataSource& source);
  ~RecordReader();

  /// Valid until the next call. Refuses, with its `number`, a line that is not one object with a document.
  /// `line` is not blank.
  std::string_view document_of(std::string_view line, int64_t number);

 private:
  class Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace lockstep
