"""What surrounds the search: more cores, more measures, and long tables."""

import numpy as np
import pandas as pd
import torch

from benchmarks.harness import Bench, say
from benchmarks.workload import held_out

_TABLE_ROWS = 10**6


def cores(bench: Bench) -> None:
    """The two take turns after a warm-up, so that a change in the machine's speed reaches both."""
    path, n = bench.write("text.txt", held_out(bench)[:300]), torch.get_num_threads()
    code = f"surprisal('english', {path.name!r}, device='cpu')"
    calls = [[f"import torch; torch.set_num_threads({count}); {code}"] for count in (1, n)]
    seconds = bench.measure("python", [calls[1], *calls * bench.repeats]).seconds
    one, every = np.median(np.reshape(seconds[1:], (-1, 2)), 0)
    say(
        f"Beam on 300 sentences, 1 and {n} cores", f"{one:.1f} s, {every:.1f} s: {one / every:.2f}×"
    )


def measures(bench: Bench) -> None:
    """The three take turns, so that a change in the machine's speed reaches all of them."""
    call = [f"input={bench.write('text.txt', held_out(bench)[:60])}", "output=ours.tsv"]
    options = ["state=false", "state=true", "readings=object: VP < NP; clause: NP << (SBAR < S)"]
    calls = [[*call, f"device={bench.device}", option] for option in options]
    seconds = bench.measure("evaluate", calls * (1 + bench.repeats)).seconds
    medians = np.median(np.reshape(seconds, (-1, len(options)))[1:], 0)
    for option, median in zip(options, medians, strict=True):
        say(f"Beam, {option}", f"{median:.2f} s, {median / medians[0]:.2f}×")


def word_table(bench: Bench) -> None:
    """A reading corpus: 10,000 words in stories of 20 sentences, read by 100 participants."""
    words = [(i // 20, word) for i, line in enumerate(held_out(bench)) for word in line.split()]
    one = pd.DataFrame(words[: _TABLE_ROWS // 100], columns=["story", "word"])
    one["zone"] = one.groupby("story").cumcount() + 1
    table = pd.concat([one.assign(participant=f"p{i}") for i in range(100)])
    table["ms"] = np.random.default_rng(0).gamma(9, 35, len(table)).round(1)
    table.to_csv(bench.scratch / "rows.csv", index=False)
    call = ["input=rows.csv", "word=word", "text=story", "position=zone", "output=ours.csv"]
    timing = bench.measure("unsearched", [call] * (1 + bench.repeats))
    say(f"A table of {len(table):,} word rows, in and out, without the search", timing)
