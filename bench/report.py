"""Rows as text for the terminal, and a run as Markdown tables and a chart."""

from pathlib import Path
from typing import Any

from bench.figures import FIGURES

Row = dict[str, Any]
Run = dict[str, Any]

WORSE = "†"
SCORES_KEY = f"Held-out accuracy or R² is in brackets, and {WORSE} marks a clearly lower score."
RATIOS_KEY = f"A ratio marked {WORSE} is to a still faster peer with such a score."
CHART_KEY = "A tick marks the target, and an orange bar has missed it"
MET = "#2a78b5"
MISSED = "#d9822b"


def duration(seconds: float) -> str:
    for unit, size in ("s", 1), ("ms", 1e-3):
        if seconds >= size * 0.9995:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def as_line(row: Row) -> str:
    def show(name: str, value: Any) -> str:
        if name.endswith("seconds"):
            return f"{name.removesuffix('seconds').rstrip('_') or 'time'} {duration(value)}"
        return f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}"

    return ", ".join(show(*item) for item in row.items())


def as_text(row: Row) -> str:
    head = f"{row['name']}: {row['title']}"
    if "ours" not in row:
        return f"{head}\n    " + (f"skipped: {row['skipped']}" if "skipped" in row else f"FAILED\n{row['error']}")
    lines = [f"{head} ({row['shape'][0]:,} × {row['shape'][1]:,})"]
    for name, entry in {"jaxtree": row["ours"], **row["others"]}.items():
        details = ", ".join(f"{label} {value}" for label, value in _details(entry).items())
        lines.append(f"    {name:<20}{duration(entry['seconds']):>9}  {_score(entry):<8} {details}".rstrip())
    if "value" in row:
        against = f" against {row['against']}" if row["against"] else ""
        lines.append(f"    => {_figure(row)}{against}{_regardless(row)}; target {_target(row)}")
    return "\n".join(lines + [f"    {note}" for note in _notes(row)])


def headline_table(run: Run, headlines: list[Row]) -> str:
    """A few of the run's rows, and the verdict on all of them, so that the choice of rows hides no loss."""
    return _paragraphs(
        _table([_headline(row) for row in headlines if "ours" in row]),
        f"{SCORES_KEY} {RATIOS_KEY}",
        _unmeasured(headlines),
        _verdict(run["rows"]),
        _conditions(run),
    )


def full_tables(run: Run) -> str:
    rows = [row for row in run["rows"] if "ours" in row]
    notes = list(dict.fromkeys(note for row in rows for note in _notes(row)))
    return _paragraphs(
        _conditions(run),
        "## Against the peers",
        _table([_summary(row, notes) for row in rows]),
        f"{SCORES_KEY} The result is against the contestant in bold. {RATIOS_KEY}",
        "\n".join(f"{number}. {note}" for number, note in enumerate(notes, 1)),
        _unmeasured(run["rows"]),
        "## Stages and peak memory",
        "A first fit includes whatever the process still had to compile or load. The stages are the fastest fit's.",
        _table([{"Workload": row["title"]} | _details(row["ours"]) for row in rows if _is_plain_fit(row)]),
    )


def draw(rows: list[Row], path: Path) -> None:
    """A bar for each ratio to a peer, with a tick at its target."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullLocator

    rows = [row for row in reversed(rows) if _is_ratio(row)]
    figure = Figure((9, 1.2 + 0.32 * len(rows)), layout="constrained")
    axes = figure.subplots()
    colours = [MISSED if row["met"] is False else MET for row in rows]
    axes.barh(range(len(rows)), [row["value"] - 1 for row in rows], 0.65, left=1, color=colours)
    for place, row in enumerate(rows):
        end = max(row["value"], row["at_least"] or 1)
        axes.annotate(f"{_figure(row)} {row['against']}", (end, place), (5, 0), textcoords="offset points", va="center")
        if row["at_least"]:
            axes.vlines(row["at_least"], place - 0.45, place + 0.45, color="black")
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.set_yticks(range(len(rows)), [row["title"] for row in rows])
    axes.set(xscale="log", xlabel=f"Times as fast as the fastest peer of the same score\n{CHART_KEY}")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.margins(x=0.05, y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def _conditions(run: Run) -> str:
    machine = "{cpu}, {cores} cores, {memory_gib} GiB, {system}".format(**run["hardware"])
    settings = ", ".join(f"{name} {value}" for name, value in run["settings"].items())
    versions = ", ".join(f"{name} {version}" for name, version in run["versions"].items())
    return f"Measured on {run['date']}: {machine}; {settings}; {versions}."


def _verdict(rows: list[Row]) -> str:
    verdicts = [row.get("met") for row in rows]
    counts = f"Targets over the whole run: {verdicts.count(True)} met, {verdicts.count(False)} missed."
    losses = [f"{row['title']} ({_figure(row)})" for row in rows if _is_ratio(row) and row["value"] < 1]
    return f"{counts} A peer is faster in: {'; '.join(losses)}." if losses else counts


def _unmeasured(rows: list[Row]) -> str:
    return "\n".join(f"- {row['title']}: {row.get('skipped', 'failed')}." for row in rows if "ours" not in row)


def _headline(row: Row) -> dict[str, str]:
    peer = row["against"]
    return {
        "Workload": row["title"],
        "jaxtree": _time_and_score(row["ours"]),
        "Fastest peer": f"{peer} {_time_and_score(row['others'][peer])}" if peer else "",
        "Times as fast": _result(row),
        "Target": _target(row),
    }


def _summary(row: Row, notes: list[str]) -> dict[str, str]:
    others = [
        f"{f'**{name}**' if name == row['against'] else name} {_time_and_score(entry)}"
        for name, entry in row["others"].items()
    ]
    return {
        "Workload": row["title"] + "".join(f" <sup>{notes.index(note) + 1}</sup>" for note in _notes(row)),
        "jaxtree": _time_and_score(row["ours"]),
        "Others": ", ".join(others),
        "Result": _result(row),
        "Target": _target(row),
    }


def _is_ratio(row: Row) -> bool:
    return row["figure"] == "speedup" and "value" in row


def _is_plain_fit(row: Row) -> bool:
    return "stages" in row["ours"] and row["figure"] in ("speedup", "memory_share")


def _details(entry: Row) -> dict[str, str]:
    details = {"first fit": duration(entry["first_seconds"])} if "first_seconds" in entry else {}
    details |= {stage: duration(seconds) for stage, seconds in entry.get("stages", {}).items()}
    details |= {"loss": f"{entry['loss']:.5g}"} if "loss" in entry else {}
    details |= {"leaves": f"{entry['leaves']:,}"} if "leaves" in entry else {}
    return details | ({"peak": f"{entry['peak_bytes'] / 1e6:,.0f} MB"} if "peak_bytes" in entry else {})


def _time_and_score(entry: Row) -> str:
    return duration(entry["seconds"]) + (f" ({_score(entry)})" if "score" in entry else "")


def _score(entry: Row) -> str:
    return f"{entry['score']:.4f}{WORSE * entry['worse']}" if "score" in entry else ""


def _figure(row: Row) -> str:
    return FIGURES[row["figure"]].format.format(row["value"])


def _result(row: Row) -> str:
    return _figure(row) + _regardless(row) if "value" in row else ""


def _regardless(row: Row) -> str:
    """The ratio to a still faster peer that scores lower, if there is one."""
    fastest = min(row["others"].values(), key=lambda entry: entry["seconds"], default=None)
    if row["figure"] != "speedup" or fastest is row["others"][row["against"]]:
        return ""
    return f" ({fastest['seconds'] / row['ours']['seconds']:.3g}x{WORSE})"


def _target(row: Row) -> str:
    sign, bound = ("≥", row["at_least"]) if row["at_least"] is not None else ("≤", row["at_most"])
    if bound is None:
        return "none"
    verdict = {True: ", met", False: ", missed", None: ""}[row.get("met")]
    return f"{sign} {FIGURES[row['figure']].format.format(bound)}{verdict}"


def _notes(row: Row) -> list[str]:
    return [*filter(None, [row["note"]]), *(f"{name} is not installed, and was left out." for name in row["absent"])]


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _table(rows: list[dict[str, str]]) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, ["---"] * len(names), *([row.get(name, "") for name in names] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""
