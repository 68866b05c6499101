"""A profile as JSON, as a trace for Perfetto, and as a web page."""

import json
from collections import defaultdict
from importlib.resources import files
from itertools import count
from typing import Any

from xdsl.ir import Operation

from ptoc.diagnostics import Location
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.provenance import author_name
from ptoc.interp.machine.cores import SECOND_VECTOR
from ptoc.interp.timing.occupancy import lifetimes
from ptoc.interp.timing.stalls import flag_name
from ptoc.interp.timing.summary import Profile
from ptoc.target import Space

_SHOWN_COLUMNS = 200


def _place(location: Location | None) -> dict[str, Any] | None:
    if location is None:
        return None
    text = location.text.strip()[:_SHOWN_COLUMNS]
    return {"file": location.file, "line": location.line, "text": text}


def _summary(profile: Profile) -> dict[str, Any]:
    return {
        "kernel": profile.kernel,
        "target": profile.target.name,
        "calibrated": profile.costs.calibrated,
        "blocks": profile.blocks,
        "cores": profile.cores,
        "cycles": profile.cycles,
        "launch_cycles": profile.launch_cycles,
        "microseconds": profile.microseconds,
        "busy": profile.busy,
        "bottleneck": profile.bottleneck,
        "saturation": profile.saturation,
        "throughput": {name: each._asdict() for name, each in profile.throughput.items()},
        "hints": [hint._asdict() | {"location": _place(hint.location)} for hint in profile.hints],
        "slowest_block": profile.timeline.block,
        "lines": [line._asdict() | {"location": _place(line.location)} for line in profile.lines],
        "stalls": [
            {name: value for name, value in stall._asdict().items() if name != "op"}
            | {"location": _place(stall.location), "cause_location": _place(stall.cause_location)}
            for stall in profile.stalls
        ],
        "memory": {
            space: {"peak": size, "capacity": profile.target.capacity[Space(space)]}
            for space, size in profile.memory.items()
        },
    }


def as_json(profile: Profile) -> str:
    return json.dumps(_summary(profile), indent=2) + "\n"


def as_trace(profile: Profile) -> str:
    """The slowest block in Chrome's trace event format, with a thread for each pipe."""
    timeline, nanoseconds = profile.timeline, 1 / profile.costs.gigahertz
    slices = [(span, "op", author_name(span.op)) for span in timeline.spans]
    slices += [(wait, "stall", f"wait: {flag_name([wait])}") for wait in timeline.waits]
    process = f"@{profile.kernel}, block {timeline.block} (modelled)"
    events: list[dict[str, Any]] = [{"ph": "M", "name": "process_name", "args": {"name": process}}]
    ends = dict[int, int]()
    for item, category, name in sorted(slices, key=lambda entry: entry[0].start):
        thread = item.thread + 1
        # Slices of a thread may not cross, so an op that overlaps the one before is drawn after it.
        start = max(round(item.start * nanoseconds), ends.get(thread, 0))
        ends[thread] = max(start, round(item.end * nanoseconds))
        details = {"source": str(location_of(item.op)), "cycles": round(item.end - item.start)}
        events.append(
            {"ph": "X", "tid": thread, "cat": category, "name": name, "args": details}
            | {"ts": start / 1000, "dur": (ends[thread] - start) / 1000}
        )
    for id, link in enumerate(timeline.links):
        arrow = {"cat": "signal", "name": "signal", "id": id, "bp": "e"}
        for phase, thread, time in ("s", *link[:2]), ("f", *link[2:]):
            events.append(
                arrow | {"ph": phase, "tid": thread + 1, "ts": round(time * nanoseconds) / 1000}
            )
            ends.setdefault(thread + 1, 0)
    events += [
        {
            "ph": "M",
            "tid": thread,
            "name": "thread_name",
            "args": {"name": profile.lanes[thread - 1]},
        }
        for thread in ends
    ]
    trace = {"displayTimeUnit": "ns", "traceEvents": [event | {"pid": 1} for event in events]}
    return json.dumps(trace, separators=(",", ":"))


def as_html(profile: Profile) -> str:
    """One page that needs nothing else."""
    timeline = profile.timeline
    sites = defaultdict[Operation | None, int](count().__next__)
    lanes = defaultdict[str, dict[str, list[Any]]](lambda: {"ops": [], "waits": []})
    for span in timeline.spans:
        lanes[profile.lanes[span.thread]]["ops"].append(
            (round(span.start), round(span.end), sites[span.op])
        )
    for wait in timeline.waits:
        row = round(wait.start), round(wait.end), sites[wait.op], flag_name([wait])
        lanes[profile.lanes[wait.thread]]["waits"].append((*row, sites[wait.cause]))
    linked = {thread for link in timeline.links for thread in (link.source, link.thread)}
    tiles = defaultdict[str, list[Any]](list)
    for life in lifetimes(timeline.spans):
        space, low, high, _, name, owner = life.extent
        if owner != SECOND_VECTOR.index:  # Its tiles lie where the first's do.
            tiles[space].append((round(life.start), round(life.end), low, high, name))
    data = _summary(profile) | {
        "gigahertz": profile.costs.gigahertz,
        "length": timeline.cycles,
        "sites": [op and {"name": author_name(op), "at": _place(location_of(op))} for op in sites],
        "lanes": {n: lanes[n] for t, n in profile.lanes.items() if n in lanes or t in linked},
        "links": [
            (profile.lanes[source], round(sent), profile.lanes[thread], round(received))
            for source, sent, thread, received in timeline.links
        ],
        "tiles": tiles,
    }
    # With no `<`, no name can end the script element that holds the data.
    embedded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    page = files("ptoc.interp.timing").joinpath("page.html").read_text("utf-8")
    return page.replace("PROFILE_DATA", embedded)
