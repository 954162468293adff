// Finds the elementwise nodes that one op can stand for.
//
// An expression is a node, its root, with the elementwise nodes that only it needs. It has one
// result, so one op in its place makes no cycle, and runs in just the branches that the root did.
// Sums then join the expression beside them, where that changes nothing about when either can run.
#ifndef TFOPS_CC_TENSORFLOW_GRAPH_EXPRESSIONS_H_
#define TFOPS_CC_TENSORFLOW_GRAPH_EXPRESSIONS_H_

#include <vector>

#include "cc/tensorflow/graph/editor.h"

namespace tfops::graph {

struct Expression {
  std::vector<Node*> members;  // In topological order.
  std::vector<Node*> roots;    // Any but the first is a reduction, and all those are alike.
};

struct Expressions {
  std::vector<Expression> all;
  std::vector<Node*> inner;  // The members that are no roots, each after all that read it.
};

Expressions FindExpressions(const Editor& editor);

bool CanMove(const Editor& editor, const Node* node);  // Into an op of tfops.
bool CanFuse(const Editor& editor, const Node* node);

// Gradients ask for the shapes of values that will no longer exist.
void TakeShapeFromInputs(Editor& editor, Node* node);

// Whether it only centres a tensor, or scales and shifts it, by a normalization's statistics.
bool IsNormalized(const Node* node);

// Whether a reduction runs over the batch, as those of a batch normalization and a bias do.
bool SumsOverBatch(const Node* node);

bool HasControlInput(const Node* node);

bool Reduces(const Node* node);
bool Tiles(const Node* node);
bool Broadcasts(const Node* node);  // By Tile or by BroadcastTo.
bool TakesShape(const Node* node);

// What a node computes with. That leaves out a reduction's axes, which are constant.
std::vector<Value> OperandsOf(const Node* node);

// The axes that a reduction sums over, or the one that a BiasAddGrad keeps.
Shape AxesOf(const Node* node);

}  // namespace tfops::graph

#endif  // TFOPS_CC_TENSORFLOW_GRAPH_EXPRESSIONS_H_
