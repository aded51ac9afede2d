"""Beliefs about which words were read, and the error identification signal (Levy 2008)."""

import math

import torch
from torch import Tensor

from decoding.proposal import Samples
from decoding.protocol import LOG_ZERO, Kept
from decoding.randomness import derive, digest, fan_out
from decoding.resampling import systematic
from decoding.weights import first_of_equals, merge, normalise

Unseen = list[tuple[Tensor, Tensor]]  # for each round: flat sample numbers, and their tokens
_SURE_COPIES = 5


def _shares(weights: Tensor, beliefs: Tensor) -> Tensor:
    """For each entry, the total weight of its belief."""
    return merge(weights, beliefs).gather(1, first_of_equals(beliefs))


def believe(earlier: Tensor, missed: Unseen, table: Tensor, token: Tensor) -> Tensor:
    def extended(beliefs: Tensor, tokens: Tensor) -> Tensor:
        for pieces in tokens.unbind(-1):
            beliefs = derive(beliefs, derive(pieces, digest("piece"))).where(pieces >= 0, beliefs)
        return beliefs

    beliefs = earlier.flatten().clone()
    for at, tokens in missed:
        beliefs[at] = extended(beliefs[at], tokens)
    return extended(beliefs.view_as(earlier), table[token])


def with_beliefs(
    new: Kept, chosen: Tensor, beliefs: Tensor, log_weights: Tensor, corrections: Tensor
) -> Kept:
    """Note each analysis's belief, and how far resampling moved that belief's weight.

    Only beliefs that were all but sure to survive are corrected. The rest must keep their
    luck, which makes up for those that were lost.
    """

    total, corrected = normalise(log_weights + corrections)
    plain_total, plain = normalise(log_weights)
    sure = _shares(plain.exp(), beliefs).gather(1, chosen) * chosen.shape[1] >= _SURE_COPIES
    due = _shares(corrected.exp(), beliefs).gather(1, chosen)
    beliefs = beliefs.gather(1, chosen)
    corrections = corrections.gather(1, chosen) + (plain_total - total).nan_to_num()[:, None]
    got = _shares((new.log_weights + corrections).exp(), beliefs)
    corrections += (due / got).log().where(sure & (got > 0), 0.0)
    return new._replace(beliefs=beliefs, corrections=corrections)


def favouring_rare_beliefs(kept: Kept, samples: Samples, keys: Tensor) -> Samples:
    """A second set of samples, which only measures the signal and never enters memory.

    The signal's error comes from rare beliefs, whose likelihood rests on few samples. It is
    least when each belief gets samples in proportion to the square root of its probability.
    """
    beliefs = kept.beliefs.gather(1, samples.source)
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

    The plain estimate is too high by about c / particles. Each half of the memory is too
    high by twice that, so a jackknife over the halves cancels the term.
    """
    source, corrections = probes.source, kept.corrections.gather(1, probes.source)
    prior, posterior = probes.log_weights + corrections, posterior + corrections
    earlier = kept.beliefs.gather(1, source)

    def divergence(included: Tensor) -> Tensor:
        p, q = (
            merge(normalise(x.where(included, LOG_ZERO))[1].exp(), earlier)
            for x in (prior, posterior)
        )
        bits = (q.xlogy(q) - q.xlogy(p)).sum(1) / math.log(2)
        return bits.where(q.sum(1) > 0, torch.nan)

    whole = divergence(source >= 0)
    halves = (divergence(source % 2 == 0) + divergence(source % 2 == 1)) / 2
    return (2 * whole - halves).where(halves.isfinite(), whole)
