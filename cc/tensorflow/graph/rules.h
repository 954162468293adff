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

// Takes a normalization's statistics in one op, and lets its relu's gradient do without the result.
void ShortenNormalizations(Editor& editor);

// Takes apart the runs of unary ops that Grappler has joined, if an expression can take them in.
void SplitCompositions(Editor& editor);

// Makes one op of each expression of elementwise ops.
void FusePointwise(Editor& editor);

// A MatMul with one operand transposed, as in the gradients of a dense layer. Not with oneDNN,
// which is as fast.
void SwapDenseGradients(Editor& editor);

// Gathers, and transposes that convert a layout.
void SwapMovement(Editor& editor);

// Only the gradient of max pooling, which is the one that stock is slow at.
void SwapPooling(Editor& editor);

}  // namespace tfops::graph

#endif  // TFOPS_CC_TENSORFLOW_GRAPH_RULES_H_
