"""A run's tables and chart, put in their places in the manual or into files of their own."""

from pathlib import Path

from bench.report import Run, draw, full_tables, headline_table
from bench.workloads import load_workloads
from jaxtree.store.atomic import atomic_write

DOCS = Path(__file__).parents[1] / "docs"
CHART = "images/speed.png"
BEGIN = "<!-- begin results -->"
END = "<!-- end results -->"


def publish(run: Run, docs: Path) -> list[Path]:
    """Replace what stands between the markers of the two pages, and draw the chart. Gives the files written."""
    # The config picks the rows, and not the run, so that another choice needs no new run.
    names = {workload.name for workload in load_workloads() if workload.headline}
    headlines = [row for row in run["rows"] if row["name"] in names]
    picture = f"![Each workload's speed as a multiple of the fastest peer's]({CHART})"
    results = {
        docs / "performance.md": f"{picture}\n\n{headline_table(run, headlines)}",
        docs / "performance-all.md": full_tables(run),
    }
    # Both pages are read before anything is written, so that an error leaves no mix of two runs.
    texts = {page: _spliced(page, tables) for page, tables in results.items()}
    chart = docs / CHART
    chart.parent.mkdir(exist_ok=True)
    draw(headlines, chart)
    for page, text in texts.items():
        with atomic_write(page) as file:
            file.write(text.encode())
    return [*texts, chart]


def write_apart(run: Run, table: Path, chart: Path) -> list[Path]:
    """Every row as Markdown, and a chart of them all, in files of their own. Gives the files written."""
    table.write_text(full_tables(run) + "\n", "utf-8")
    draw(run["rows"], chart)
    return [table, chart]


def _spliced(page: Path, tables: str) -> str:
    before, _, rest = page.read_text("utf-8").partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        raise ValueError(f"{page} has no place for the tables. Add a line {BEGIN} and then a line {END}.")
    return f"{before}{BEGIN}\n\n{tables}\n\n{END}{after}"
