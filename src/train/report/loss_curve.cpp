#include "train/report/loss_curve.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "base/error.hpp"
#include "base/range.hpp"

namespace lockstep {
namespace {

constexpr int label_columns = 9;

/// Braille characters, each two dots wide and four high.
class DotCanvas {
 public:
  DotCanvas(int columns, int rows) : columns_(columns), cells_(static_cast<size_t>(columns) * rows) {}

  /// `y` counts from the top.
  void set(int x, int y) {
    constexpr std::array<std::array<uint8_t, 2>, 4> dots = {{{1, 8}, {2, 16}, {4, 32}, {64, 128}}};
    cells_[y / 4 * columns_ + x / 2] |= dots[y % 4][x % 2];
  }

  /// UTF-8, without trailing spaces.
  std::string row(int index) const {
    std::string text;
    for (int column = 0; column < columns_; ++column) {
      const uint8_t cell = cells_[index * columns_ + column];
      if (cell == 0) {
        text += ' ';
      } else {  // U+2800 + cell
        text += {'\xe2', static_cast<char>(0xa0 | cell >> 6), static_cast<char>(0x80 | (cell & 0x3f))};
      }
    }
    return text.substr(0, text.find_last_not_of(' ') + 1);
  }

 private:
  int columns_;
  std::vector<uint8_t> cells_;
};

/// `count` losses: the means of equal shares of the points, or where they are too few, the lines between
/// them.
std::vector<double> resampled(std::span<const LossPoint> points, int count) {
  std::vector<double> losses;
  const int64_t size = std::ssize(points);
  for (int64_t i = 0; i < count; ++i) {
    if (size >= count) {
      const Range share{i * size / count, (i + 1) * size / count};
      double sum = 0;
      for (const LossPoint& point : points.subspan(share.begin, share.size())) sum += point.loss;
      losses.push_back(sum / static_cast<double>(share.size()));
    } else {
      const double at = static_cast<double>(i * (size - 1)) / (count - 1);
      const int64_t before = std::min(static_cast<int64_t>(at), size - 2);
      losses.push_back(
          std::lerp(points[before].loss, points[before + 1].loss, at - static_cast<double>(before)));
    }
  }
  return losses;
}

std::string loss_label(double loss) {
  return std::abs(loss) < 999 ? fmt::format("{:.3f}", loss) : fmt::format("{:.1e}", loss);
}

}  // namespace

std::string draw_loss_curve(std::span<const LossPoint> points, int width, int height) {
  LOCKSTEP_CHECK(width >= 32 && height >= 2, "a chart of {} by {} is too small", width, height);
  if (points.size() < 2) return "";
  const int columns = width - label_columns - 1;
  const std::vector<double> losses = resampled(points, 2 * columns);
  const auto [low, high] = std::ranges::minmax(losses);

  DotCanvas canvas(columns, height);
  int previous_y = 0;
  for (int x = 0; x < 2 * columns; ++x) {
    const double depth = high > low ? (high - losses[x]) / (high - low) : 0.5;
    const auto y = static_cast<int>(std::lround(depth * (4 * height - 1)));
    if (x == 0) previous_y = y;
    for (int dot = std::min(y, previous_y + 1); dot <= std::max(y, previous_y - 1); ++dot) canvas.set(x, dot);
    previous_y = y;
  }

  std::string chart;
  for (int row = 0; row < height; ++row) {
    const bool labelled = row == 0 || row == height / 2 || row == height - 1;
    const std::string label = labelled ? loss_label(std::lerp(high, low, row / (height - 1.0))) : "";
    chart += fmt::format("{:>{}} {}{}\n", label, label_columns - 1, labelled ? "┤" : "│", canvas.row(row));
  }
  chart += fmt::format("{:>{}} └{:─<{}}\n", "loss", label_columns - 1, "", columns);
  const std::string first = fmt::format("step {}", points.front().step);
  return chart + fmt::format("{:{}}{}{:>{}}\n", "", label_columns + 1, first, points.back().step,
                             std::max(0, columns - static_cast<int>(first.size())));
}

}  // namespace lockstep
