// Where each piece of a packed filter lies, and how it gets there.
#ifndef TFOPS_CC_CONV_CPU_DRIVER_PACKED_FILTER_H_
#define TFOPS_CC_CONV_CPU_DRIVER_PACKED_FILTER_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "cc/conv/cpu/driver/correlator.h"

namespace tfops::conv {

template <typename T>
class PackedFilter {
 public:
  struct Piece {
    int64_t phase;
    int64_t group_block;
    int64_t chunk;
    int64_t slice;
  };

  // It keeps references to `phases` and `correlator`.
  PackedFilter(const Problem& problem, Pass pass, simd::Isa isa, const std::vector<Phase>& phases,
               const Correlator<T>& correlator)
      : problem_(problem),
        pass_(pass),
        converter_(problem.dtype, isa),
        phases_(phases),
        correlator_(correlator),
        channels_(problem, pass),
        block_groups_(correlator.blocking().groups),
        chunk_targets_(correlator.blocking().targets) {
    for (const Phase& phase : phases) {
      Section& section = sections_.emplace_back(Section{elements_});
      if (!phase.HasTaps()) continue;
      section.slices = correlator.Slices(phase);
      section.piece_elements = RoundUp(correlator.PieceElements(phase), kStagingSlack);
      elements_ += group_blocks() * chunks() * section.slices * section.piece_elements;
      most_slices_ = std::max(most_slices_, section.slices);
      most_piece_elements_ = std::max(most_piece_elements_, section.piece_elements);
    }
  }

  int64_t elements() const { return elements_; }
  int64_t most_piece_elements() const { return most_piece_elements_; }
  int64_t group_blocks() const { return CeilDiv(channels_.groups, block_groups_); }
  int64_t chunks() const { return CeilDiv(channels_.targets, chunk_targets_); }

  int64_t Offset(const Piece& piece) const {
    const Section& section = sections_[piece.phase];
    const int64_t index =
        (piece.group_block * chunks() + piece.chunk) * section.slices + piece.slice;
    return section.offset + index * section.piece_elements;
  }

  FilterReader<T> Reader(int64_t phase, const void* filter) const {
    return {problem_, pass_, phases_[phase], converter_, filter};
  }

  void Pack(const Piece& piece, const void* filter, T* to) const {
    correlator_.Pack(Reader(piece.phase, filter), phases_[piece.phase],
                     PartOf(channels_.groups, block_groups_, piece.group_block),
                     PartOf(channels_.targets, chunk_targets_, piece.chunk), piece.slice, to);
  }

  // Together, these tasks pack the whole filter.
  int64_t tasks() const {
    return static_cast<int64_t>(phases_.size()) * group_blocks() * chunks() * most_slices_;
  }
  void RunTask(int64_t index, const void* filter, T* packed) const {
    Piece piece;
    piece.chunk = TakeDigit(index, chunks());
    piece.slice = TakeDigit(index, most_slices_);
    piece.group_block = TakeDigit(index, group_blocks());
    piece.phase = index;
    if (piece.slice < sections_[piece.phase].slices) Pack(piece, filter, packed + Offset(piece));
  }

 private:
  // The pieces of one phase.
  struct Section {
    int64_t offset;
    int64_t slices = 0;
    int64_t piece_elements = 0;
  };

  Problem problem_;
  Pass pass_;
  Converter<T> converter_;
  const std::vector<Phase>& phases_;
  const Correlator<T>& correlator_;
  Channels channels_;
  int64_t block_groups_;
  int64_t chunk_targets_;
  std::vector<Section> sections_;
  int64_t elements_ = 0;
  int64_t most_slices_ = 0;
  int64_t most_piece_elements_ = 0;
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_DRIVER_PACKED_FILTER_H_
