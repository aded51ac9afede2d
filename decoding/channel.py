"""What lies between the sentence and a particle filter. `noise/` has the imperfect channels."""

from collections.abc import Callable
from dataclasses import dataclass, field

from torch import Tensor

from decoding.proposal import Samples, advance
from decoding.protocol import Arena, Kept, Measure, Word


@dataclass
class Weighed:
    """Samples that are about to shift `table[token]`, weighted by the evidence."""

    states: Tensor  # [readers, m], as are the next three
    token: Tensor
    log_weights: Tensor
    token_logp: Callable[[], Tensor]  # of what was perceived, given each state
    table: Tensor
    log_total: Tensor | None = None  # [readers], what the weights are out of, if not 1
    # Amends the new memory, given which samples were chosen for it.
    remember: Callable[[Kept, Tensor], Kept] = lambda new, chosen: new
    measures: dict[Measure, Tensor] = field(default_factory=dict)


class Channel:
    """This one delivers every word intact."""

    def weigh(self, arena: Arena, kept: Kept, samples: Samples, word: Word) -> Weighed:
        """Extend each sample to its next SHIFT s, and multiply its weight by P(token | s)."""
        ready = advance(arena, samples.states, word.index[:, None], word.ends, samples.keys)
        token_logp = arena.token_logp(ready.states, word.table[ready.token])
        return Weighed(
            ready.states.take(ready.of_sample),
            word.index[:, None].expand_as(ready.of_sample),
            samples.log_weights + (ready.log_followed + token_logp).take(ready.of_sample),
            lambda: token_logp.take(ready.of_sample),
            word.table,
        )
