"""Figures. They use no global pyplot state, and users' text is never read as mathematics."""

import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rnng.errors import MOST_PICTURED_TOKENS, InputError
from rnng.files import replacing
from rnng.statistics.design import WHOLE

BASELINE = "none"  # the decoder of a model that builds no trees
REFERENCE = "reference"
_COLOURS = ["#D55E00", "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9"]  # Okabe and Ito's
_MARKERS = "os^Dvp"
_MOST_SHOWN, _TREE_CHARACTERS = 5, 120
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


def _series(
    axes: Axes, n: int, x: pd.Series, y: pd.Series, part: pd.DataFrame, joined: bool = True
) -> Any:
    errors = [(y - part["lower"]).clip(lower=0), (part["upper"] - y).clip(lower=0)]
    colour, marker = _COLOURS[n % len(_COLOURS)], _MARKERS[n % len(_MARKERS)]
    return axes.errorbar(
        x,
        y,
        errors,
        color=colour,
        marker=marker,
        ms=4,
        ls="-" if joined else "",
        lw=1.3,
        elinewidth=0.8,
    )


def _axis_name(measure: str) -> str:
    names = {"surprisal_bits": "Surprisal (bits)", "eis_bits": "Error signal (bits)"}
    return names.get(measure, measure)


def _heading(*parts: str) -> str:
    return ", ".join(part for part in parts if part != WHOLE)


def _titled(figure: Figure, title: str | None) -> Figure:
    if title:
        figure.suptitle(title, weight="bold")
    return figure


@matplotlib.rc_context(_STYLE)
def regions(profile: pd.DataFrame, title: str | None = None) -> Figure:
    """Means by place and condition, in a panel for each measure and group."""
    panels = list(profile.groupby(["measure", "group"], sort=False))
    width = min(3, profile["group"].nunique() if profile["group"].nunique() > 1 else len(panels))
    height = -(-len(panels) // width)
    figure = Figure((4.6 * width, 4.0 * height), layout="constrained")
    for panel, ((measure, group), table) in enumerate(panels, 1):
        axes = figure.add_subplot(height, width, panel)
        conditions = list(table.groupby("condition", sort=False))
        handles = []
        for n, (_, part) in enumerate(conditions):
            dodge = 0.05 * (n - (len(conditions) - 1) / 2)
            handles.append(_series(axes, n, part["place"] + dodge, part["mean"], part))
        places = table.drop_duplicates("place")
        for place in places["place"][places["critical"]]:
            axes.axvspan(place - 0.4, place + 0.4, color="0.93", zorder=0)
        axes.set_xticks(places["place"], list(_place_labels(table)), size=8)
        axes.set(title=_heading(group), ylabel=_axis_name(measure))
        names = [f" {name}" for name, _ in conditions]  # a legend hides names that start with _
        axes.legend(handles, names, loc="upper center", bbox_to_anchor=(0.5, -0.3), ncols=2)
    return _titled(figure, title)


def _place_labels(table: pd.DataFrame) -> Iterator[str]:
    """An example item's words, in up to two of its forms, or else the place's name."""
    width = max(8, 58 // table["place"].nunique())
    for _, rows in table.groupby("place", sort=False):
        forms = " / ".join([words for words in rows["example"].unique() if words][:2])
        yield textwrap.fill(
            forms or rows["name"].iloc[0],
            width,
            max_lines=4,
            placeholder="…",
            break_long_words=False,
        )


@matplotlib.rc_context(_STYLE)
def reading_times(
    curve: pd.DataFrame | None,
    predictor: str,
    response: str,
    summary: pd.DataFrame,
    title: str | None,
) -> Figure:
    """The response against a predictor (Smith & Levy 2013), and predicted against human effects."""
    has_human = "human_ms" in summary
    if curve is None and not has_human:
        raise InputError(f"{predictor} has too few distinct values to draw a curve through.")
    n_panels = (curve is not None) + has_human
    figure = Figure((4.4 * n_panels, 3.6), layout="constrained")
    panels = figure.subplots(1, n_panels, squeeze=False)[0]
    if curve is not None:
        panels[0].fill_between(
            curve["x"], curve["lower"], curve["upper"], color=_COLOURS[1], alpha=0.2, lw=0
        )
        panels[0].plot(curve["x"], curve["spline"], color=_COLOURS[1], label="Spline")
        panels[0].plot(curve["x"], curve["line"], color=_COLOURS[0], ls="--", label="Line")
        panels[0].set(xlabel=_axis_name(predictor), ylabel=f"Effect on {response}")
        panels[0].legend()
    if has_human:
        axes, groups = (
            panels[-1],
            list(summary.dropna(subset="human_ms").groupby(["group", "contrast"], sort=False)),
        )
        handles = [
            _series(axes, n, part["human_ms"], part["estimate"], part, joined=False)
            for n, (_, part) in enumerate(groups)
        ]
        for row in summary.dropna(subset="human_ms").itertuples():
            axes.annotate(
                f"+{row.offset}",
                (row.human_ms, row.estimate),
                (4, 2),
                textcoords="offset points",
                size=7,
            )
        axes.axhline(0, color="0.6", lw=0.6, zorder=0)
        axes.legend(handles, [f" {_heading(*key)}" for key, _ in groups])
        axes.set(xlabel="Human effect (ms)", ylabel="Predicted effect (ms)")
    return _titled(figure, title)


@matplotlib.rc_context(_STYLE)
def by_k(table: pd.DataFrame, label: str) -> Figure:
    """One `effect` at the critical region: a row for each model, a column for each group."""
    baselines, table = (table[(table["decoder"] == BASELINE) == side] for side in (True, False))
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
            for n, (_, line) in enumerate(baselines[baselines["group"] == group].iterrows()):
                handles[Path(line["model"]).name] = axes.axhline(
                    line["effect"], color=f"C{n + 4}", ls=(0, (1, 1 + n)), lw=1.2
                )
            axes.axhline(0, color="0.6", lw=0.6, zorder=0)
            axes.set_xscale("log")
            axes.minorticks_off()
            sizes = limited["k"].unique().tolist()
            axes.set_xticks(sizes, map(str, sizes))
            axes.set(title=_heading(group, Path(model).name), xlabel="Analyses in memory (k)")
        row[0].set_ylabel(label)
    figure.legend(list(handles.values()), list(handles), loc="outside upper center", ncols=4)
    return figure


@matplotlib.rc_context(_STYLE)
def memory(analyses: pd.DataFrame, tokens: pd.DataFrame, title: str | None = None) -> Figure:
    """Top to bottom, token by token: the heaviest analyses, their weights and their partial trees.

    A line joins each analysis to the one it grew from, and a cross marks one that drops out.
    """
    if len(tokens) > MOST_PICTURED_TOKENS:
        raise InputError(f"The picture holds up to {MOST_PICTURED_TOKENS} tokens: give fewer.")
    shown = analyses[analyses["rank"] <= _MOST_SHOWN]
    trees = shown["tree"].map(
        lambda t: t if len(t) <= _TREE_CHARACTERS else "…" + t[1 - _TREE_CHARACTERS :]
    )
    n_lines, top = len(shown) + 0.7 * len(tokens) + 2, -3 if title else -1
    width = 3.6 + 0.064 * max([30, *trees.str.len()])
    figure = Figure((width, 0.165 * (n_lines - top)))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(n_lines, top))  # x in inches
    axes.set_axis_off()
    axes.text(0.1, top + 1, title or "", weight="bold", size=11, va="center")
    for x, heading in [(0.1, "Token"), (1.1, "Bits"), (1.7, "Weight"), (3.4, "Analysis")]:
        axes.text(x, 0, heading, weight="bold", va="center")
    y = 0.0
    above: dict[int, tuple[float, float]] = {}
    for token in tokens[["token_id", "tokens", "surprisal_bits"]].itertuples():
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
