// How a chain is cut into strips that run side by side, and each strip into bands that follow each
// other. Within a strip nothing is computed twice; where two meet, both compute the seam.
#pragma once

#include <absl/functional/function_ref.h>

#include <string>

#include "device/chain.hpp"

namespace roost::kernel {

/// What suits a back end.
struct Room {
  /// For the rings of one strip. If the least that they can be is more, they take more.
  std::int64_t bytes;
  /// Whether the last stage has a ring too.
  bool holds_result;
  /// So many strips keep it busy.
  std::int64_t strips;
  /// A band has at least so many rows, and elements. Narrow strips take more channels to fill it.
  std::int64_t band_rows, band_elements;
  /// The most that a ring should have.
  std::int64_t columns;
  /// Channels that lie side by side in an argument are best taken so many at a time.
  std::int64_t channels;
};

struct Strip {
  std::int64_t image;
  /// Which of the equal parts of every stage's channels it has.
  std::int64_t part;
  /// Of the result.
  Span rows, columns;
};

class Strips {
 public:
  /// It refers to `chain`, which is bounded.
  Strips(const Chain& chain, const Room& room);

  [[nodiscard]] std::int64_t count() const {
    return chain_.extents()[0] * parts * down() * across();
  }
  [[nodiscard]] std::int64_t down() const;
  [[nodiscard]] std::int64_t across() const;
  [[nodiscard]] Strip operator[](std::int64_t index) const;
  [[nodiscard]] std::string describe() const;

  /// Band by band and stage by stage, gives the rows that a ring lacks, padding included.
  void walk(const Strip& strip, absl::FunctionRef<void(std::size_t stage, Span rows)> visit) const;

  /// Of the result, in one band and in one strip.
  std::int64_t band, rows, columns;
  std::int64_t parts = 1;
  /// For each stage, the most that a band needs of it.
  std::vector<Chain::Extents> rings;
  /// Of all that are held.
  double ring_bytes = 0;

 private:
  void size_rings(const Room& room);
  void shrink_to_fit(const Room& room);

  const Chain& chain_;
};

/// Whether an access meets channels, rather than places, side by side.
bool interleaves_channels(const Instruction& instruction);

}  // namespace roost::kernel
