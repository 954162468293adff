// The filter as a phase sees it: for each tap and group, a matrix of source by target channels.
#ifndef TFOPS_CC_CONV_CPU_DRIVER_FILTER_READER_H_
#define TFOPS_CC_CONV_CPU_DRIVER_FILTER_READER_H_

#include <cstdint>

#include "cc/conv/cpu/driver/converter.h"
#include "cc/conv/phase.h"

namespace tfops::conv {

template <typename T>
class FilterReader {
 public:
  FilterReader(const Problem& problem, Pass pass, const Phase& phase, const Converter<T>& converter,
               const void* filter)
      : problem_(problem),
        phase_(phase),
        converter_(converter),
        filter_(filter),
        source_stride_(pass == Pass::kForward ? problem.output_channels() : 1),
        target_stride_(pass == Pass::kForward ? 1 : problem.output_channels()) {}

  // Rows are sources, and columns targets.
  void Read(int64_t tap, int64_t group, Range sources, Range targets, T* to, int64_t pitch) const {
    converter_.Load(filter_, Matrix(tap, group, sources, targets), to, pitch);
  }

  // In the forward pass, for a filter of one tap and group that is stored as T.
  const T* InPlace(int64_t source, int64_t target) const {
    return static_cast<const T*>(filter_) + Offset(0, 0, source, target);
  }

  void Anticipate(int64_t tap, int64_t group, Range sources, Range targets,
                  Lookahead& lookahead) const {
    converter_.Anticipate(filter_, Matrix(tap, group, sources, targets), lookahead);
  }

  // In the forward pass.
  void Prefetch(int64_t tap, int64_t group, Range sources, Range targets) const {
    converter_.Prefetch(filter_, Matrix(tap, group, sources, targets));
  }

  // Rows are targets, and columns groups.
  void ReadAcrossGroups(int64_t tap, Range groups, int64_t source, Range targets, T* to,
                        int64_t pitch) const {
    const int64_t offset = Offset(tap, groups.begin, source, targets.begin);
    converter_.Load(filter_,
                    {offset, targets.size(), target_stride_, groups.size(), problem_.group_outputs},
                    to, pitch);
  }

 private:
  Strided Matrix(int64_t tap, int64_t group, Range sources, Range targets) const {
    return {Offset(tap, group, sources.begin, targets.begin), sources.size(), source_stride_,
            targets.size(), target_stride_};
  }

  int64_t Offset(int64_t tap, int64_t group, int64_t source, int64_t target) const {
    return phase_.FilterTap(problem_, tap) * problem_.group_inputs * problem_.output_channels() +
           group * problem_.group_outputs + source * source_stride_ + target * target_stride_;
  }

  const Problem& problem_;
  const Phase& phase_;
  const Converter<T>& converter_;
  const void* filter_;
  int64_t source_stride_;
  int64_t target_stride_;
};

}  // namespace tfops::conv

#endif  // TFOPS_CC_CONV_CPU_DRIVER_FILTER_READER_H_
