"""Records which ops a call runs, with TensorFlow's profiler and the notes of tfops in it."""

import dataclasses
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.tsl.profiler.protobuf.xplane_pb2 import XSpace

XLA = "XLA"  # Stands for the op of a whole compiled function.
CHAIN = "_TfopsChain"  # Its steps are runs of their own, and its time is what they leave.
_SCOPE = "tfops scope"
_PICOSECOND = 1e-12


@dataclasses.dataclass
class OpRun:
    """One run of one op. An eager call has no node, and is named by the `scope` that it was in."""

    name: str
    op: str
    seconds: float = 0
    algorithm: str = ""
    kept_bytes: int = 0  # Of a chain's packed filters.


class Left(NamedTuple):
    """A node that stayed stock. The pass says so only while it instantiates the graph."""

    name: str
    op: str
    reason: str


@dataclasses.dataclass
class Trace:
    runs: list[OpRun] = dataclasses.field(default_factory=list)
    left: list[Left] = dataclasses.field(default_factory=list)


class _Event(NamedTuple):
    start: int
    end: int
    name: str
    is_op: bool
    facts: dict[str, Any]


def scope(name: str) -> Any:
    """A context that lends its name to the eager calls within it."""
    return tf.profiler.experimental.Trace(f"{_SCOPE} {name}")


def record(step: Callable[[], Any]) -> Trace:
    options = tf.profiler.experimental.ProfilerOptions(
        host_tracer_level=3,  # Below 3, ops that were quick before are left out.
        python_tracer_level=0,
        device_tracer_level=0,
    )
    with tempfile.TemporaryDirectory() as folder:
        with tf.profiler.experimental.Profile(folder, options):
            step()
        space = XSpace.FromString(next(Path(folder).rglob("*.xplane.pb")).read_bytes())
    trace = Trace()
    for plane in space.planes:
        for thread in plane.lines:
            _read_thread(sorted(_events(plane, thread), key=lambda e: (e.start, -e.end)), trace)
    return trace


def _events(plane: Any, thread: Any) -> Iterator[_Event]:
    for event in thread.events:
        about = plane.event_metadata[event.metadata_id]
        facts = {}
        for stat in event.stats:
            kind = stat.WhichOneof("value")
            value = getattr(stat, kind) if kind else None
            value = plane.stat_metadata[value].name if kind == "ref_value" else value
            facts[plane.stat_metadata[stat.metadata_id].name] = value
        # An op's event is named "node:type". The profiler knows no type with a ">" in it.
        is_op = bool(about.display_name) or ":Tfops>" in about.name
        yield _Event(event.offset_ps, event.offset_ps + event.duration_ps, about.name, is_op, facts)


def _read_thread(events: list[_Event], trace: Trace) -> None:
    scopes: list[_Event] = []
    run, run_end = None, -1
    chain, chain_end = None, -1
    for event in events:
        while scopes and scopes[-1].end < event.start:
            scopes.pop()
        within = scopes[-1].name.removeprefix(_SCOPE).strip() if scopes else ""
        name, facts = event.name, event.facts
        if name.startswith(_SCOPE):
            scopes.append(event)
        elif name == "tfops left":
            trace.left.append(Left(str(facts["node"]), facts["op"], facts["reason"]))
        elif name == "tfops ran":
            if run is None or run_end < event.start:  # Some executors time no op.
                trace.runs.append(run := OpRun("", ""))
            run.op, run.algorithm = facts["op"], facts.get("algorithm") or ""
        elif name == "tfops kept" and chain:
            chain.kept_bytes = int(facts["bytes"])
        elif str(facts.get("tf_function_call")).endswith("-xla"):
            reason = "it is under jit_compile=True and XLA compiles all of it"
            trace.left.append(Left(name, "tf.function", reason))
        elif found := _op_of(event, within):
            run, run_end = OpRun(*found, (event.end - event.start) * _PICOSECOND), event.end
            trace.runs.append(run)
            if run.op == CHAIN:
                chain, chain_end = run, event.end
            elif chain and event.end <= chain_end:
                chain.seconds -= run.seconds


def _op_of(event: _Event, within: str) -> tuple[str, str] | None:
    if event.name == "EagerExecute" and not event.facts.get("is_func"):
        return within and f"{within}/", event.facts["eager_op"]
    if event.name.startswith("CpuExecutable::Execute"):
        return within and f"{within}/", XLA
    node, _, op = event.name.rpartition(":")
    # A compiled function shows as an op of its own name too, and so does each stage of tf.data.
    return (
        (node, op) if event.is_op and not op.startswith("__") and "::" not in event.name else None
    )
