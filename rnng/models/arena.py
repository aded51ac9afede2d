"""An RNNG's stacks for decoding: each element holds its vector, its LSTM states and its links."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from decoding.protocol import LOG_ZERO, NO_PIECE, OPEN, REDUCE, SHIFT
from decoding.randomness import categorical
from rnng.models.network import BACKWARD, COMPOSE, FORWARD, STACK, Network
from rnng.models.primitives import Linear, lstm_update
from rnng.models.store import BELOW, Store
from rnng.text.transitions import EMPTY, LABEL, MANY_OPEN, PHRASE, PIECE, WORD

# FLOOR is the element under the whole token, phrase or open constituent that ends here.
# OPENER is the innermost open label, and SYMBOL is that label's index.
FLOOR, OPENER, TOP, N_OPEN, STREAK, HEIGHT, SYMBOL = range(1, 8)
_N_COMMON = 512  # pieces in the softmax that bounds a token's probability
_LONGEST_SAMPLE = 64  # pieces


class NetworkArena:
    def __init__(
        self,
        network: Network,
        ends_token: Tensor,
        frequencies: Tensor,
        limit: int,
        n_bytes: int,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        def take(parameter: Tensor) -> Tensor:
            return parameter.detach().to(device, dtype)

        self.device, self.n_actions = device, OPEN + network.n_labels
        self._strategy, self._limit = network.strategy, limit
        self._exact = torch.promote_types(dtype, torch.float32)
        self._block = 2048 if device.type == "cpu" else 2**16  # rows that stay in cache
        self._ends_token = ends_token.to(device)
        embeddings, bias = take(network.embeddings), take(network.piece_bias)
        self._pieces, labels, self._start = embeddings.split(
            [network.n_pieces, network.n_labels, 1]
        )
        self._piece_bias, self._all_pieces = bias, Linear(self._pieces, bias)
        self._context = Linear(take(network.context.weight), take(network.context.bias))
        self._action = Linear(
            *(
                p.detach().to(device, self._exact)
                for p in (network.action.weight, network.action.bias)
            )
        )

        cells = [
            (take(weight), take(b), cell.first)
            for cell in network.operations
            for weight, b in [cell.forward_parameters(dtype)]
        ]
        self._composers = [Linear(weight, b) for weight, b, _ in cells[:STACK]]
        self._from_input = [Linear(weight[:, :first]) for weight, _, first in cells[STACK:]]
        self._from_below = [Linear(weight[:, first:], b) for weight, b, first in cells[STACK:]]
        # What depends on a label alone is computed once.
        self._label_gates = self._from_input[0](labels)
        self._label_states = []
        for op in (FORWARD, BACKWARD):
            hidden, cell = torch.zeros_like(labels), torch.zeros_like(labels, dtype=self._exact)
            lstm_update(self._composers[op](torch.cat([labels, hidden], 1)), cell, hidden, cell)
            self._label_states.append((hidden, cell))

        legal = network.per_action(torch.from_numpy(self._strategy.legal_table)).flatten(0, 1)
        followed, advancing = map(torch.from_numpy, self._strategy.search_tables)
        self._illegal = ~legal.to(device)
        self._unfollowed = ~network.per_action(followed).flatten(0, 3).to(device)
        self._advancing = advancing.flatten().to(device)

        width, hidden_size = network.architecture.embedding, network.architecture.hidden
        states = [(hidden_size, dtype), (hidden_size, self._exact)] * network.architecture.layers
        columns = [(width, dtype), (width, dtype), (1, self._exact), *states]
        self._store = Store(SYMBOL + 1, OPENER + 1, columns, n_bytes, device)
        self.capacity, self._links = self._store.capacity, self._store.links
        self._vectors, self._contexts, normalisers, *lstm = self._store.columns
        self._normalisers = normalisers[:, 0]  # of the vocabulary softmax; NaN until needed
        self._layers = list(zip(lstm[0::2], lstm[1::2], strict=True))
        # Any choice of common pieces gives the same results; a good one gives them sooner.
        common = frequencies.topk(min(_N_COMMON, len(frequencies))).indices.to(device)
        self._is_common = torch.zeros_like(self._ends_token).index_fill_(0, common, True)
        self._common_pieces = Linear(self._pieces[common], self._piece_bias[common])

    def start(self) -> Tensor:
        self._store.size = 0
        for hidden, cell in self._layers:
            hidden[0] = cell[0] = 0
        links = torch.zeros(1, SYMBOL + 1, dtype=torch.long, device=self.device)
        links[:, TOP] = EMPTY
        return self._add_vectors(links, self._start)

    def keep(self, states: Tensor) -> Tensor:
        return self._store.keep(states)

    def actions(self, states: Tensor, ending: Tensor) -> Tensor:
        links = self._links.index_select(0, states)
        situation = links[:, TOP] * (MANY_OPEN + 1) + links[:, N_OPEN].clamp(max=MANY_OPEN)
        case = situation * 4 + (links[:, STREAK] >= self._limit) * 2 + ending
        logits = self._in_blocks(
            lambda at: self._action(self._contexts.index_select(0, at).to(self._exact)), states
        )
        logp = logits.masked_fill_(self._illegal.index_select(0, situation), LOG_ZERO).log_softmax(
            1
        )
        logp[:, SHIFT] = logp.gather(1, self._advancing[case, None])[:, 0]
        return logp.masked_fill_(self._unfollowed.index_select(0, case), LOG_ZERO)

    def push(self, states: Tensor, actions: Tensor) -> Tensor:
        pushed = torch.empty_like(states)
        (reducing,) = (actions == REDUCE).nonzero(as_tuple=True)
        (opening,) = (actions != REDUCE).nonzero(as_tuple=True)
        if len(reducing):
            pushed[reducing] = self._reduce(states[reducing])
        if len(opening):
            pushed[opening] = self._open(states[opening], actions[opening] - OPEN)
        return pushed

    def _above(self, states: Tensor) -> Tensor:
        links = self._links.index_select(0, states)
        links[:, BELOW] = states
        links[:, HEIGHT] += 1
        return links

    def _open(self, states: Tensor, labels: Tensor) -> Tensor:
        links = self._above(states)
        if not self._strategy.adopts:
            links[:, FLOOR] = states
            links[:, STREAK] += 1
        links[:, OPENER] = self._store.size + torch.arange(len(states), device=self.device)
        links[:, TOP], links[:, SYMBOL] = LABEL, labels
        links[:, N_OPEN] += 1
        return self._add(links, lambda rows: self._label_gates.index_select(0, labels[rows]))

    def _reduce(self, states: Tensor) -> Tensor:
        tops = self._links.index_select(0, states)
        floors = self._links[tops[:, OPENER], FLOOR]
        links = self._above(floors)
        links[:, FLOOR], links[:, TOP] = floors, PHRASE
        links[:, STREAK] = (tops[:, STREAK] + 1) * (tops[:, TOP] == LABEL)
        counts = tops[:, HEIGHT] - links[:, HEIGHT]
        vectors = self._in_blocks(self._compose, states, tops[:, OPENER], tops[:, SYMBOL], counts)
        return self._add_vectors(links, vectors)

    def _compose(self, states: Tensor, openers: Tensor, labels: Tensor, counts: Tensor) -> Tensor:
        # Longest first, so that the phrases still being read are always the first rows.
        counts, order = counts.sort(descending=True, stable=True)
        child, openers, labels = states[order], openers[order], labels[order]
        active = counts.bincount().flip(0).cumsum(0).flip(0)[1:].tolist()
        below = self._links[:, BELOW]
        children = []  # last child first
        for _ in active:
            child = below[child].where(child == openers, child)
            children.append(child)
            child = below[child]
        backward = torch.stack(children)
        step = torch.arange(len(active), device=self.device)[:, None]
        forward = backward.gather(0, (counts - 1 - step).clamp_(min=0))
        ends = []
        for op, reads in ((FORWARD, forward), (BACKWARD, backward)):
            hidden, cell = (x.index_select(0, labels) for x in self._label_states[op])
            for read, n in zip(reads, active, strict=True):
                inputs = torch.cat([self._vectors.index_select(0, read[:n]), hidden[:n]], 1)
                lstm_update(self._composers[op](inputs), cell[:n], hidden[:n], cell[:n])
            ends.append(hidden)
        vectors = self._composers[COMPOSE](torch.cat(ends, 1)).relu_()
        return torch.empty_like(vectors).index_copy_(0, order, vectors)

    def _shift_piece(self, states: Tensor, pieces: Tensor) -> Tensor:
        links = self._above(states)
        links[:, FLOOR] = links[:, FLOOR].where(links[:, TOP] == PIECE, states)
        links[:, TOP] = torch.where(self._ends_token[pieces], WORD, PIECE)
        links[:, STREAK] = 0
        return self._add_vectors(links, self._pieces.index_select(0, pieces))

    def _add_vectors(self, links: Tensor, vectors: Tensor) -> Tensor:
        states = self._add(links, lambda rows: self._from_input[0](vectors[rows]))
        self._vectors[self._store.size - len(links) : self._store.size] = vectors
        return states

    def _add(self, links: Tensor, input_gates: Callable[[slice], Tensor]) -> Tensor:
        """Append elements, and run the stack LSTM one step up to each."""
        first = self._store.size
        states = self._store.append(links)
        self._normalisers[first : self._store.size] = torch.nan
        for rows in self._blocks(len(links)):
            new = slice(first + rows.start, first + rows.stop)
            below = links[rows, BELOW].contiguous()
            # Siblings share the product with the state under them.
            parents, inverse = below.unique_consecutive(return_inverse=True)
            gates = input_gates(rows)
            for layer, (hidden, cell) in enumerate(self._layers):
                recurrent = self._from_below[layer](hidden.index_select(0, parents))
                gates += (
                    recurrent if len(parents) == len(below) else recurrent.index_select(0, inverse)
                )
                lstm_update(gates, cell.index_select(0, below), hidden[new], cell[new])
                if layer + 1 < len(self._layers):
                    gates = self._from_input[layer + 1](hidden[new])
            torch.clamp_min(self._context(hidden[new]), 0, out=self._contexts[new])
        return states

    def _blocks(self, n: int, size: int | None = None) -> Iterator[slice]:
        size = size or self._block
        return (slice(start, min(start + size, n)) for start in range(0, max(n, 1), size))

    def _in_blocks(
        self, f: Callable[..., Tensor], *rows: Tensor, size: int | None = None
    ) -> Tensor:
        parts = [f(*(x[block] for x in rows)) for block in self._blocks(len(rows[0]), size)]
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    @property
    def _softmax_block(self) -> int:
        return max(16, self._block * 2048 // len(self._pieces))

    def _logit(self, contexts: Tensor, pieces: Tensor) -> Tensor:
        products = contexts.to(self._exact) * self._pieces.index_select(0, pieces)
        return products.sum(1) + self._piece_bias[pieces]

    def _logits(self, states: Tensor) -> Tensor:
        return self._all_pieces(self._contexts.index_select(0, states)).to(self._exact)

    def _piece_logp(self, states: Tensor, pieces: Tensor) -> Tensor:
        missing = states[self._normalisers[states].isnan()].unique_consecutive()
        if len(missing):
            self._normalisers[missing] = self._in_blocks(
                lambda at: _log_total(self._logits(at)), missing, size=self._softmax_block
            )
        logits = self._in_blocks(
            lambda at, wanted: self._logit(self._contexts.index_select(0, at), wanted),
            states,
            pieces,
        )
        return (logits - self._normalisers[states]).clamp_(max=0)

    def token_logp(self, states: Tensor, tokens: Tensor) -> Tensor:
        logp = torch.zeros(len(states), dtype=self._exact, device=self.device)
        size = self._store.size
        (at,) = (tokens[:, 0] != NO_PIECE).nonzero(as_tuple=True)
        states = states[at]
        for place in range(tokens.shape[1]):
            logp[at] += self._piece_logp(states, tokens[at, place])
            (more,) = (~self._ends_token[tokens[at, place]]).nonzero(as_tuple=True)
            if not len(more):
                break
            at = at[more]
            states = self._shift_piece(states[more], tokens[at, place])
        self._store.size = size  # the unfinished tokens were only needed for their scores
        return logp

    def token_bound(self, states: Tensor, tokens: Tensor) -> Tensor:
        def bound(at: Tensor, pieces: Tensor) -> Tensor:
            contexts = self._contexts.index_select(0, at)
            logit = self._logit(contexts, pieces)
            total = _log_total(self._common_pieces(contexts).to(self._exact))
            return logit - total.where(self._is_common[pieces], total.logaddexp(logit))

        first = tokens[:, 0]
        # The margin keeps it a bound under rounding.
        margin = 1e-4 + 16 * torch.finfo(self._pieces.dtype).eps
        bounds = self._in_blocks(bound, states, first.clamp(min=0)) + margin
        return bounds.masked_fill_(first == NO_PIECE, 0.0)

    def shift(self, states: Tensor, tokens: Tensor) -> Tensor:
        states = states.clone()
        for pieces in tokens.T:
            (at,) = (pieces != NO_PIECE).nonzero(as_tuple=True)
            if not len(at):
                break
            states[at] = self._shift_piece(states[at], pieces[at])
        return states

    def sample(self, states: Tensor, keys: Tensor) -> Tensor:
        size, n_pieces = self._store.size, len(self._pieces)
        tokens = states.new_full((len(states), _LONGEST_SAMPLE), NO_PIECE)
        at = torch.arange(len(states), device=self.device)
        for place in range(_LONGEST_SAMPLE):
            distinct, row = states.unique(return_inverse=True)
            row, order = row.sort(stable=True)
            at, states = at[order], states[order]
            for block in self._blocks(len(distinct), self._softmax_block):
                logits = self._logits(distinct[block])
                if place == _LONGEST_SAMPLE - 1:
                    logits.masked_fill_(~self._ends_token, LOG_ZERO)
                span = slice(
                    *torch.searchsorted(row, row.new_tensor([block.start, block.stop])).tolist()
                )
                drawn = categorical(logits, row[span] - block.start, keys[at[span]], "piece", place)
                tokens[at[span], place] = drawn % n_pieces
            more = ~self._ends_token[tokens[at, place]]
            if not more.any():
                break
            at = at[more]
            pairs, inverse = (states[more] * n_pieces + tokens[at, place]).unique(
                return_inverse=True
            )
            states = self._shift_piece(pairs // n_pieces, pairs % n_pieces)[inverse]
        self._store.size = size
        return tokens[:, : place + 1]


def _log_total(logits: Tensor) -> Tensor:
    """logsumexp over each row, through the fused softmax kernel, which is faster."""
    return logits[:, 0] - logits.log_softmax(1)[:, 0]
