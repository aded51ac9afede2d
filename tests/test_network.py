"""The waves and the arena against a plain RNNG, and against known answers."""

import json

import numpy as np
import pytest
import reference
import torch
from hypothesis import given
from reference import STRATEGIES, assert_match, forests, schedule, tiny, trees

import rnng
from decoding.protocol import SHIFT, Room, pad
from rnng.backend.products import dropout_mask
from rnng.models.network.arena.softmax import PieceSoftmax
from rnng.models.network.waves.loss import TreeLoss
from rnng.treebanks.trees import Leaf, Tree


def gradients(loss, network):
    return torch.autograd.grad(loss, list(network.parameters()), materialize_grads=True)


@pytest.mark.parametrize("sizes", [(6, 5, 2), (4, 7, 3), (5, 5, 1)])
@pytest.mark.parametrize("strategy", STRATEGIES)
@given(forest=forests)
def test_waves_match_stepping_on_loss_and_gradients(strategy, sizes, forest):
    model = tiny(strategy, *sizes)
    fast = TreeLoss(model.network)(schedule(model, forest)).total
    slow = sum(reference.nats(model, tree) for tree in forest)
    torch.testing.assert_close(fast, slow)
    torch.testing.assert_close(gradients(fast, model.network), gradients(slow, model.network))


def test_full_width_float32_matches_stepping():
    """Wide layers take another matrix product than narrow ones."""
    model = tiny("top_down", 128, 192)
    forest = list(reference.treebank("(A (B (X x) (X aby)) (A (X y)))\n" * 90))
    slow = 90 * reference.nats(model, forest[0])
    wanted = gradients(slow, model.network)
    fast = TreeLoss(model.network.float())(schedule(model, forest)).total
    assert fast.item() == pytest.approx(slow.item(), rel=1e-5)
    assert_match([got.double() for got in gradients(fast, model.network)], wanted, 1e-4)


@pytest.mark.parametrize("strategy", STRATEGIES)
@given(first=forests, second=forests)
def test_a_batch_leaves_nothing_to_the_next(strategy, first, second):
    model = tiny(strategy, 4, 7, 2)
    used = TreeLoss(model.network)
    with torch.inference_mode():  # as in validation
        used(schedule(model, first))
    gradients(used(schedule(model, first)).total * torch.nan, model.network)
    found, wanted = (
        gradients(loss(schedule(model, second)).total, model.network)
        for loss in (used, TreeLoss(model.network))
    )
    torch.testing.assert_close(found, wanted, atol=0, rtol=0)


def test_going_back_over_reused_buffers_is_refused():
    model = tiny("top_down")
    loss, batch = TreeLoss(model.network), schedule(model, reference.treebank("(A (X x) (X y))"))
    first, _ = loss(batch).total, loss(batch)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        first.backward()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_low_precision_keeps_the_loss_of_a_very_unlikely_piece(dtype):
    model = tiny("top_down")
    model.network.float().piece_bias.data[model.vocabulary.encode("x")[0]] = -200
    batch = schedule(model, reference.treebank("(A (X x) (X y))"))
    wanted = TreeLoss(model.network)(batch).total
    with torch.autocast("cpu", dtype):
        found = TreeLoss(model.network)(batch).total
    assert found.item() == pytest.approx(wanted.item(), rel=0.01)
    assert_match(gradients(found, model.network), gradients(wanted, model.network), 0.1)


@pytest.mark.parametrize("rate", [0.001, 0.3, 0.5, 0.9])
def test_dropout_has_its_rate_in_every_column_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    mask = dropout_mask(torch.empty(200_001, 4), rate)
    error = 4 * (rate * (1 - rate) / len(mask)) ** 0.5
    assert (mask == 0).float().mean(0).tolist() == pytest.approx([rate] * 4, abs=error)
    assert mask.mean().item() == pytest.approx(1, abs=error / (1 - rate))


def test_dropout_gradients_match_finite_differences():
    model = tiny("left_corner", dropout=0.4)
    batch = schedule(model, reference.treebank("(A (B (X x) (X aby)) (A (X y)))"))

    def loss():
        torch.manual_seed(1)
        return TreeLoss(model.network)(batch).total

    found = gradients(loss(), model.network)
    for parameter, gradient in zip(model.network.parameters(), found, strict=True):
        step = 1e-6 * torch.randn_like(parameter)
        before = loss().item()
        parameter.data += step
        assert loss().item() - before == pytest.approx((gradient * step).sum().item(), abs=1e-9)
        parameter.data -= step
    assert loss().item() != pytest.approx(TreeLoss(model.network).eval()(batch).total.item())


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_extreme_shapes_in_one_batch(strategy):
    chain, deep = Leaf("x"), Leaf("y")
    for _ in range(5):
        chain = Tree("A", [chain])
    for _ in range(150):
        deep = Tree("B", [Leaf("x"), deep])
    forest, model = [chain, deep, Tree("A", [Leaf("ax")] * 200)], tiny(strategy)
    together = TreeLoss(model.network)(schedule(model, forest)).total
    torch.testing.assert_close(together, sum(reference.nats(model, tree) for tree in forest))


@pytest.mark.parametrize("strategy", STRATEGIES)
@given(tree=trees)
@torch.no_grad()
def test_arena_matches_stepping(strategy, device, tree):
    model, device = tiny(strategy), torch.device(device)
    arena = model.arena(Room(2**20), device, torch.float64)
    state, stack = arena.start(), reference.Stack(model)
    no, yes = torch.tensor([[False], [True]], device=device)
    for action in reference.oracle(tree, strategy):
        logp = {a: p.item() for a, p in stack.action_logp().items()}
        wanted = [
            logp[a] if a in logp and stack.followed(a) else -np.inf for a in range(arena.n_actions)
        ]
        assert arena.actions(state, no)[0].tolist() == pytest.approx(wanted)
        if isinstance(action, str):
            token, (word_logp, stack) = (
                pad([model.vocabulary.encode(action)], device),
                stack.shift(action),
            )
            assert arena.token_logp(state, token).item() == pytest.approx(word_logp.item())
            slack = arena.token_bound(state, token) - word_logp.item()
            assert slack >= 0
            assert arena.token_logp(state, token, slack).item() == pytest.approx(word_logp.item())
            state = arena.keep(arena.shift(state, token))
        elif stack.ends(action):
            assert arena.actions(state, yes)[0, SHIFT].item() == pytest.approx(logp[action])
        else:
            state, stack = arena.push(state, state.new_tensor([action])), stack.push(action)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("offset", [0, -160, 160])
def test_bounds_hold_under_rounding(dtype, offset):
    torch.manual_seed(0)
    weight, bias = torch.randn(600, 32), torch.randn(600) + offset
    weight[512:] = 0  # so the common pieces hold nearly all the mass, and the bound is tight
    softmax = PieceSoftmax(weight.to(dtype), bias.to(dtype))
    contexts, pieces = torch.randn(5000, 32).to(dtype), torch.randint(600, (5000,))
    exact = softmax.logit(contexts, pieces) - softmax.normaliser(contexts)
    assert (softmax.bound(-torch.arange(600))(contexts, pieces) >= exact).all()


@pytest.mark.parametrize("strategy", STRATEGIES[:2])
@given(forest=forests)
def test_transitions_round_trip(strategy, forest):
    model = tiny(strategy)
    derivation, n_words = reference.derive(model, forest)
    whole_word = (derivation.actions != SHIFT) | model.vocabulary.ends_token[
        derivation.pieces.clip(0)
    ]
    actions = derivation.actions[whole_word].tolist()
    wanted = [a for tree in forest for a in reference.oracle(tree, strategy)]
    assert actions == [SHIFT if isinstance(a, str) else a for a in wanted]
    words = [a for a in wanted if isinstance(a, str)]
    assert n_words == len(words)
    assert model.strategy.build(actions, words, model.labels) == (forest, [])


@pytest.mark.parametrize(("strategy", "streak"), [("top_down", 5), ("left_corner", 4)])
def test_longest_streak(strategy, streak):
    bank = reference.treebank("(A (B (B (B (B (X ax))))) (X y)) (A (B (X x))) (A (A (X y) (X y)))")
    assert tiny(strategy).strategy.longest_streak(bank.symbols) == streak


@pytest.mark.parametrize(
    "name", ["english_top_down", "english_in_order", "small_top_down", "small_in_order"]
)
def test_expected_files(shared, device, name):
    model = rnng.load(shared / "checkpoints" / f"{name}.pt")
    for case in json.loads((shared / "checkpoints" / f"{name}.expected.json").read_bytes()):
        (tree,) = reference.treebank(case["tree"])
        words = [leaf.word for leaf in tree.leaves()]
        pieces = [[model.vocabulary.entries[i] for i in model.vocabulary.encode(w)] for w in words]
        assert pieces == case["tokens"]
        nats = TreeLoss(model.network)(schedule(model, [tree]))
        assert nats.actions.sum().item() == pytest.approx(case["structure_nats"], abs=1e-3)
        by_word = [part.sum().item() for part in nats.pieces.split(list(map(len, pieces)))]
        assert by_word == pytest.approx(case["word_nats"], abs=1e-3)
        for row in case["beam"]:
            beam = rnng.Beam(row["k"], row["action_beam"], row["fast_track"])
            table = rnng.surprisal(model, " ".join(words), beam, tokenize=False, device=device)
            assert list(table["surprisal_bits"]) == pytest.approx(row["surprisal_bits"], abs=1e-3)
