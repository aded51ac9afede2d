"""Figures. They use no global pyplot state, and users' text is never read as mathematics."""

from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rnng.errors import InputError
from rnng.files import replacing

REFERENCE = "reference"
_COLOURS = ["#D55E00", "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9"]  # Okabe and Ito's
_MARKERS = "os^Dvp"
_MOST_SHOWN, MOST_TOKENS, _TREE_CHARACTERS = 5, 60, 120
_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
}


@matplotlib.rc_context(_STYLE)
def save(figure: Figure, path: Path) -> None:
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=160)


def _series(axes: Axes, n: int, x: pd.Series, y: pd.Series, part: pd.DataFrame) -> Any:
    errors = [(y - part["lower"]).clip(lower=0), (part["upper"] - y).clip(lower=0)]
    colour, marker = _COLOURS[n % len(_COLOURS)], _MARKERS[n % len(_MARKERS)]
    return axes.errorbar(x, y, errors, color=colour, marker=marker, ms=4, lw=1.3, elinewidth=0.8)


def _axis_name(table: pd.DataFrame) -> str:
    names = {"surprisal_bits": "Surprisal (bits)", "eis_bits": "Error signal (bits)"}
    return names.get(table["measure"].iloc[0], table["measure"].iloc[0])


@matplotlib.rc_context(_STYLE)
def regions(profile: pd.DataFrame) -> Figure:
    """Surprisal by region and condition, a panel for each group. The critical region is shaded."""
    groups = list(profile.groupby("group", sort=False))
    width = min(3, len(groups))
    height = -(-len(groups) // width)
    figure = Figure((4.2 * width, 3.9 * height), layout="constrained")
    for panel, (group, table) in enumerate(groups, 1):
        axes = figure.add_subplot(height, width, panel)
        conditions = list(table.groupby("condition", sort=False))
        handles = []
        for n, (_, part) in enumerate(conditions):
            dodge = 0.05 * (n - (len(conditions) - 1) / 2)
            handles.append(_series(axes, n, part["place"] + dodge, part["mean"], part))
        places = table.drop_duplicates("place")
        for place in places["place"][places["critical"]]:
            axes.axvspan(place - 0.4, place + 0.4, color="0.93", zorder=0)
        axes.set_xticks(
            places["place"], places["name"], rotation=25, ha="right", rotation_mode="anchor"
        )
        axes.set(title=group, ylabel=_axis_name(table))
        names = [f" {name}" for name, _ in conditions]  # a legend hides names that start with _
        axes.legend(handles, names, loc="upper center", bbox_to_anchor=(0.5, -0.25), ncols=2)
    return figure


@matplotlib.rc_context(_STYLE)
def effects_by_k(table: pd.DataFrame) -> Figure:
    """One contrast at the critical region: a row for each model, a column for each group."""
    table = table[table["offset"] == 0]
    models, groups = table["model"].unique(), table["group"].unique()
    figure = Figure((1 + 3 * len(groups), 0.6 + 2.7 * len(models)), layout="constrained")
    grid = figure.subplots(len(models), len(groups), squeeze=False, sharey=True)
    handles = {}
    for row, model in zip(grid, models, strict=True):
        for axes, group in zip(row, groups, strict=True):
            panel = table[(table["model"] == model) & (table["group"] == group)]
            limited = panel[panel["decoder"] != REFERENCE]
            for n, (decoder, part) in enumerate(limited.groupby("decoder", sort=False)):
                dodged = part["k"].astype(float) * 1.05 ** (n - 1)
                handles[str(decoder)] = _series(axes, n, dodged, part["effect"], part)
            for _, line in panel[panel["decoder"] == REFERENCE].iterrows():
                axes.axhspan(line["lower"], line["upper"], color="0.92", zorder=0)
                handles[f"{line['k']:,} particles"] = axes.axhline(
                    line["effect"], color="0.3", ls="--", lw=1
                )
            axes.axhline(0, color="0.6", lw=0.6, zorder=0)
            axes.set_xscale("log")
            axes.minorticks_off()
            sizes = limited["k"].unique().tolist()
            axes.set_xticks(sizes, map(str, sizes))
            axes.set(title=f"{group}, {Path(model).name}", xlabel="Analyses in memory (k)")
        row[0].set_ylabel("Effect (bits)")
    figure.legend(list(handles.values()), list(handles), loc="outside upper center", ncols=4)
    return figure


@matplotlib.rc_context(_STYLE)
def memory(analyses: pd.DataFrame, tokens: pd.DataFrame) -> Figure:
    """Top to bottom, token by token: the heaviest analyses, their weights and their partial trees.

    A line joins each analysis to the one it grew from, and a cross marks one that drops out.
    """
    if len(tokens) > MOST_TOKENS:
        raise InputError(f"The picture holds up to {MOST_TOKENS} tokens: give a shorter sentence.")
    shown = analyses[analyses["rank"] <= _MOST_SHOWN]
    trees = shown["tree"].map(
        lambda t: t if len(t) <= _TREE_CHARACTERS else "…" + t[1 - _TREE_CHARACTERS :]
    )
    n_lines = len(shown) + 0.7 * len(tokens) + 2
    width = 3.6 + 0.064 * max([30, *trees.str.len()])
    figure = Figure((width, 0.165 * n_lines + 0.2))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(n_lines, -1))  # x in inches
    axes.set_axis_off()
    for x, heading in [(0.1, "Token"), (1.1, "Bits"), (1.7, "Weight"), (3.4, "Analysis")]:
        axes.text(x, 0, heading, weight="bold", va="center")
    y = 0.0
    above: dict[int, tuple[float, float]] = {}
    for token in tokens.itertuples():
        axes.axhline(y + 0.85, color="0.85", lw=0.6)
        y += 0.7
        axes.text(0.1, y + 1, str(token.tokens)[:14], weight="bold", va="center")
        axes.text(1.1, y + 1, f"{token.surprisal_bits:.1f}", va="center")
        following = analyses[analyses["token_id"] == token.token_id + 1]
        here = {}
        for index, row in shown[shown["token_id"] == token.token_id].iterrows():
            y += 1
            here[row["rank"]] = point = (2.65 + 0.13 * (row["rank"] - 1), y)
            lost = (
                following["parent"].notna().any() and not following["parent"].eq(row["rank"]).any()
            )
            colour = _COLOURS[0] if lost else _COLOURS[1]
            if pd.notna(row["parent"]) and row["parent"] in above:
                axes.plot(*zip(above[row["parent"]], point, strict=True), color="0.65", lw=0.7)
            axes.plot(*point, "x" if lost else "o", color=colour, ms=4, zorder=3)
            axes.barh(y, 0.8 * row["weight"], 0.8, 1.7, color=colour, alpha=0.3)
            axes.text(1.72, y, f"{row['weight']:.2g}", va="center", size=7.5)
            axes.text(
                3.4,
                y,
                trees[index],
                family="monospace",
                size=7.5,
                va="center",
                color=colour if lost else "black",
            )
        above = here
    return figure
