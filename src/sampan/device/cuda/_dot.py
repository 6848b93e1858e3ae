"""A recording in Graphviz's language."""

from __future__ import annotations

from sampan.engine.eager.capture import Mark, Recording, Segment
from sampan.engine.runtime.debug import step_name
from sampan.engine.runtime.streams import Stream


def _label(*lines: str) -> str:
    """Lines as one quoted string. They may hold a user's file name, which must stay text."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": " ", "\r": " "})
    return '"' + "\\n".join(line.translate(escapes) for line in lines if line) + '"'


def _drawing(number: int, segment: Segment, follows: set[int]) -> str:
    plan = getattr(segment.executable(), "plan", None)
    if plan is None:
        raise NotImplementedError(f"print_to_dot_files: {segment.stream.device} shows no kernels")
    lines = [f"label={_label(f'segment {number}, on {segment.stream}')}", "node [shape=box]"]
    for step, (kernel, position) in enumerate(zip(plan.steps, plan.positions, strict=True)):
        label = _label(step_name(kernel), segment.lines.get(position, ""))
        lines.append(f"step_{step} [label={label}]")
        if step:
            lines.append(f"step_{step - 1} -> step_{step}")
    for earlier in sorted(follows) if plan.steps else ():
        lines += [f"segment_{earlier} [shape=ellipse]", f"segment_{earlier} -> step_0"]
    return f"digraph segment_{number} {{\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def as_dot(recording: Recording) -> list[str]:
    """A graph for each segment, or an empty one if there is none."""
    drawings: list[str] = []
    latest: dict[Stream, set[int]] = {}  # the segments that a stream's next one directly follows
    marks: dict[int, set[int]] = {}
    for position, item in enumerate(recording.items):
        follows = latest.get(item.stream, set())
        if isinstance(item, Segment):
            latest[item.stream] = {len(drawings)}
            drawings.append(_drawing(len(drawings), item, follows))
        elif isinstance(item, Mark):
            marks[position] = follows
        else:
            latest[item.stream] = follows | marks[item.mark]
    return drawings or ["digraph segment_0 {\n}\n"]
