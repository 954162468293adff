// The rules of the pass, in the order in which they run. Each leaves alone what it does not fully
// understand.
#ifndef TFOPS_CC_TENSORFLOW_GRAPH_RULES_H_
#define TFOPS_CC_TENSORFLOW_GRAPH_RULES_H_

#include "cc/tensorflow/graph/editor.h"

namespace tfops::graph {

// Keras has XLA compile its grouped and channels-first convolutions, which stock CPU kernels lack.
// This puts the body of such a call in its place.
void InlineKerasCalls(Editor& editor);

// Takes apart the convolutions and normalizations that Grappler has fused with their neighbours.
void SplitFusedConvolutions(Editor& editor);

// With the padding or the space-to-batch round each, and the bias and activation behind it.
void SwapConvolutions(Editor& editor);

// Makes one op of each run of layers whose weights the graph does not train.
void ChainLayers(Editor& editor);

// Lets the convolutions of tfops's own layers take in a Pad, and be changed by the next two rules.
void AdoptOwnConvolutions(Editor& editor);

// Moves an average pooling in front of the 1 x 1 convolution that it follows, in all three passes.
void TakeAveragesFirst(Editor& editor);

// Has the input gradient of a wide 1 x 1 layer add itself into the sum that it is part of.
void AccumulateGradients(Editor& editor);

// Writes each FusedBatchNorm and its gradient as elementwise ops, for the later rules to fuse.
void SplitBatchNorms(Editor& editor);

// Takes a normalization's statistics in one op, and lets its relu's gradient do without the result.
void ShortenNormalizations(Editor& editor);

// Puts ops in a form that an expression can take in: the runs of unary ops that Grappler has
// joined, and choices between a tensor and 0. FusePointwise must follow.
void PrepareElementwiseOps(Editor& editor);

// Makes one op of each expression of elementwise ops, which may end in the update of a variable.
void FusePointwise(Editor& editor);

// A MatMul with one operand transposed, as in the gradients of a dense layer. Half types are
// swapped only with oneDNN off, and then the plain product too.
void SwapDenseProducts(Editor& editor);

// Max and average pooling, with a Pad before it, and the latter's gradient, with a Slice behind it.
void SwapOtherPooling(Editor& editor);

// Gathers, and transposes that convert a layout.
void SwapMovement(Editor& editor);

// These take in both neighbours too. Stock is so slow at them that they pay in any graph.
void SwapMaxPoolGradients(Editor& editor);

// Swaps each Slice, StridedSlice, StridedSliceGrad, Pad and ConcatV2 of floats that no other rule
// has taken in.
void SwapCopies(Editor& editor);

// Keeps the ops of a training step on one thread, where each can fill the machine by itself.
void RunOneByOne(Editor& editor);

}  // namespace tfops::graph

#endif  // TFOPS_CC_TENSORFLOW_GRAPH_RULES_H_
