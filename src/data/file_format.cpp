#include "data/file_format.hpp"

#include <array>

#include "base/error.hpp"
#include "base/text.hpp"

namespace lockstep {
namespace {

struct ForeignFormat {
  std::string_view magic;
  std::string_view what;
  std::string_view remedy;
};

constexpr std::array<ForeignFormat, 9> foreign_formats = {{
    {"\x1f\x8b", "compressed with gzip", "Unpack it with gunzip"},
    {"\x28\xb5\x2f\xfd", "compressed with zstd", "Unpack it with unzstd"},
    {"\xfd\x37zXZ", "compressed with xz", "Unpack it with unxz"},
    {"BZh91AY&SY", "compressed with bzip2", "Unpack it with bunzip2"},
    {"PK\x03\x04", "a zip or .npz archive", "Unpack it with unzip"},
    {"PAR1\x15", "a Parquet file", "Convert it to JSON Lines"},
    {"\xff\xfe", "UTF-16 text", "Save it as UTF-8"},
    {"\xfe\xff", "UTF-16 text", "Save it as UTF-8"},
    {"\x93NUMPY", "a NumPy array under another name", "Rename it to end in .npy"},
}};

constexpr size_t inspected_bytes = 65536;

}  // namespace

FileFormat file_format_of(const Path& path, std::string_view contents) {
  if (without_byte_order_mark(contents).empty())
    refuse("{}: the file is empty. Leave it out.", path.string());
  const std::string extension = to_lower(path.extension().string());
  if (extension == ".npy") return FileFormat::npy;
  if (extension == ".bin" || extension == ".idx") {
    refuse("{}: this version of Lockstep cannot read .bin token files. Save the ids with numpy.save.",
           path.string());
  }
  for (const ForeignFormat& format : foreign_formats) {
    if (!contents.starts_with(format.magic)) continue;
    refuse("{}: it is {}, which this version of Lockstep cannot read. {}.", path.string(), format.what,
           format.remedy);
  }
  if (extension == ".jsonl" || extension == ".ndjson" || extension == ".json") return FileFormat::json_lines;
  if (const size_t zero = contents.substr(0, inspected_bytes).find('\0'); zero != std::string_view::npos) {
    refuse(
        "{}: byte {} is zero, so it is a binary file or UTF-16. Give UTF-8 text, JSON Lines or .npy tokens.",
        path.string(), zero);
  }
  return FileFormat::text;
}

}  // namespace lockstep
