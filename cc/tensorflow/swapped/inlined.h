// TensorFlow hands an op to another thread if it deems the op expensive, as it does all ops until
// it has timed many runs. A node whose attribute "_kernel" holds kInlinedLabel gets its usual
// kernel inside one that claims to be cheap, and so runs on the thread that made it ready. If it is
// an op of tfops, the pool's threads then stay awake for the next.
#ifndef TFOPS_CC_TENSORFLOW_SWAPPED_INLINED_H_
#define TFOPS_CC_TENSORFLOW_SWAPPED_INLINED_H_

namespace tfops {

inline constexpr const char* kInlinedLabel = "tfops_inlined";

// The ops that may have the label. None of them waits for another op.
inline constexpr const char* kInlinedOps[] = {
    // Those of tfops.
    "Tfops>GemmConv", "Tfops>GemmConvGradInput", "Tfops>GemmConvGradFilter",
    "Tfops>GemmConvGradEpilogue", "_TfopsConv", "_TfopsConvBackpropInput",
    "_TfopsConvBackpropInputAdd", "_TfopsConvBackpropFilter", "_TfopsPointwise", "_TfopsUpdate",
    "_TfopsMoments", "_TfopsBatchStatistics", "_TfopsBatchGradient", "_TfopsMatMul", "_TfopsSlice",
    "_TfopsStridedSlice", "_TfopsStridedSliceGrad", "_TfopsPad", "_TfopsConcatV2", "_TfopsMaxPool",
    "_TfopsAvgPool", "_TfopsMaxPoolGrad", "_TfopsAvgPoolGrad",
    // What is left of normalizations and optimizers.
    "ReadVariableOp", "AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp", "AddV2",
    "Sub", "Mul", "RealDiv", "Neg", "Maximum", "GreaterEqual", "SelectV2", "Sqrt", "Rsqrt",
    "RsqrtGrad", "Sigmoid", "Pow", "Cast"};

}  // namespace tfops

#endif  // TFOPS_CC_TENSORFLOW_SWAPPED_INLINED_H_
