"""The study as one HTML page that needs no other file."""

import base64
import shlex
from pathlib import Path

import jinja2
import pandas as pd

from rnng.files import DATA, write_bytes


def write(
    path: Path,
    table: pd.DataFrame,
    pictures: dict[Path, str],
    command: list[str],
    runs: int,
    m: int,
) -> None:
    template = jinja2.Environment(autoescape=True).from_string(
        (DATA / "report.html").read_text("utf-8")
    )
    cells = table.assign(
        shown=[f"{r.effect:.1f} [{r.lower:.1f}, {r.upper:.1f}]" for r in table.itertuples()],
        heading=table["group"]
        + " "
        + table["contrast"]
        + table["offset"].map(lambda n: f" +{n}" * bool(n)),
    )
    wide = cells.pivot_table("shown", ["model", "decoder", "k"], "heading", "first", sort=False)
    page = template.render(
        command=shlex.join(["python", "evaluate.py", *command]),
        pictures=[
            (base64.b64encode(file.read_bytes()).decode(), text) for file, text in pictures.items()
        ],
        headings=[*wide.index.names, *wide.columns],
        rows=wide.reset_index().fillna("").to_numpy().tolist(),
        runs=runs,
        m=m,
    )
    write_bytes(path, page.encode())
