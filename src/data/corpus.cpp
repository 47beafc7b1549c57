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

struct SourceFile {
  DataSource source;
  FileFormat format;
};

[[noreturn]] void refuse_untokenized(const Path& path) {
  refuse(
      "{}: text needs a tokenizer. For a model trained from random weights, set data.tokenizer = \"bytes\". "
      "A pretrained model needs the ids of its own tokenizer, and this version of Lockstep cannot read "
      "tokenizer.json: tokenize the text yourself, and give the ids as .npy files.",
      path.string());
}

/// Everything that can be refused without reading a file through is refused here, before any is.
std::vector<SourceFile> survey_sources(std::string_view name, std::span<const DataSource> sources,
                                       const Tokenizer* tokenizer, const CorpusLimits& limits) {
  std::vector<SourceFile> files;
  int64_t text_bytes = 0;
  int64_t token_files = 0;
  for (const DataSource& source : sources) {
    for (const Path& path : expand_glob(source.path)) {
      const MappedFile file(path);
      const FileFormat format = file_format_of(path, file.text());
      files.push_back({{path, source.field}, format});
      if (format == FileFormat::npy) {
        if (++token_files <= limits.token_files) continue;
        refuse("{} has more than {} .npy files, which is the limit. Join them with numpy.concatenate.", name,
               limits.token_files);
      }
      if (!tokenizer) refuse_untokenized(path);
      text_bytes += std::ssize(file.bytes());
      if (text_bytes > limits.text_bytes) {
        refuse(
            "{}: with this file the text comes to {}. Text is held in memory, up to a limit of {}. "
            "Save its tokens as .npy files, which may have any size.",
            path.string(), format_bytes(static_cast<double>(text_bytes)),
            format_bytes(static_cast<double>(limits.text_bytes)));
      }
    }
  }
  return files;
}

/// Only a token file stays mapped.
TokenArray tokens_of(const SourceFile& listed, const Tokenizer* tokenizer) {
  const Path& path = listed.source.path;
  const MappedFile file(path);
  switch (listed.format) {
    case FileFormat::text: return {path, tokenize_text(file.text(), *tokenizer)};
    case FileFormat::json_lines: return {path, tokenize_json_lines(file.text(), listed.source, *tokenizer)};
    case FileFormat::npy: return map_npy(path, file);
  }
  LOCKSTEP_UNREACHABLE("unknown file format");
}

}  // namespace

Corpus::Corpus(std::string name, std::span<const DataSource> sources, const Tokenizer* tokenizer,
               int64_t vocab_size, const CorpusLimits& limits)
    : name_(std::move(name)), vocab_size_(vocab_size) {
  if (sources.empty()) refuse(R"({0} lists no files. Set it, as in {0} = ["corpus.txt"].)", name_);
  int64_t checked_bytes = 0;
  for (const SourceFile& listed : survey_sources(name_, sources, tokenizer, limits)) {
    const TokenArray& file = files_.emplace_back(tokens_of(listed, tokenizer));
    ends_.push_back((ends_.empty() ? 0 : ends_.back()) + file.size());
    if (checked_bytes + file.mapped_bytes() <= limits.checked_bytes) {
      checked_bytes += file.mapped_bytes();
      file.check(vocab_size_);
    } else {
      file.spot_check(vocab_size_);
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
