#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

#include "data/data_source.hpp"
#include "data/id_record.hpp"

namespace lockstep {

/// A document: its text, or the lists that a tokenizer made of it.
using Record = std::variant<std::string_view, IdFields>;

/// Finds the document in each record of one JSON Lines file.
class RecordReader {
 public:
  /// Which to take from a record that has both.
  enum class Prefer : uint8_t { text, ids };

  RecordReader(const DataSource& source, Prefer prefer);
  ~RecordReader();

  /// Text is valid until the next call. Refuses, with its `number`, a line that is not one object with a
  /// document. `line` is not blank.
  Record read(std::string_view line, int64_t number);
  /// Of the last record, for messages: "a.jsonl, line 3".
  std::string place() const;

 private:
  class Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace lockstep
