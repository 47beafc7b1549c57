#include "data/corpus.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/range.hpp"
#include "base/text.hpp"
#include "data/documents.hpp"
#include "data/file_format.hpp"
#include "data/glob.hpp"
#include "data/npy.hpp"

namespace lockstep {
namespace {

struct OpenSource {
  DataSource source;
  MappedFile file;
  FileFormat format;
};

/// Everything that can be refused without reading a file through is refused here, before any is.
std::vector<OpenSource> open_sources(std::span<const DataSource> sources, const Tokenizer* tokenizer,
                                     int64_t text_limit_bytes) {
  std::vector<OpenSource> opened;
  int64_t text_bytes = 0;
  for (const DataSource& source : sources) {
    for (const Path& path : expand_glob(source.path)) {
      const MappedFile file(path);
      const FileFormat format = file_format_of(path, file.text());
      file.release(file.bytes());
      opened.push_back({{path, source.field}, file, format});
      if (format == FileFormat::npy) continue;
      if (!tokenizer) refuse(R"({}: text needs a tokenizer. Set data.tokenizer = "bytes".)", path.string());
      text_bytes += std::ssize(file.bytes());
      if (text_bytes > text_limit_bytes) {
        refuse(
            "{}: with this file the text comes to {}. Text is held in memory, up to a limit of {}. "
            "Save its tokens as .npy files, which have no limit.",
            path.string(), format_bytes(static_cast<double>(text_bytes)),
            format_bytes(static_cast<double>(text_limit_bytes)));
      }
    }
  }
  return opened;
}

TokenArray tokens_of(const OpenSource& open, const Tokenizer* tokenizer) {
  const Path& path = open.source.path;
  switch (open.format) {
    case FileFormat::text: return {path, tokenize_text(open.file.text(), *tokenizer)};
    case FileFormat::json_lines:
      return {path, tokenize_json_lines(open.file.text(), open.source, *tokenizer)};
    case FileFormat::npy: return map_npy(path, open.file);
  }
  LOCKSTEP_UNREACHABLE("unknown file format");
}

}  // namespace

Corpus::Corpus(std::string name, std::span<const DataSource> sources, const Tokenizer* tokenizer,
               int64_t vocab_size, const CorpusLimits& limits)
    : name_(std::move(name)), vocab_size_(vocab_size) {
  if (sources.empty()) refuse(R"({0} lists no files. Set it, as in {0} = ["corpus.txt"].)", name_);
  int64_t checked_bytes = 0;
  for (const OpenSource& open : open_sources(sources, tokenizer, limits.text_bytes)) {
    const TokenArray& file = files_.emplace_back(tokens_of(open, tokenizer));
    open.file.release(open.file.bytes());
    ends_.push_back((ends_.empty() ? 0 : ends_.back()) + file.size());
    if (checked_bytes + file.mapped_bytes() <= limits.checked_bytes) {
      checked_bytes += file.mapped_bytes();
      file.check(vocab_size_);
    } else {
      release_after_reading_ = true;
    }
  }
}

void Corpus::read(int64_t first, std::span<int32_t> out) const {
  LOCKSTEP_CHECK(first >= 0 && first + std::ssize(out) <= size(), "{} tokens from {} pass the end of {}",
                 out.size(), first, name_);
  for (auto i = static_cast<size_t>(std::ranges::upper_bound(ends_, first) - ends_.begin()); !out.empty();
       ++i) {
    const TokenArray& file = files_[i];
    const int64_t first_in_file = first - (ends_[i] - file.size());
    const int64_t count = std::min(std::ssize(out), ends_[i] - first);
    file.read(first_in_file, out.first(static_cast<size_t>(count)), vocab_size_);
    if (release_after_reading_) file.release(first_in_file, count);
    out = out.subspan(static_cast<size_t>(count));
    first += count;
  }
}

std::string Corpus::describe() const {
  return fmt::format("{} tokens with fingerprint {}", size(), to_hex(fingerprint()));
}

uint64_t Corpus::fingerprint() const {
  constexpr int64_t whole_up_to = int64_t{1} << 25;
  constexpr int64_t stretches = 256;
  constexpr int64_t stretch_tokens = 4096;

  const int64_t length = size();
  Hasher hasher;
  hasher.add(std::as_bytes(std::span(&length, 1)));
  std::vector<int32_t> tokens;
  for (int64_t i = 0; i < stretches; ++i) {
    const Range part = part_of({0, length}, stretches, i);
    tokens.resize(static_cast<size_t>(length <= whole_up_to ? part.size() : stretch_tokens));
    read(part.begin, tokens);
    hasher.add(std::as_bytes(std::span(tokens)));
  }
  return hasher.digest();
}

}  // namespace lockstep
