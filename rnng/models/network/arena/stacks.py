"""An RNNG's stacks for decoding: each element holds its vector, its LSTM states and its links."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from decoding.protocol import LOG_ZERO, NO_PIECE, OPEN, REDUCE, SHIFT, Arena, Room
from decoding.randomness import categorical
from rnng.backend import devices
from rnng.backend.products import Linear, blocks, in_blocks
from rnng.models.elements import BELOW, Elements
from rnng.models.network.arena.composition import Composer, Phrases
from rnng.models.network.arena.softmax import Bound, PieceSoftmax
from rnng.models.network.arena.steps import Rows, StackLSTM, runs
from rnng.models.network.parameters import Network
from rnng.treebanks.transitions import EMPTY, LABEL, MANY_OPEN, PHRASE, PIECE, WORD

# FLOOR is the element under the whole token, phrase or open constituent that ends here.
# OPENER is the innermost open label, and SYMBOL is that label's index.
# Pieces and phrases with the same IDENTITY have the same vector.
FLOOR, OPENER, TOP, N_OPEN, STREAK, HEIGHT, SYMBOL, IDENTITY = range(1, 9)
_N_PROBES = 256  # unfinished tokens that show which pieces tend to go on from one
_LONGEST_SAMPLE = 64  # pieces


class NetworkArena(Arena):
    def __init__(
        self,
        network: Network,
        ends_token: Tensor,
        frequencies: Tensor,
        limit: int,
        room: Room,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self.device, self.n_actions = device, OPEN + network.n_labels
        self._strategy, self._limit = network.strategy, limit
        self._exact = torch.promote_types(dtype, torch.float32)
        self._block = 2048 if device.type == "cpu" else 2**16  # rows that stay in cache
        self._ends_token = ends_token.to(device)
        embeddings = network.embeddings.detach().to(device, dtype)
        self._pieces, labels, self._start = embeddings.split(
            [network.n_pieces, network.n_labels, 1]
        )
        self._softmax = PieceSoftmax(self._pieces, network.piece_bias.detach().to(embeddings))
        self._first_bound = self._softmax.bound(frequencies)
        self._stack = StackLSTM(network, embeddings)
        self._composer = Composer(network, labels, self._exact)
        self._label_gates = self._stack.input_gates(labels)
        self._action = Linear(*(p.to(device, self._exact) for p in network.action.parameters()))

        legal = network.per_action(torch.from_numpy(self._strategy.legal_table)).flatten(0, 1)
        followed, advancing = map(torch.from_numpy, self._strategy.search_tables)
        self._illegal = ~legal.to(device)
        self._unfollowed = ~network.per_action(followed).flatten(0, 3).to(device)
        self._advancing = advancing.view(-1, 1).to(device)

        width, hidden_size = network.architecture.embedding, network.architecture.hidden
        states = [(hidden_size, dtype), (hidden_size, self._exact)] * network.architecture.layers
        columns = [(width, dtype), (width, dtype), (1, self._exact), *states]
        self._elements = Elements(IDENTITY + 1, OPENER + 1, columns, room, device)
        self.capacity, self._links = self._elements.capacity, self._elements.links
        self._vectors, self._contexts, normalisers, *lstm = self._elements.columns
        self._normalisers = normalisers[:, 0]  # of the vocabulary softmax; NaN until needed
        self._layers = list(zip(lstm[0::2], lstm[1::2], strict=True))

    def start(self) -> Tensor:
        self._elements.size = 0
        for hidden, cell in self._layers:
            hidden[0] = cell[0] = 0
        bottom = torch.zeros(1, dtype=torch.long, device=self.device)
        self._add(bottom, Rows(self._stack.input_gates(self._start)))
        self._links[0] = 0
        self._links[0, TOP] = EMPTY
        return bottom

    def keep(self, states: Tensor) -> Tensor:
        return self._elements.keep(states)

    def actions(self, states: Tensor, ending: Tensor) -> Tensor:
        links = self._links.index_select(0, states)
        situation = links[:, N_OPEN].clamp(max=MANY_OPEN).add_(links[:, TOP], alpha=MANY_OPEN + 1)
        case = (situation * 4).add_(links[:, STREAK] >= self._limit, alpha=2).add_(ending)
        logits = self._of_contexts(lambda contexts: self._action(contexts.to(self._exact)), states)
        logits.masked_fill_(self._illegal.index_select(0, situation), LOG_ZERO)
        logp = logits.log_softmax(1)
        logp[:, SHIFT, None] = logp.gather(1, self._advancing.index_select(0, case))
        return logp.masked_fill_(self._unfollowed.index_select(0, case), LOG_ZERO)

    def _of_contexts(self, f: Callable[..., Tensor], states: Tensor, *others: Tensor) -> Tensor:
        def apply(at: Tensor, *rest: Tensor) -> Tensor:
            return f(self._contexts.index_select(0, at), *rest)

        return in_blocks(apply, self._block, states, *others)

    def _add(self, below: Tensor, inputs: Rows) -> slice:
        """Append elements, and run the stack LSTM one step up to each. Links are left unset."""
        new = self._elements.extend(len(below))
        self._normalisers[new].fill_(torch.nan)
        states = [(hidden[new], cell[new]) for hidden, cell in self._layers]
        self._stack.step(inputs, below, self._layers, states, self._contexts[new])
        return new

    def _above(self, states: Tensor) -> Tensor:
        links = self._links.index_select(0, states)
        links[:, BELOW] = states
        links[:, HEIGHT].add_(1)
        return links

    def push(self, states: Tensor, columns: Tensor) -> Tensor:
        return in_blocks(self._push, self._block, states, columns) if len(states) else states

    def _push(self, states: Tensor, actions: Tensor) -> Tensor:
        # Every row is made an OPEN first. The few that reduce are then written over.
        size, n_labels = self._elements.size, len(self._label_gates)
        pushed = torch.arange(size, size + len(states), device=self.device)
        links, symbols, gates = self._above(states), actions - OPEN, self._label_gates
        if not self._strategy.adopts:
            links[:, FLOOR] = states
            links[:, STREAK].add_(1)
        links[:, OPENER], links[:, SYMBOL] = pushed, symbols
        links[:, TOP].fill_(LABEL)
        links[:, N_OPEN].add_(1)
        (reducing,) = (actions == REDUCE).nonzero(as_tuple=True)
        if len(reducing):
            order, reduced, phrases = self._reduce(states.index_select(0, reducing))
            vectors, places, reduced[:, IDENTITY] = self._composer(
                phrases, self._vectors, self._links[:, IDENTITY]
            )
            reducing = reducing.index_select(0, order)
            links.index_copy_(0, reducing, reduced)
            symbols.index_copy_(0, reducing, places + n_labels)
            gates = torch.cat([gates, self._stack.input_gates(vectors)])
        new = self._add(links[:, BELOW].contiguous(), Rows(gates, symbols))
        self._links[new] = links
        if len(reducing):
            self._vectors[new].index_copy_(0, reducing, vectors.index_select(0, places))
        return pushed

    def _reduce(self, states: Tensor) -> tuple[Tensor, Tensor, Phrases]:
        """An order of these states, and in that order their phrases' links and parts."""
        tops = self._links.index_select(0, states)
        openers = self._links.index_select(0, tops[:, OPENER])
        links = self._above(openers[:, FLOOR])
        links[:, FLOOR] = openers[:, FLOOR]
        links[:, TOP].fill_(PHRASE)
        links[:, STREAK] = (tops[:, STREAK] + 1).mul_(tops[:, TOP] == LABEL)
        counts, order = (tops[:, HEIGHT] - links[:, HEIGHT]).sort(descending=True, stable=True)

        # Down the stack lie the children and, at some place among them, the label.
        below, chain = self._links[:, BELOW], [states.index_select(0, order)]
        sizes = counts.cpu().numpy()
        for _ in range(sizes[0]):
            chain.append(below.index_select(0, chain[-1]))
        label_places = (tops[:, HEIGHT] - openers[:, HEIGHT]).index_select(0, order)
        places = torch.arange(len(chain) - 1, device=self.device)[:, None].minimum(counts - 1)
        children = torch.stack(chain).gather(0, places.add_(places >= label_places))
        labels = tops[:, SYMBOL].index_select(0, order)
        return order, links.index_select(0, order), Phrases(labels, counts, sizes, children)

    def _add_pieces(self, states: Tensor, pieces: Tensor) -> Tensor:
        """Elements that can predict a piece but, having no links, nothing else."""
        first = self._elements.size
        for rows in blocks(len(states), self._block):
            distinct, places = runs(pieces[rows])
            gates = self._stack.input_gates(self._pieces.index_select(0, distinct))
            self._add(states[rows], Rows(gates, places))
        return torch.arange(first, self._elements.size, device=self.device)

    def shift(self, states: Tensor, tokens: Tensor) -> Tensor:
        states = states.clone()
        for column in tokens.T:
            (at,) = (column != NO_PIECE).nonzero(as_tuple=True)
            if not len(at):
                break
            below, pieces, first = states[at], column[at], self._elements.size
            links = self._above(below)
            links[:, FLOOR] = links[:, FLOOR].where(links[:, TOP] == PIECE, below)
            links[:, TOP] = torch.where(self._ends_token[pieces], WORD, PIECE)
            links[:, STREAK].zero_()
            links[:, IDENTITY] = pieces
            states[at] = self._add_pieces(below, pieces)
            new = slice(first, self._elements.size)
            self._links[new] = links
            torch.index_select(self._pieces, 0, pieces, out=self._vectors[new])
        return states

    def token_bound(self, states: Tensor, tokens: Tensor) -> Tensor:
        first = tokens[:, 0]
        bounds = self._of_contexts(self._first_bound, states, first.clamp(min=0))
        return bounds.masked_fill_(first == NO_PIECE, 0.0)

    @cached_property
    def _later_bound(self) -> Bound:
        """The pieces that go on with a token are other ones than those that start it."""
        (inner,) = (~self._ends_token).nonzero(as_tuple=True)
        probes = self._pieces[inner[:: 1 + len(inner) // _N_PROBES]]
        old = [(torch.zeros_like(h[:1]), torch.zeros_like(c[:1])) for h, c in self._layers]
        new = [(h.repeat(len(probes), 1), c.repeat(len(probes), 1)) for h, c in old]
        below, contexts = inner.new_zeros(len(probes)), torch.empty_like(probes)
        self._stack.step(Rows(self._stack.input_gates(probes)), below, old, new, contexts)
        return self._softmax.bound(self._softmax.logits(contexts).softmax(1).sum(0))

    def token_logp(self, states: Tensor, tokens: Tensor, slack: Tensor | None = None) -> Tensor:
        logp = torch.zeros_like(tokens, dtype=self._exact, memory_format=torch.contiguous_format)
        size, readers = self._elements.size, torch.empty_like(tokens)
        readers[:, 0] = states
        wanted = tokens != NO_PIECE
        slack = None if slack is None else slack.clone()
        # Cells cost less than softmaxes, so a token is walked to its end on bounds alone.
        for place in range(1, tokens.shape[1]):
            going = wanted[:, place] if slack is None else wanted[:, place] & (slack >= 0)
            (at,) = going.nonzero(as_tuple=True)
            if not len(at):
                break
            before, pieces = tokens[at, place - 1 : place + 1].unbind(1)
            readers[at, place] = states = self._add_pieces(readers[at, place - 1], before)
            if slack is not None:
                bounds = self._of_contexts(self._later_bound, states, pieces)
                slack.index_add_(0, at, bounds.to(slack.dtype))
        if slack is not None:
            hopeless = ~(slack >= 0)
            wanted.masked_fill_(hopeless[:, None], False)
            logp[:, 0].masked_fill_(hopeless, LOG_ZERO)
        (at,) = wanted.T.flatten().nonzero(as_tuple=True)  # first pieces first, as neighbours
        logp.T.put_(at, self._piece_logp(readers.T.take(at), tokens.T.take(at)))
        self._elements.size = size  # the unfinished tokens were only needed for their scores
        return logp.sum(1)

    def _piece_logp(self, states: Tensor, pieces: Tensor) -> Tensor:
        softmax, normalisers = self._softmax, self._normalisers
        missing = states
        if not devices.waits_for_results(self.device):
            missing = states[normalisers.index_select(0, states).isnan()].unique_consecutive()
        if len(missing):
            totals = self._of_contexts(softmax.normaliser, missing)
            normalisers.index_copy_(0, missing, totals)
        logits = self._of_contexts(softmax.logit, states, pieces)
        return logits.sub_(normalisers.index_select(0, states)).clamp_(max=0)

    def sample(self, states: Tensor, keys: Tensor) -> Tensor:
        size, n_pieces = self._elements.size, len(self._pieces)
        tokens = states.new_full((len(states), _LONGEST_SAMPLE), NO_PIECE)
        at = torch.arange(len(states), device=self.device)
        for place in range(_LONGEST_SAMPLE):
            distinct, row = states.unique(return_inverse=True)
            row, order = row.sort(stable=True)
            at, states = at[order], states[order]
            for block in blocks(len(distinct), self._softmax.block):
                logits = self._softmax.logits(self._contexts.index_select(0, distinct[block]))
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
            states = self._add_pieces(pairs // n_pieces, pairs % n_pieces)[inverse]
        self._elements.size = size
        return tokens[:, : place + 1]
