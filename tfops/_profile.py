"""Shows whether `enable` pays for a program, and where."""

import collections
import contextlib
import dataclasses
import gc
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import keras
import tensorflow as tf

from tfops import _switch, _trace

_TIMED_CALLS = 5
_TRACED_CALLS = 2
_SHOWN_ROWS = 25
_SHOWN_NAMES = 3
_UNSEEN = (
    "it did not follow the switch. Either tfops has no rule for the op, or a session or an "
    "iterator holds a graph from before: make that within the step"
)

# A row compares ops of one kind, since one side may do in one op what takes the other several.
_KINDS = {
    "input gradient": r"(Depthwise)?(Gemm)?Conv.*(BackpropInput|GradInput).*",
    "filter gradient": r"(Depthwise)?(Gemm)?Conv.*(BackpropFilter|GradFilter).*",
    "convolution": r"(Pad.*)?(Depthwise|Gemm)?Conv([23][dD].*)?",
    "gather": r"(Resource)?Gather(V2)?",
    "elementwise": r"Pointwise|Add(V2|N)?|BiasAdd(Grad)?|Sub|Mul|RealDiv|Square(dDifference)?"
    r"|Relu6?(Grad)?|Cast|Sigmoid|Swish|BroadcastTo|Tile|Sum|Mean"
    r"|Update|Assign(Add|Sub)VariableOp|FusedBatchNorm.*|Batch(Statistics|Gradient)",
}
_OP_PREFIXES = re.compile(r"^(_Tfops|Tfops>|_Mkl(Native)?|_(?=Fused))(Fused(?=Conv|Depthwise))?")
_CALL_SCOPES = re.compile(r"gradient_tape|gradients(_\d+)?|(Stateful)?PartitionedCall(_\d+)?")


@dataclasses.dataclass
class Row:
    """The ops of one kind in one layer. The times are for one step, and 0 if there were none."""

    layer: str
    op: str
    seconds_off: float = 0
    seconds_on: float = 0
    algorithms: list[str] = dataclasses.field(default_factory=list)
    on_tfops: bool = False


@dataclasses.dataclass(repr=False)
class Report:
    """What `profile` found. `rows` has the largest first, and `left` the nodes for each reason."""

    seconds_off: float
    seconds_on: float
    rows: list[Row]
    left: dict[str, list[str]]

    def __repr__(self) -> str:
        lines = [
            f"A step takes {self.seconds_off * 1e3:.2f} ms with tfops off, and "
            f"{self.seconds_on * 1e3:.2f} ms with it on: "
            f"{self.seconds_off / self.seconds_on:.2f} times the speed.",
            "",
            *self._table(),
        ]
        if not any(row.on_tfops for row in self.rows):
            lines += ["", "No op ran on tfops."]
        if self.left:
            lines += ["", "Stayed stock, besides the kinds of op that tfops does not have:"]
        for reason, names in self.left.items():
            more = f" and {len(names) - _SHOWN_NAMES} more" if len(names) > _SHOWN_NAMES else ""
            lines.append(f"  {', '.join(names[:_SHOWN_NAMES])}{more}: {reason}")
        return "\n".join(lines)

    def _table(self) -> list[str]:
        def times(rows: list[Row]) -> list[str]:
            sums = sum(row.seconds_off for row in rows), sum(row.seconds_on for row in rows)
            return [f"{seconds * 1e3:.2f}" if seconds else "-" for seconds in sums]

        cells = [["layer", "op", "off ms", "on ms", "runs on"]]
        for row in self.rows[:_SHOWN_ROWS]:
            runner = f"tfops {', '.join(row.algorithms)}" if row.on_tfops else "stock"
            cells.append([row.layer, row.op, *times([row]), runner if row.seconds_on else ""])
        if rest := self.rows[_SHOWN_ROWS:]:
            cells.append([f"{len(rest)} smaller rows", "", *times(rest), ""])
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return ["  ".join(map("{:{}{}}".format, line, "<<>><", widths)).rstrip() for line in cells]


def profile(step: Callable[[], Any]) -> Report:
    """Runs `step` with the switch off and on, 8 times each, and leaves the switch as it was.

    Args:
        step: Takes no arguments. Whatever it changes, such as weights, stays changed.

    Returns:
        A printable report: the step's time both ways, the same for each layer's ops, with the
        algorithms that ran, and what stayed stock, with the reason.

    Example:
        >>> x, filters = tf.ones([8, 32, 32, 16]), tf.ones([3, 3, 16, 16])
        >>> report = profile(lambda: tf.nn.conv2d(x, filters, 1, "SAME"))
        >>> report.rows[0].op, report.rows[0].on_tfops
        ('convolution', True)
    """
    if not callable(step):
        raise TypeError(
            f"step must be a callable, such as lambda: model(x), got {type(step).__name__}"
        )
    algorithm = _switch.current() or "auto"
    with _switch.switch_to(None):
        step()
        seconds_off, off = _measure(step)
        _switch.enable(algorithm=algorithm)
        first = _trace.record(step)
        seconds_on, on = _measure(step)

    return Report(seconds_off, seconds_on, _rows(off, on), _reasons(first.left + on.left, off, on))


def _rows(off: _trace.Trace, on: _trace.Trace) -> list[Row]:
    layers = _layer_names()
    rows: dict[tuple[str, str], Row] = {}

    def row_of(run: _trace.OpRun) -> Row:
        key = _layer_of(run.name, layers), _kind_of(run.op)
        return rows.setdefault(key, Row(*key))

    for run in off.runs:
        row_of(run).seconds_off += run.seconds / _TRACED_CALLS
    for run in on.runs:
        row = row_of(run)
        row.seconds_on += run.seconds / _TRACED_CALLS
        row.on_tfops |= "Tfops" in run.op
        row.algorithms = sorted({*row.algorithms, run.algorithm} - {""})
    return sorted(rows.values(), key=lambda row: -max(row.seconds_off, row.seconds_on))


def _reasons(notes: list[_trace.Left], off: _trace.Trace, on: _trace.Trace) -> dict[str, list[str]]:
    """The pass's own notes, and the convolutions that it cannot have seen."""
    reasons = {name: reason for name, _, reason in notes}
    unexplained = (
        *(run for run in off.runs if run.op.startswith("_Tfops")),
        *(run for run in on.runs if "Conv" in run.op and "Tfops" not in run.op),
    )
    for run in unexplained:
        reasons.setdefault(run.name or run.op, _UNSEEN)
    names = collections.defaultdict(list)
    for name, reason in reasons.items():
        names[reason].append(name)
    return dict(names)


def _measure(step: Callable[[], Any]) -> tuple[float, _trace.Trace]:
    """The profiler slows a step down, so the step's own time comes from other calls."""
    times = []
    for _ in range(_TIMED_CALLS):
        start = time.perf_counter()
        step()
        if tf.executing_eagerly():  # A GPU may still be at work.
            tf.test.experimental.sync_devices()
        times.append(time.perf_counter() - start)
    with _layers_as_scopes():
        return statistics.median(times), _trace.record(
            lambda: [step() for _ in range(_TRACED_CALLS)]
        )


@contextlib.contextmanager
def _layers_as_scopes() -> Iterator[None]:
    """An eager op has no name of its own."""

    def named(call: Callable[..., Any]) -> Callable[..., Any]:
        def named_call(layer: Any, /, *args: Any, **kwargs: Any) -> Any:
            with _trace.scope(layer.name):
                return call(layer, *args, **kwargs)

        return named_call

    with contextlib.ExitStack() as stack:
        for library in filter(None, (keras, sys.modules.get("tf_keras"))):
            base = library.layers.Layer
            stack.enter_context(mock.patch.object(base, "__call__", named(base.__call__)))
        yield


def _layer_names() -> set[str]:
    """Of every layer that is alive. Those of Keras 2 are modules."""
    layers = (x for x in gc.get_objects() if issubclass(type(x), keras.Layer | tf.Module))
    return {str(name) for layer in layers if (name := getattr(layer, "name", None))}


def _layer_of(node: str, layers: set[str]) -> str:
    """The node's scopes, up to the innermost that is a layer. Keras may number a layer's scope."""
    *scopes, own = node.split("/")
    scopes = [scope for scope in scopes if not _CALL_SCOPES.fullmatch(scope)]
    names = [scope if scope in layers else re.sub(r"_\d+$", "", scope) for scope in scopes]
    if known := [name for name in names if name in layers]:
        return "/".join(known[1:] or known)
    return "/".join(scopes) or own.partition(".tfops.")[0]


def _kind_of(op: str) -> str:
    op = _OP_PREFIXES.sub("", op)
    return next((kind for kind, ops in _KINDS.items() if re.fullmatch(ops, op)), op)
