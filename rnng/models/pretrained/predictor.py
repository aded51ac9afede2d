"""Runs a causal language model over texts of any length, and keeps a few numbers a piece."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from decoding.decoder import Job
from decoding.protocol import n_shared
from rnng.backend import choice
from rnng.backend.products import Linear, blocks

Pieces = tuple[int, ...]
LONGEST_WINDOW = 4096  # the scores of one window must fit in memory
_BATCH_PIECES = {"cpu": 512, "cuda": 8192}
_SHARING_PIECES = 128  # in one row. Attention grows with its square.
_SOFTMAX_ROWS = {"cpu": 32, "cuda": 2048}  # that stay in the cache


class Predicted(NamedTuple):
    """Log probabilities after each piece of a text."""

    piece: np.ndarray  # of the next one, so there is one fewer
    opening: np.ndarray  # of a boundary, in the window that predicts the next one; likewise
    boundary: np.ndarray
    end: np.ndarray


class _Row:
    """Windows as one tree of pieces, in which a start that they share is computed once."""

    def __init__(self) -> None:
        self.pieces: list[int] = []
        self.paths: dict[Pieces, list[int]] = {}  # each window's places among the pieces

    def n_shared(self, window: Pieces) -> int:
        return n_shared(window, next(reversed(self.paths), ()))

    def add(self, window: Pieces) -> "_Row":
        n, size = self.n_shared(window), len(self.pieces)
        self.pieces += window[n:]
        latest = next(reversed(self.paths.values()), [])
        self.paths[window] = [*latest[:n], *range(size, len(self.pieces))]
        return self


class Predictor:
    def __init__(
        self, network: Any, is_boundary: Tensor, end: int | None, repeats_start: bool, job: Job
    ) -> None:
        self.network, self.job, self.end, self.repeats_start = network, job, end or 0, repeats_start
        if job.dtype != torch.float32:  # converting it back would not undo the rounding
            self.network = copy.deepcopy(network)
            for weight in self.network.parameters():  # rotary frequencies, in buffers, stay exact
                weight.data = weight.data.to(job.dtype)
        self.network.to(job.device)
        self.is_boundary = is_boundary.to(job.device)
        config = network.config.get_text_config()
        self.window = min(getattr(config, "max_position_embeddings", 0) or 2**30, LONGEST_WINDOW)

    @torch.inference_mode()
    def __call__(self, texts: Sequence[Pieces]) -> list[Predicted]:
        cuts = [list(self._windows(text)) for text in texts]
        windows = sorted({window for each in cuts for window, _ in each})
        found: dict[Pieces, Predicted] = {}
        with _fast_products(self.network):
            for batch in self._batches(self._rows(windows)):
                n_before = len(found)
                found |= self._predict(batch)
                self.job.progress(
                    len(texts) * len(found) // len(windows) - len(texts) * n_before // len(windows)
                )
        return [_joined([(found[window], known) for window, known in each]) for each in cuts]

    def _windows(self, text: Pieces) -> Iterator[tuple[Pieces, int]]:
        """Each overlaps the one before by half, and comes with the number of pieces they share.

        They lie at fixed places, so a word's value does not depend on how much text follows it.
        """
        yield text[: self.window], 0
        half, lead = self.window // 2, int(self.repeats_start)
        for first in range(self.window, len(text), self.window - half):
            yield text[:lead] + text[first - half + lead : first - half + self.window], half

    def _rows(self, windows: list[Pieces]) -> list[_Row]:
        shares = sum(len(window) < _SHARING_PIECES for window in windows) > 1 and choice.proven(
            choice.SHARED_PREFIXES, (self.network.name_or_path, self.job.dtype), self._try_sharing
        )
        rows: list[_Row] = []
        for window in windows:
            last = rows[-1] if rows and shares else None
            if not last or len(last.pieces) + len(window) - last.n_shared(window) > _SHARING_PIECES:
                rows.append(_Row())
            rows[-1].add(window)
        return rows

    def _try_sharing(self) -> None:
        """It needs a model that takes any attention mask, and positions as they are given."""
        first = tuple(1 + i % 9 for i in range(min(self.window, _SHARING_PIECES - 4)))
        second = (1, 2, 9, 8, 7)
        together = self._logits([_Row().add(first).add(second)])[0, -3:]
        choice.require_close(together, self._logits([_Row().add(second)])[0, -3:])

    def _batches(self, rows: list[_Row]) -> Iterator[list[_Row]]:
        rows, most = sorted(rows, key=lambda r: -len(r.pieces)), _BATCH_PIECES[self.job.device.type]
        first = 0
        while first < len(rows):
            n = max(1, most // len(rows[first].pieces))
            yield rows[first : first + n]
            first += n

    def _logits(self, rows: list[_Row]) -> Tensor:
        """[rows, pieces, vocabulary]. Padding comes last, where no real piece can see it."""
        width, device = max(len(row.pieces) for row in rows), self.job.device
        padded = [row.pieces + row.pieces[:1] * (width - len(row.pieces)) for row in rows]
        inputs = {"input_ids": torch.tensor(padded, device=device)}
        if any(len(row.paths) > 1 for row in rows):
            sees = np.tile(np.eye(width, dtype=bool), (len(rows), 1, 1))
            for row, own in zip(rows, sees, strict=True):
                for path in row.paths.values():
                    own[np.ix_(path, path)] = np.tri(len(path), dtype=bool)
            mask = torch.tensor(~sees[:, None], device=device).to(self.job.dtype)
            inputs["attention_mask"] = mask.mul_(torch.finfo(mask.dtype).min)
            inputs["position_ids"] = torch.tensor(sees.sum(2) - 1, device=device)
        return self.network(**inputs, use_cache=False).logits

    def _predict(self, rows: list[_Row]) -> dict[Pieces, Predicted]:
        logits = self._logits(rows)
        width, logits = logits.shape[1], logits.flatten(0, 1)
        paths = {
            w: np.add(p, i * width) for i, row in enumerate(rows) for w, p in row.paths.items()
        }
        places = np.concatenate([path[:-1] for path in paths.values()])
        wanted = [piece for window in paths for piece in window[1:]]
        totals, boundaries = self._totals(logits)
        pieces = logits[places, wanted].double().cpu().numpy() - totals[places]
        ends = logits[:, self.end].double().cpu().numpy() - totals
        starts = np.cumsum([0, *(len(window) - 1 for window in paths)])
        return {
            window: Predicted(pieces[a:b], boundaries[path[:-1]], boundaries[path], ends[path])
            for (window, path), (a, b) in zip(paths.items(), pairwise(starts), strict=True)
        }

    def _totals(self, logits: Tensor) -> np.ndarray:
        """[2, n]: the log of the softmax's normaliser, and the log probability of a boundary."""
        exact = torch.promote_types(logits.dtype, torch.float32)
        is_boundary = logits.new_zeros(logits.shape[1], dtype=exact)
        is_boundary[: len(self.is_boundary)] = self.is_boundary[: len(is_boundary)]
        parts = []
        for block in blocks(len(logits), _SOFTMAX_ROWS[self.job.device.type]):
            p = logits[block].softmax(1, dtype=exact)
            total = logits[block].amax(1).double() - p.amax(1).double().log()
            parts.append(torch.stack([total, (p @ is_boundary).double().log()]))
        return torch.cat(parts, 1).cpu().numpy()


def _joined(parts: list[tuple[Predicted, int]]) -> Predicted:
    """A text's windows as one, each without the pieces that the one before it has."""
    kept = [
        (p.piece[max(0, n - 1) :], p.opening[max(0, n - 1) :], p.boundary[n:], p.end[n:])
        for p, n in parts
    ]
    return Predicted(*map(np.concatenate, zip(*kept, strict=True)))


@contextmanager
def _fast_products(network: nn.Module) -> Iterator[None]:
    """Let its dense layers multiply as ours do. GPT-2's are called Conv1D, and are transposed."""
    from transformers.pytorch_utils import Conv1D

    layers: list[Any] = [m for m in network.modules() if type(m) in (nn.Linear, Conv1D)]
    try:
        for layer in layers:
            product = Linear(layer.weight.T if type(layer) is Conv1D else layer.weight, layer.bias)
            layer.forward = lambda x, f=product: f(x.flatten(0, -2)).unflatten(0, x.shape[:-1])
        yield
    finally:
        for layer in layers:
            vars(layer).pop("forward", None)
