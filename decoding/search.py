"""Run a decoder over sentences, token by token.

Sentences are sorted so that a shared prefix is read once, and are cut into chunks that
fit in memory. No result depends on either.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from decoding.decoder import Decoded, Decoder, Job
from decoding.errors import InputError
from decoding.measures import STATE_MEASURES, Moment
from decoding.protocol import (
    Arena,
    ArenaFullError,
    Kept,
    Room,
    Searchable,
    Sentence,
    Step,
    Token,
    Word,
    n_shared,
)
from decoding.randomness import derive, digest
from decoding.recording import Recorder

_CPU_WORKING_BYTES = 2**27  # a CPU is fastest while the working arrays stay in its caches
_LEAST_SHARED = 3  # tokens, for two sentences to be kept together
_TOO_LARGE = "One sentence does not fit in the memory budget: raise memory_gib or lower k."


class TooLargeError(InputError):
    """The work cannot be cut small enough for the memory budget."""


@dataclass(frozen=True)
class Stepper(Decoder):
    """A decoder that carries some analyses from each token to the next."""

    @abstractmethod
    def step(self, arena: Arena, kept: Kept, word: Word) -> Step: ...

    @abstractmethod
    def states_needed(self, runs: int) -> int:
        """Roughly, for one token of one sentence, as is the next."""

    @abstractmethod
    def bytes_needed(self, runs: int, n_actions: int) -> int:
        """For working arrays outside the arena."""

    def begin(self, arena: Arena, runs: range, seed: int) -> tuple[Kept, Tensor]:
        """Each run's memory before the first token, and its key."""
        return empty_memory(arena, len(runs)), run_keys(seed, runs, arena.device)

    def decode(self, model: Searchable, sentences: Sequence[Sentence], job: Job) -> Decoded:
        # Half of the memory holds states, and the other half is for working arrays.
        each, n_tokens = self.states_needed(job.runs), sum(map(len, sentences))
        room = Room(job.n_bytes // 2, job.spare_bytes // 2, len(sentences) * each, n_tokens * each)
        arena = model.arena(room, job.device, job.dtype)
        if self.bytes_needed(1, arena.n_actions) > max(job.n_bytes, job.spare_bytes):
            raise TooLargeError(_TOO_LARGE)
        working = max(room.least, room.most)
        if job.device.type == "cpu":
            working = min(working, _CPU_WORKING_BYTES)
        return _Search(arena, self, job, working)(sentences)


@dataclass
class _Search:
    arena: Arena
    decoder: Stepper
    job: Job
    working_bytes: int

    def __post_init__(self) -> None:
        traced = self.job.record is not None
        self._recorder = Recorder(self.arena, traced) if self.job.state or traced else None

    @torch.inference_mode()
    def __call__(self, sentences: Sequence[Sentence]) -> Decoded:
        """Work through chunks of sentences × runs, halving them whenever the arena fills."""
        starts = np.cumsum([0, *map(len, sentences)])
        decoded = Decoded(np.empty((starts[-1], self.job.runs)))
        order = reading_order(sentences)
        n_sentences, n_runs = self._first_chunk()
        pending = [(order, range(self.job.runs))]
        while pending:
            members, runs = pending.pop()
            if len(members) > n_sentences:
                cuts = range(0, len(members), n_sentences)
                pending += [(members[i : i + n_sentences], runs) for i in reversed(cuts)]
            elif len(runs) > n_runs:
                pending += [(members, runs[n_runs:]), (members, runs[:n_runs])]
            else:
                try:
                    self._chunk([sentences[i] for i in members], starts[members], runs, decoded)
                    self.job.progress(len(members) * len(runs))
                except ArenaFullError:
                    pending.append((members, runs))
                    n_sentences, n_runs = _halved(len(members), len(runs), n_runs)
        return decoded

    def _first_chunk(self) -> tuple[int, int]:
        # Runs of one sentence share most of their work, so they are the last to be parted.
        decoder, n_actions = self.decoder, self.arena.n_actions
        runs = min(self.job.runs, max(1, self.working_bytes // decoder.bytes_needed(1, n_actions)))
        n_sentences = min(
            self.arena.capacity // decoder.states_needed(runs),
            self.working_bytes // decoder.bytes_needed(runs, n_actions),
        )
        return max(1, n_sentences), runs

    def _chunk(
        self, sentences: list[Sentence], starts: np.ndarray, runs: range, decoded: Decoded
    ) -> None:
        recorder, columns = self._recorder, slice(runs.start, runs.stop)
        lengths = np.array([len(sentence) for sentence in sentences])
        snapshots = []
        steps = read(recorder or self.arena, self.decoder, sentences, runs, self.job.seed)
        for position, (prefix_of, before, word, step) in enumerate(steps):
            reading = lengths > position
            tokens = starts[reading] + position
            measures = dict(step.measures)
            if recorder and self.job.state:
                moment, alive = Moment(recorder, before, word, step), step.logp.isfinite()
                for measure, compute in STATE_MEASURES.items():
                    measures[measure] = compute(moment).where(alive, torch.nan)
            for name in measures:
                if name not in decoded.measures:
                    decoded.measures[name] = np.empty_like(decoded.logp)
            targets = [decoded.logp, *(decoded.measures[name] for name in measures)]
            for target, values in zip(targets, [step.logp, *measures.values()], strict=True):
                target[tokens, columns] = values.view(-1, len(runs)).cpu().numpy()[prefix_of]
            if (
                recorder
                and self.job.record is not None
                and (wanted := self.job.record[tokens]).any()
            ):
                readers = (prefix_of[wanted, None] * len(runs) + np.arange(len(runs))).ravel()
                rows = torch.as_tensor(readers, device=self.arena.device)
                snapshot = recorder.snapshot(step.kept.take(rows))
                snapshots.append((tokens[wanted].tolist(), snapshot))
        for some_tokens, snapshot in snapshots:
            assert recorder
            places = ((token, run) for token in some_tokens for run in runs)
            decoded.analyses.update(zip(places, recorder.analyses(*snapshot), strict=True))


def reading_order(sentences: Sequence[Sentence]) -> list[int]:
    """Those that start alike stay together, and otherwise the longest come first.

    A chunk takes a step for each token of its longest sentence, however few others are left.
    """
    families: list[list[int]] = []
    previous: Sentence = ()
    for i in sorted(range(len(sentences)), key=lambda i: tuple(sentences[i])):
        if n_shared(previous, sentences[i]) < _LEAST_SHARED:
            families.append([])
        families[-1].append(i)
        previous = sentences[i]
    families.sort(key=lambda family: -max(len(sentences[i]) for i in family))
    return [i for family in families for i in family]


def _halved(n_sentences: int, n_runs: int, most_runs: int) -> tuple[int, int]:
    if n_sentences > 1:
        return (n_sentences + 1) // 2, most_runs
    if n_runs > 1:
        return 1, (n_runs + 1) // 2
    raise TooLargeError(_TOO_LARGE)


def empty_memory(arena: Arena, n_readers: int) -> Kept:
    states = arena.start().repeat(n_readers)[:, None]
    return Kept(states, torch.zeros_like(states, dtype=torch.float64))


def run_keys(seed: int, runs: Sequence[int], device: torch.device) -> Tensor:
    return torch.tensor([digest(int(seed), run) for run in runs], device=device)


def read(
    arena: Arena, decoder: Stepper, sentences: Sequence[Sentence], runs: range, seed: int
) -> Iterator[tuple[np.ndarray, Kept, Word, Step]]:
    """Step through positions. Readers are (distinct prefix, run), runs varying fastest.

    Yields which prefix each unfinished sentence has, the memory before, the word and the step.
    """
    device, n_runs = arena.device, len(runs)
    kept, keys = decoder.begin(arena, runs, seed)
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
        before = kept.take(rows)
        before = before._replace(states=arena.keep(before.states))
        word = Word(list(tokens), index.repeat_interleave(n_runs), keys[rows])
        step = decoder.step(arena, before, word)
        yield np.array([prefix for _, prefix in unfinished]), before, word, step
        token_keys = torch.tensor([digest(token) for token in tokens], device=device)
        kept, keys = step.kept, derive(word.keys, token_keys[word.index])
