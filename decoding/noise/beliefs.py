"""Beliefs about which words were read, and the error identification signal (Levy 2008)."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from decoding.noise.noise import Unseen
from decoding.proposal import Samples
from decoding.protocol import LOG_ZERO, Kept
from decoding.randomness import derive, digest, fan_out, uniform
from decoding.resampling import systematic
from decoding.weights import first_of_equals, merge, normalise

_SURE_COPIES = 5  # a belief that expects this many copies is almost never lost in resampling


class Beliefs(NamedTuple):
    """The notes that edit noise carries with each analysis or sample: [readers, any]."""

    words: Tensor  # a hash of the words that it takes itself to have read
    # A log factor on its weight, which takes resampling's chance out of its belief's total.
    # It counts when beliefs are measured, and never in surprisal or in what is kept.
    corrections: Tensor

    @classmethod
    def of(cls, kept: Kept) -> "Beliefs":
        blank = (torch.zeros_like(kept.states), torch.zeros_like(kept.log_weights))
        return cls(*(kept.notes or blank))

    def of_samples(self, samples: Samples) -> "Beliefs":
        return Beliefs(*(note.gather(1, samples.source) for note in self))

    def extended(self, missed: Unseen, tokens: Tensor) -> "Beliefs":
        """After the words that were missed, and then these tokens [readers, m, pieces]."""
        words = self.words.flatten().clone()
        for at, unseen in missed:
            words[at] = _hashed(words[at], unseen)
        return self._replace(words=_hashed(words.view_as(self.words), tokens))

    def resampled(self, log_weights: Tensor, chosen: Tensor, new_log_weights: Tensor) -> "Beliefs":
        """From samples [readers, m] with these weights to the `chosen` ones [readers, k].

        Resampling gives a belief of weight w a new weight w', with E[w'] = w. For a belief that
        is sure to survive, the factor w / w' restores w exactly. A rare belief gets no factor:
        it is often lost, and then has w' = 0, so its weight is right on average only if it also
        keeps the excess that it has when it survives.
        """
        corrected_total, corrected = normalise(log_weights + self.corrections)
        plain_total, plain = normalise(log_weights)
        expected_copies = _shares(plain.exp(), self.words).gather(1, chosen) * chosen.shape[1]
        before = _shares(corrected.exp(), self.words).gather(1, chosen)
        words = self.words.gather(1, chosen)
        rescaling = (plain_total - corrected_total).nan_to_num()[:, None]
        corrections = self.corrections.gather(1, chosen) + rescaling
        after = _shares((new_log_weights + corrections).exp(), words)
        is_sure = (expected_copies >= _SURE_COPIES) & (after > 0)
        return Beliefs(words, corrections + (before / after).log().where(is_sure, 0.0))


def _hashed(words: Tensor, tokens: Tensor) -> Tensor:
    for pieces in tokens.unbind(-1):
        words = derive(words, derive(pieces, digest("piece"))).where(pieces >= 0, words)
    return words


def _shares(weights: Tensor, words: Tensor) -> Tensor:
    """For each entry, the total weight of its belief."""
    return merge(weights, words).gather(1, first_of_equals(words))


def favouring_rare(held: Beliefs, samples: Samples, keys: Tensor) -> Samples:
    """A second set of samples, which only measures the signal and never enters memory.

    The signal's error comes from rare beliefs, whose likelihood rests on few samples. It is
    least when each belief gets samples in proportion to the square root of its probability.
    """
    beliefs = held.of_samples(samples).words
    shares = _shares(samples.log_weights.exp(), beliefs)
    rates = samples.log_weights.exp() / shares.sqrt()
    rates = (rates / rates.sum(1, keepdim=True)).nan_to_num(1.0)
    m, keys = rates.shape[1], derive(keys, digest("probe"))
    chosen, _ = systematic(rates, beliefs, m, keys)
    log_weights = (samples.log_weights - (m * rates).log()).gather(1, chosen)
    return Samples(
        samples.source.gather(1, chosen),
        samples.states.gather(1, chosen),
        log_weights,
        fan_out(keys, m),
    )


def error_signal(kept: Kept, probes: Samples, posterior: Tensor) -> Tensor:
    """KL divergence, in bits, of the beliefs about earlier words after a token from those before.

    With p and q the weights of a belief before and after, it is Σ q log(q / p). That estimate
    is too high by about c / particles, and the one from each half of the memory by twice that.
    So the jackknife, 2 × whole - mean of the halves, cancels the term.
    """
    source, (earlier, corrections) = probes.source, Beliefs.of(kept).of_samples(probes)
    prior, posterior = probes.log_weights + corrections, posterior + corrections

    def divergence(included: Tensor) -> Tensor:
        p, q = (
            merge(normalise(x.where(included, LOG_ZERO))[1].exp(), earlier)
            for x in (prior, posterior)
        )
        bits = (q.xlogy(q) - q.xlogy(p)).sum(1) / math.log(2)
        return bits.where(q.sum(1) > 0, torch.nan)

    whole = divergence(source >= 0)
    # Particles of equal weight are draws, and are halved. The distinct analyses that the optimal
    # scheme keeps are not, so there the chance lies in the probes, and those are halved.
    are_draws = (kept.log_weights == kept.log_weights[:, :1]).all(1, keepdim=True)
    first_half = torch.where(are_draws, source % 2 == 0, uniform(probes.keys, "half") < 0.5)
    halves = (divergence(first_half) + divergence(~first_half)) / 2
    return (2 * whole - halves).where(halves.isfinite(), whole)
