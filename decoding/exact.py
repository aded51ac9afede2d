"""The decoder without a limit on memory, for models that can sum over all their analyses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from decoding.decoder import Decoded, Decoder, Job
from decoding.errors import InputError
from decoding.protocol import Searchable, Sentence


@dataclass(frozen=True)
class Exact(Decoder):
    """True prefix probabilities of a PCFG."""

    def decode(self, model: Searchable, sentences: Sequence[Sentence], job: Job) -> Decoded:
        chart = model.chart(job.n_bytes)
        lasts = (np.cumsum(list(map(len, sentences))) - 1).tolist()
        if job.state or (job.record is not None and np.delete(job.record, lasts).any()):
            raise InputError("decoder=exact keeps no analyses to report: use a wide beam.")
        logp, analyses, logp_of = [], {}, cache(chart.logp)  # a sentence may come many times
        for sentence, last in zip(sentences, lasts, strict=True):
            logp.append(logp_of(tuple(sentence)))
            if job.record is not None and job.record[last]:
                best = chart.best(sentence)
                found = [best._replace(weight=np.exp(best.weight - logp[-1].sum()))] if best else []
                analyses[last, 0] = found
            job.progress(1)
        return Decoded(np.concatenate(logp)[:, None], analyses=analyses)
