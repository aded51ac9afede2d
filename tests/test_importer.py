"""A tiny checkpoint in rnng-pytorch's layout, made here from PyTorch's own layers."""

import sys
import types

import pytest
import torch
from reference import schedule, treebank
from torch import nn

import rnng
from rnng.models.network.waves.loss import TreeLoss

WORDS, WIDTH, HIDDEN = ["<pad>", "<unk>", "dogs", "bark"], 6, 5
ACTIONS = ["<pad>", "SHIFT", "REDUCE", "NT(S)", "NT(NP)"]


def pickled_as(name, monkeypatch, **state):
    module, kind = name.split(".")
    monkeypatch.setitem(sys.modules, module, types.ModuleType(module))
    setattr(sys.modules[module], kind, type(kind, (), {"__module__": module}))
    instance = getattr(sys.modules[module], kind)()
    vars(instance).update(state)
    return instance


@torch.no_grad()
def test_an_imported_model_computes_what_its_layers_do(tmp_path, monkeypatch):
    torch.manual_seed(0)
    layers = {
        "emb.0": nn.Embedding(len(WORDS), WIDTH),
        "rnng.nt_emb.0": nn.Embedding(2, WIDTH),
        "rnng.initial_emb.0": nn.Embedding(1, WIDTH),
        "rnng.stack_rnn.lstm.0": nn.LSTMCell(WIDTH, HIDDEN),
        "rnng.output.1": nn.Linear(HIDDEN, WIDTH),
        "rnng.composition.rnn": nn.LSTM(WIDTH, WIDTH, bidirectional=True),
        "rnng.composition.output.1": nn.Linear(2 * WIDTH, WIDTH),
        "action_mlp": nn.Linear(WIDTH, len(ACTIONS)),
        "vocab_mlp": nn.Linear(WIDTH, len(WORDS)),
    }
    words, labels, start, stack, context, composer, composed, action, vocabulary = layers.values()
    vocabulary.weight = words.weight
    words_state = {
        "i2w": WORDS,
        "specials": ["<unk>"],
        "unkmethod": "unk",
        "w2c": {"dogs": 2, "bark": 1},
    }
    checkpoint = {
        "args": {
            "strategy": "top_down",
            "fixed_stack": True,
            "w_dim": WIDTH,
            "h_dim": HIDDEN,
            "num_layers": 1,
        },
        "prepro_args": {},
        "vocab": pickled_as("data.Vocabulary", monkeypatch, **words_state),
        "action_dict": pickled_as("action_dict.TopDownActionDict", monkeypatch, i2a=ACTIONS),
        "model_state_dict": {
            f"{p}.{k}": x for p, layer in layers.items() for k, x in layer.state_dict().items()
        },
    }
    torch.save(checkpoint, tmp_path / "peer.pt")

    # (S (NP dogs) bark …, with the actions that are legal at each step.
    label, dogs = labels.weight[1], words.weight[2]
    ends = [
        composer(torch.stack(order))[1][0][i]
        for i, order in enumerate([(label, dogs), (dogs, label)])
    ]
    states = [stack(start.weight[0])]
    for vector, under in [
        (labels.weight[0], 0),
        (label, 1),
        (dogs, 2),
        (composed(torch.cat(ends)).relu(), 1),
    ]:
        states.append(stack(vector, states[under]))
    contexts = [context(hidden).relu() for hidden, _ in states]
    steps = [([3, 4], 3), ([1, 3, 4], 4), ([1, 3, 4], 1), ([1, 2, 3, 4], 2), ([1, 2, 3, 4], 1)]
    wanted = [
        -action(c)[legal].log_softmax(0)[legal.index(a)]
        for c, (legal, a) in zip(contexts, steps, strict=True)
    ]
    wanted_words = [
        -vocabulary(contexts[step]).log_softmax(0)[word] for step, word in [(2, 2), (4, 3)]
    ]

    model = rnng.load(tmp_path / "peer.pt")
    nats = TreeLoss(model.network)(schedule(model, treebank("(S (NP (N dogs)) (V bark))")))
    assert nats.actions[:5].tolist() == pytest.approx(torch.stack(wanted).tolist(), abs=1e-5)
    assert nats.pieces.tolist() == pytest.approx(torch.stack(wanted_words).tolist(), abs=1e-5)
    assert list(rnng.surprisal(model, "dogs purr")["tokens"]) == ["dogs", "<unk>"]
