#include "data/documents.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "data/id_record.hpp"
#include "data/record_reader.hpp"

namespace lockstep {
namespace {

class DocumentsBuilder {
 public:
  /// Makes room for a token a byte. Pages that stay unused cost no memory.
  explicit DocumentsBuilder(std::string_view contents) { narrow()->reserve(contents.size() + 1); }

  void append(std::span<const int32_t> ids) { append(ids, ids); }

  void append(std::span<const int32_t> ids, std::span<const int32_t> labels) {
    if (narrow() != nullptr &&
        !std::ranges::all_of(ids, [](int32_t id) { return std::in_range<uint16_t>(id); })) {
      documents_.tokens = tokens_so_far();
    }
    if (!documents_.labels.empty() || !std::ranges::equal(ids, labels)) {
      if (documents_.labels.empty()) documents_.labels = tokens_so_far();
      documents_.labels.insert(documents_.labels.end(), labels.begin(), labels.end());
    }
    std::visit([&](auto& tokens) { tokens.insert(tokens.end(), ids.begin(), ids.end()); }, documents_.tokens);
    size_ += std::ssize(ids);
  }

  void end_text(const Tokenizer& tokenizer) {
    const int32_t last = tokenizer.end_of_document();
    append({&last, 1});
    documents_.ends.push_back(size_);
  }

  void add(const LabelledIds& record) {
    if (record.ids.empty()) return;
    append(record.ids, record.labels);
    documents_.ends.push_back(size_);
    documents_.has_id_records = true;
  }

  bool empty() const { return size_ == 0; }
  Documents finish() { return std::move(documents_); }

 private:
  std::vector<uint16_t>* narrow() { return std::get_if<std::vector<uint16_t>>(&documents_.tokens); }

  std::vector<int32_t> tokens_so_far() const {
    return std::visit([](const auto& tokens) { return std::vector<int32_t>(tokens.begin(), tokens.end()); },
                      documents_.tokens);
  }

  Documents documents_;
  int64_t size_ = 0;
};

/// Removes the first line from `text` and returns it, with its newline if it has one.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
  text.remove_prefix(line.size());
  return line;
}

}  // namespace

Documents read_text(std::string_view contents, const Tokenizer& tokenizer) {
  DocumentsBuilder documents(contents);
  for (contents = without_byte_order_mark(contents); !contents.empty();) {
    std::string_view line = take_line(contents);
    if (line.ends_with("\r\n")) {
      documents.append(tokenizer.encode(line.substr(0, line.size() - 2)));
      line = "\n";
    }
    documents.append(tokenizer.encode(line));
  }
  documents.end_text(tokenizer);
  return documents.finish();
}

Documents read_json_lines(std::string_view contents, const DataSource& source, const Tokenizer* tokenizer,
                          int64_t vocab_size) {
  DocumentsBuilder documents(contents);
  RecordReader reader(source, tokenizer != nullptr ? RecordReader::Prefer::text : RecordReader::Prefer::ids);
  for (int64_t number = 1; !contents.empty(); ++number) {
    // Files that were joined with cat have a byte order mark wherever one of them began.
    const std::string_view line = without_byte_order_mark(take_line(contents));
    if (line.find_first_not_of(" \t\r\n") == std::string_view::npos) continue;
    const Record record = reader.read(line, number);
    if (const auto* fields = std::get_if<IdFields>(&record)) {
      documents.add(labelled_ids(*fields, vocab_size, reader.place()));
      continue;
    }
    if (tokenizer == nullptr) refuse_untokenized(reader.place());
    documents.append(tokenizer->encode(std::get<std::string_view>(record)));
    documents.end_text(*tokenizer);
  }
  if (documents.empty()) {
    refuse("{}: the file is empty but for blank lines or records without tokens. Leave it out.",
           source.path.string());
  }
  return documents.finish();
}

void refuse_untokenized(std::string_view place) {
  refuse(
      "{}: text needs a tokenizer. For a model trained from random weights, set data.tokenizer = \"bytes\". "
      "A pretrained model needs the ids of its own tokenizer, and this version of Lockstep cannot read "
      "tokenizer.json: tokenize the text yourself, and give the ids as .npy files or as records with "
      "input_ids.",
      place);
}

}  // namespace lockstep
