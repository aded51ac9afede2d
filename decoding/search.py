"""Run a decoder over sentences, token by token.

Sentences are sorted so that a shared prefix is read once, and are cut into chunks that
fit in memory. No result depends on either.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from decoding.errors import InputError
from decoding.protocol import Arena, ArenaFullError, Decoder, Kept, Step, Token, Word
from decoding.randomness import derive, digest
from decoding.recording import Analysis, Recorder

Sentence = Sequence[Token]
Record = Literal["none", "last", "all"]


@dataclass
class Decoded:
    """Results for the tokens of all sentences, end to end, in the order given."""

    logp: np.ndarray  # [tokens, runs]
    measures: dict[str, np.ndarray] = field(default_factory=dict)  # likewise
    analyses: dict[tuple[int, int], list[Analysis]] = field(default_factory=dict)  # (token, run)


@dataclass
class Search:
    arena: Arena
    decoder: Decoder
    seed: int = 0
    working_bytes: int = 2**29
    measure: bool = False  # report the parser's state
    record: Record = "none"  # the tokens of each sentence whose analyses are reported

    def __post_init__(self) -> None:
        self._recorder = Recorder(self.arena) if self.measure or self.record != "none" else None

    @torch.inference_mode()
    def __call__(
        self,
        sentences: Sequence[Sentence],
        runs: int = 1,
        progress: Callable[[int], object] = lambda done: None,
    ) -> Decoded:
        """`progress` is told of each batch of sentences × runs that is done."""
        starts = np.cumsum([0, *map(len, sentences)])
        decoded = Decoded(np.empty((starts[-1], runs)))
        order = sorted(range(len(sentences)), key=lambda i: tuple(sentences[i]))
        n_sentences, n_runs = self._first_chunk(runs)
        pending = [(order, range(runs))]
        while pending:
            members, some_runs = pending.pop()
            if len(members) > n_sentences:
                cuts = range(0, len(members), n_sentences)
                pending += [(members[i : i + n_sentences], some_runs) for i in reversed(cuts)]
            elif len(some_runs) > n_runs:
                pending += [(members, some_runs[n_runs:]), (members, some_runs[:n_runs])]
            else:
                try:
                    self._chunk(
                        [sentences[i] for i in members], starts[members], some_runs, decoded
                    )
                    progress(len(members) * len(some_runs))
                except ArenaFullError:
                    pending.append((members, some_runs))
                    n_sentences, n_runs = _halved(len(members), len(some_runs), n_runs)
        return decoded

    def _first_chunk(self, runs: int) -> tuple[int, int]:
        # Runs of one sentence share most of their work, so they are the last to be parted.
        one_run = self.decoder.demand(1, self.arena.n_actions)[1]
        runs = min(runs, max(1, self.working_bytes // one_run))
        states, working = self.decoder.demand(runs, self.arena.n_actions)
        return max(1, min(self.arena.capacity // states, self.working_bytes // working)), runs

    def _chunk(
        self, sentences: list[Sentence], starts: np.ndarray, runs: range, decoded: Decoded
    ) -> None:
        recorder, columns = self._recorder, slice(runs.start, runs.stop)
        lengths = np.array([len(sentence) for sentence in sentences])
        snapshots = []
        steps = read(recorder or self.arena, self.decoder, sentences, runs, self.seed)
        for position, (prefix_of, before, word, step) in enumerate(steps):
            reading = lengths > position
            tokens = starts[reading] + position
            measures = dict(step.measures)
            if recorder and self.measure:
                measures |= recorder.measures(before, step, word)
            for name in measures:
                if name not in decoded.measures:
                    decoded.measures[name] = np.empty_like(decoded.logp)
            targets = [decoded.logp, *(decoded.measures[name] for name in measures)]
            for target, values in zip(targets, [step.logp, *measures.values()], strict=True):
                target[tokens, columns] = values.view(-1, len(runs)).cpu().numpy()[prefix_of]
            if recorder and self.record != "none":
                wanted = (lengths[reading] == position + 1) | (self.record == "all")
                readers = (prefix_of[wanted, None] * len(runs) + np.arange(len(runs))).ravel()
                rows = torch.as_tensor(readers, device=self.arena.device)
                snapshot = recorder.snapshot(Kept(*(x[rows] for x in step.kept)))
                snapshots.append((tokens[wanted].tolist(), snapshot))
        for some_tokens, snapshot in snapshots:
            assert recorder
            places = ((token, run) for token in some_tokens for run in runs)
            decoded.analyses.update(zip(places, recorder.analyses(*snapshot), strict=True))


def _halved(n_sentences: int, n_runs: int, most_runs: int) -> tuple[int, int]:
    if n_sentences > 1:
        return (n_sentences + 1) // 2, most_runs
    if n_runs > 1:
        return 1, (n_runs + 1) // 2
    raise InputError("One sentence does not fit in the memory budget: raise memory_gib or lower k.")


def empty_memory(arena: Arena, n_readers: int) -> Kept:
    states = arena.start().repeat(n_readers)[:, None]
    return Kept.of(states, torch.zeros_like(states, dtype=torch.float64))


def run_keys(seed: int, runs: range, device: torch.device) -> Tensor:
    return torch.tensor([digest(int(seed), run) for run in runs], device=device)


def read(
    arena: Arena, decoder: Decoder, sentences: Sequence[Sentence], runs: range, seed: int
) -> Iterator[tuple[np.ndarray, Kept, Word, Step]]:
    """Step through positions. Readers are (distinct prefix, run), runs varying fastest.

    Yields which prefix each unfinished sentence has, the memory before, the word and the step.
    """
    device, n_runs = arena.device, len(runs)
    kept, keys = empty_memory(arena, n_runs), run_keys(seed, runs, device)
    unfinished = [(sentence, 0) for sentence in sentences]
    for position in range(max(map(len, sentences), default=0)):
        prefixes: dict[tuple[int, Token], int] = {}
        unfinished = [
            (sentence, prefixes.setdefault((parent, sentence[position]), len(prefixes)))
            for sentence, parent in unfinished
            if len(sentence) > position
        ]
        tokens: dict[Token, int] = {}
        links = [(parent, tokens.setdefault(token, len(tokens))) for parent, token in prefixes]
        parents, index = torch.tensor(links, device=device).T
        rows = (parents[:, None] * n_runs + torch.arange(n_runs, device=device)).flatten()
        before = Kept(arena.keep(kept.states[rows]), *(x[rows] for x in kept[1:]))
        word = Word(list(tokens), index.repeat_interleave(n_runs), keys[rows])
        step = decoder.step(arena, before, word)
        yield np.array([prefix for _, prefix in unfinished]), before, word, step
        token_keys = torch.tensor([digest(token) for token in tokens], device=device)
        kept, keys = step.kept, derive(word.keys, token_keys[word.index])
