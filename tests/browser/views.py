"""For each view of the page, a check of its words and its picture against `lockstep plan --json`."""

import json
import math
import re

import pytest

from explorer import Explorer, Json, RunFile
from figures import assert_shows, rectangles_in, scale_of

LINKS = {"node": "node's", "torus": "torus", "leaf": "leaf", "spine": "spine", "pods": "between pods"}
KIND = "e.getAttribute('class').replace(/.*kind-/, '')"
PLACE = "e.getAttribute('transform').match(/[-\\d.e]+(?=[ )])/g).map(Number)"


def bound_by(plan: Json) -> str:
    if plan["bottleneck"] == "bubble":
        return "bubble"
    return "compute" if plan["compute_bound"] else "traffic"


def check_summary(explorer: Explorer, plan: Json) -> None:
    assert explorer.texts("#heading p")[0].endswith(f"in {plan['precision']} · {plan['layout']}")
    assert_shows(explorer.texts("#heading p")[0].split()[0], plan["parameters"])
    tiles = explorer.each("#figures > div", "[...e.children].map(part => part.textContent).join(' | ')")
    memory, step, mfu, run, cost, goodput = tiles
    assert_shows(memory, plan["peak_bytes"], abs(plan["cluster"]["memory_bytes"] - plan["peak_bytes"]))
    assert ("fits" in memory) == plan["fits"]
    assert_shows(step, plan["step_s"], plan["tokens_per_s"])
    assert_shows(mfu, plan["mfu"])
    assert f"{bound_by(plan)}-bound" in mfu
    assert_shows(run, *([plan["days"] * 86400, plan["steps"]] if plan["steps"] else []))
    hours = plan["days"] and plan["days"] * 24 * plan["ranks"]
    assert_shows(cost, *filter(None, [plan["cost"], hours]))
    failures = plan["failures"]
    assert_shows(goodput, *([failures["goodput"], failures["checkpoint_every"]] if failures else []))
    assert_shows(explorer.texts("#advice p")[0], plan["time"][plan["bottleneck"]] / plan["step_s"])
    shown = zip(explorer.texts(".advice code"), explorer.texts(".advice span"), plan["advice"], strict=True)
    for sets, outcome, advice in shown:
        # The copy names the data degree, which on the page follows from the devices.
        assert [one for one in sets.split() if ".dp=" not in one] == [
            one for one in advice["sets"] if ".dp=" not in one
        ]
        assert_shows(outcome, advice["step_s"], advice["peak_bytes"])


def check_breakdowns(explorer: Explorer, plan: Json) -> None:
    def stack(view: str) -> Json:
        return dict(explorer.each(f"{view} .stack i", f"[{KIND}, parseFloat(e.style.width) / 100]"))

    device = plan["cluster"]["memory_bytes"]
    whole = max(device, plan["peak_bytes"])
    held = {kind: size / whole for kind, size in plan["memory"].items() if size or kind != "snapshot"}
    assert stack("#memory") == pytest.approx(held, abs=1e-5)
    for kind, *cells in explorer.rows("#memory"):
        assert_shows(" | ".join(cells), plan["memory"][kind], plan["memory"][kind] / device)
    shares = {kind: seconds / plan["step_s"] for kind, seconds in plan["time"].items()}
    assert dict.fromkeys(shares, 0) | stack("#time") == pytest.approx(shares, abs=1e-5)
    for kind, (_, *cells) in zip(stack("#time"), explorer.rows("#time"), strict=True):
        flow = plan["traffic"].get(kind)
        sent = [flow["sent_bytes"], flow["seconds"]] if flow else []
        assert_shows(" | ".join(cells), *sent, plan["time"][kind], shares[kind])


def check_step(explorer: Explorer, plan: Json) -> None:
    timeline = plan["timeline"]
    x = scale_of(explorer, "#pipeline .across", "x")
    assert explorer.texts("#streams .gutter text") == [stream["name"] for stream in timeline["streams"]]
    streams = [stream["bars"] for stream in timeline["streams"]]
    for view, rows in ("#streams", streams), ("#pipeline", timeline["pipeline"]):
        drawn = explorer.each(
            f"{view} .row", f"[...e.querySelectorAll('path')].map(e => [{KIND}, e.getAttribute('d')])"
        )
        for paths, bars in zip(drawn, rows, strict=True):
            assert sum(len(rectangles_in(path)) for _, path in paths) == len(bars)
            for kind, path in paths:
                edges = [edge for left, _, width in rectangles_in(path) for edge in (left, left + width)]
                times = [bar[end] for bar in bars if bar["kind"] == kind for end in ("start_s", "end_s")]
                assert edges == pytest.approx([x(time) for time in times], abs=1)

    y = scale_of(explorer, "#memory-over-step :is(.upward, .gutter)", "y")
    tops = [0] * len(timeline["memory"])
    for kind, path in reversed(explorer.each("#memory-over-step path", f"[{KIND}, e.getAttribute('d')]")):
        wanted = []
        for index, point in enumerate(timeline["memory"]):
            tops[index] += point.get(kind, plan["memory"][kind])
            wanted += [x(point["time_s"]), y(tops[index])]
        corners = re.findall(r"H([\d.]+)V([\d.]+)", path)[:-1]
        assert [float(value) for corner in corners for value in corner] == pytest.approx(wanted, abs=0.1)


def group_of(rank: int, axis: Json, plan: Json) -> set[int]:
    """The ranks that differ from this one only in their place along the axis."""
    settings = plan["settings"]
    spanned = ("cp", "dp") if axis["name"] in ("ep", "zero_group") else (axis["name"],)
    is_folded = axis["name"] == "ep" and axis["size"] > settings["parallel.ep"]
    run = settings["parallel.ep"] if is_folded else axis["size"]

    def all_but_place(other: int) -> list[int]:
        rest, index, weight = [], 0, 1
        for name in settings["parallel.order"]:
            other, place = divmod(other, settings[f"parallel.{name}"])
            if name in spanned:
                index, weight = index + place * weight, weight * settings[f"parallel.{name}"]
            elif not (is_folded and name == "tp"):
                rest.append(place)
        return [*rest, index // run]

    return {other for other in range(plan["ranks"]) if all_but_place(other) == all_but_place(rank)}


def drawn_ranks(explorer: Explorer) -> list[bool]:
    """For each square in order, whether it is picked out."""
    blocks = explorer.each(
        ".blocks svg",
        "[...e.querySelectorAll('.ranks')].map(e => [e.getAttribute('d'), e.matches('.members')])",
    )
    return [
        is_member
        for paths in blocks
        for _, is_member in sorted((at, is_member) for path, is_member in paths for at in rectangles_in(path))
    ]


def check_topology(explorer: Explorer, plan: Json, followed: int = 0) -> None:
    levels = plan["cluster"]["levels"]
    for (name, link, *cells), axis in zip(explorer.rows("#topology"), plan["axes"], strict=True):
        assert name == axis["name"]
        assert LINKS[axis["link"]] in link
        group = group_of(followed, axis, plan)
        rate = next(level["bytes_per_s"] for level in levels if level["name"] == axis["link"])
        domains = [len({rank // level["devices"] for rank in group}) for level in levels[:-1]]
        assert_shows(" | ".join(cells), rate, axis["size"], *domains)
        if explorer.each("[name=axis]:checked", "e.value") == [name] and plan["ranks"] <= 64:
            assert drawn_ranks(explorer) == [rank in group for rank in range(plan["ranks"])]


def check_plan(explorer: Explorer, run: RunFile) -> Json:
    plan = run.plan("--timeline")
    assert explorer.texts("#run-file") == [run.path.read_text()]
    for check in check_summary, check_breakdowns, check_step, check_topology:
        check(explorer, plan)
    return plan


def sets_of_point(contender: str, description: str, run: RunFile) -> tuple[RunFile, Json]:
    """What a reader would type, from what the page says of a point."""

    def number(pattern: str, usual: int = 0) -> int:
        found = re.search(pattern, description)
        return int(found[1].replace(",", "")) if found else usual

    sets: Json = {
        "cluster.devices": number(r"([\d,]+) device"),
        "train.global_batch": number(r"batch ([\d,]+);"),
    }
    if contender == "own":
        return run, sets | {"parallel.dp": number(r"\bdp (\d+)", 1)}
    return run.without_layout(), sets | {
        "parallel.zero": 3,
        "parallel.zero_group": number(r"groups of (\d+)"),
        "parallel.tp": number(r"\btp (\d+)", 1),
        "parallel.sp": json.dumps(contender == "zero3_with_tp"),
        "train.micro_batch": number(r"micro-batch (\d+)"),
        "train.recompute": run.keys().get("train.recompute", "none"),
    }


def check_curves(explorer: Explorer, run: RunFile, every: int) -> None:
    explorer.wait("curves")
    for sweep in "devices", "batch":
        x = scale_of(explorer, f"#over-{sweep} .across", "x", math.log2)
        y = scale_of(explorer, f"#over-{sweep} .upward", "y")
        points = explorer.each(
            f"#over-{sweep} .point",
            f"[e.dataset.id.split(' ')[1], e.ariaLabel, {PLACE},"
            " e.matches('.hollow'), !e.querySelector('.cross')]",
        )
        assert any(point[0] == "own" for point in points)
        for contender, description, place, is_hollow, is_dot in points[::-every]:
            start, sets = sets_of_point(contender, description, run)
            plan = start.plan(sets=sets)
            _, layout, speed, memory = description.split("; ")
            assert layout == plan["layout"]
            assert_shows(speed, plan["mfu"], plan["step_s"], plan["tokens_per_s"])
            assert_shows(memory, plan["peak_bytes"])
            assert (is_dot, is_hollow) == (plan["fits"], bound_by(plan) != "compute")
            tokens = plan["tokens_per_s"] * plan["step_s"] / plan["ranks"]
            assert place == pytest.approx(
                [x(plan["ranks"] if sweep == "devices" else tokens), y(plan["mfu"])], abs=1
            )


def check_largest(explorer: Explorer, run: RunFile, stages: list[int]) -> None:
    explorer.wait("largest")
    rows = explorer.each(
        "#largest button",
        "[e.title, e.querySelector('strong').textContent, e.querySelector('small').textContent]",
    )
    assert len(rows) == 4
    for stage in stages:
        title, parameters, shape = rows[stage]
        config = title.removeprefix("model.config = ")
        sets = {"model.config": config, "parallel.zero": stage, "parallel.stage_layers": []}
        plan = run.plan(sets=sets)
        assert plan["fits"]
        assert_shows(parameters, plan["parameters"])
        layers = sum(plan["stage_layers"])
        assert shape.startswith(f"{layers} layer")
        assert not run.plan(sets=sets | {"model.config.num_hidden_layers": layers + 1})["fits"]


def check_search(explorer: Explorer, run: RunFile) -> Json:
    explorer.wait("search")
    search = (run if explorer.page.is_checked("#hold") else run.without_layout()).plan("--search")
    layouts = search["layouts"]
    assert layouts
    for (_, name, *cells), plan in zip(explorer.rows("#search"), layouts, strict=True):
        assert name == plan["layout"] + plan.get("loses_by", "")
        assert_shows(" | ".join(cells), plan["step_s"], plan["mfu"], plan["peak_bytes"])
    x, y = scale_of(explorer, "#search .across", "x"), scale_of(explorer, "#search .upward", "y")
    places = dict(explorer.each("#search .point", f"[e.dataset.id, {PLACE}]"))
    for kind, plans in ("layout", layouts), ("large", search["too_large"]):
        for index, plan in enumerate(plans):
            assert places.pop(f"{kind} {index}") == pytest.approx(
                [x(plan["peak_bytes"]), y(plan["step_s"])], abs=1
            )
    assert not places
    return search
