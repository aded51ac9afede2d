"""Draw whole sentences, with their trees, from any model."""

import torch

from decoding.errors import InputError
from decoding.particles import ParticleFilter
from decoding.protocol import SHIFT, Analysis, Arena, ArenaFullError, Kept, Sentence
from decoding.randomness import categorical, derive, digest, fan_out
from decoding.recording import Recorder
from decoding.search import empty_memory, read, run_keys

_BLOCK = 2000  # sentences that share a run of the filter, and the particles that read the prefix
_ROUNDS_BETWEEN_SWEEPS = 8


@torch.inference_mode()
def sample(arena: Arena, n: int, prefix: Sentence, seed: int, most_actions: int) -> list[Analysis]:
    """Sentence i depends on the seed and on i, and not on how many fit in memory at once."""
    recorder, at_once = Recorder(arena, traced=True), _BLOCK
    found: list[Analysis] = []
    while len(found) < n:
        block, first = divmod(len(found), _BLOCK)
        some = slice(first, min(first + at_once, _BLOCK, n - block * _BLOCK))
        run = range(block, block + 1)
        keys = fan_out(derive(run_keys(seed, run, arena.device), digest("generate")), _BLOCK)[0]
        try:
            states = _after(prefix, recorder, run, seed)[some].clone()
            found += _finish(recorder, states, keys[some], most_actions)
        except ArenaFullError:
            at_once = (some.stop - some.start) // 2
            if not at_once:
                raise InputError("One sentence does not fit in memory: raise memory_gib.") from None
    return found


def _after(prefix: Sentence, recorder: Recorder, run: range, seed: int) -> torch.Tensor:
    """A block of analyses, drawn from those of the prefix."""
    states = empty_memory(recorder, _BLOCK).states[:, 0]
    for *_, step in read(recorder, ParticleFilter(_BLOCK), [prefix], run, seed):
        if not step.logp.isfinite().all():
            raise InputError("The model finds no analysis of the prefix: give another.")
        states = step.kept.states[0]
    return states


def _finish(
    recorder: Recorder, states: torch.Tensor, keys: torch.Tensor, most_actions: int
) -> list[Analysis]:
    going = torch.arange(len(states), device=states.device)
    entries = torch.empty_like(states)[:, None]
    weights = torch.ones_like(entries, dtype=torch.float64)
    for turn in range(most_actions):
        if turn % _ROUNDS_BETWEEN_SWEEPS == 0:
            states = recorder.keep(states)
        ending = torch.ones_like(states, dtype=torch.bool)
        ends = recorder.actions(states, ending)[:, SHIFT, None]
        logp = torch.cat([recorder.actions(states, ~ending), ends], 1)
        rows = torch.arange(len(states), device=states.device)
        action = categorical(logp, rows, keys[going], "action", turn) % logp.shape[1]
        done, shifting = action == recorder.n_actions, action == SHIFT
        last = states[done, None]
        entries[going[done]] = recorder.snapshot(Kept(last, weights[: len(last)]))[0]
        if shifting.any():
            token_keys = derive(keys[going[shifting]], digest(turn))
            tokens = recorder.sample(states[shifting], token_keys)
            states[shifting] = recorder.shift(states[shifting], tokens)
        building = ~done & ~shifting
        states[building] = recorder.push(states[building], action[building])
        going, states = going[~done], states[~done]
        if not len(going):
            return [analyses[0] for analyses in recorder.analyses(entries, weights)]
    raise InputError(
        f"A sentence did not end within {most_actions:,} actions: "
        "the model's recursion may never stop."
    )
