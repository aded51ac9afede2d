"""Hugging Face models: tiny ones made here, and GPT-2 where it can be had."""

import json
import math
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import rnng
from rnng.backend import choice

transformers = pytest.importorskip("transformers")
tokenizers = pytest.importorskip("tokenizers")

TEXTS = ["The owl saw us. It left", "The owl saw them.", "The owls", "We saw 😀 <end> too"]
SHAPE = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}


def save(folder, kind, **options):
    """A random model. GPT-2's pieces carry their space, and Llama's mark a text's start too."""
    if kind == "llama":
        pieces = tokenizers.SentencePieceBPETokenizer(unk_token="<end>")
    else:
        pieces = tokenizers.ByteLevelBPETokenizer()
    pieces.train_from_iterator(TEXTS * 2, 270, special_tokens=["<end>"], show_progress=False)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=pieces._tokenizer, eos_token="<end>"
    )
    torch.manual_seed(0)
    options = SHAPE | {"vocab_size": len(tokenizer), "initializer_range": 0.3} | options
    config = transformers.AutoConfig.for_model(kind, bos_token_id=0, eos_token_id=0, **options)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return f"hf:{folder}"


@torch.no_grad()
def prefix_bits(model, words, then):
    """Of these words and then a boundary, the text's end or anything, from one plain call."""
    ids = model.tokenizer(" ".join(words), add_special_tokens=False, split_special_tokens=True)
    ids = [0, *ids["input_ids"]]
    p = model.network(torch.tensor([ids])).logits[0].double().softmax(1)
    names = model.tokenizer.convert_ids_to_tokens(range(p.shape[1]))
    spaces = "▁ĠĊĉċČč" + "ĜĝĞğ"  # the last four are ASCII's separators
    boundary = [i for i, name in enumerate(names) if i == 0 or name[0] in spaces]
    after = {"boundary": p[-1, boundary].sum(), "end": p[-1, 0], "anything": 1}[then]
    return -math.log2(p[range(len(ids) - 1), ids[1:]].prod() * after)


@pytest.mark.parametrize("kind", ["gpt2", "llama", "bloom"])
def test_words_include_their_end(tmp_path, kind, monkeypatch, device):
    monkeypatch.setattr(choice, "_failed", set())
    model = rnng.load(save(tmp_path, kind))
    texts = TEXTS[:3] if kind == "llama" else TEXTS
    table = rnng.surprisal(model, texts, end=True, device=device)
    # BLOOM takes no positions, so it must fail the trial of shared prefixes.
    assert ("shared prefixes" in table.provenance["backend"]) == (kind != "bloom")
    plain = rnng.surprisal(model, texts, word_end=False, device="cpu")
    for number, words in enumerate(map(str.split, texts), 1):
        totals = [prefix_bits(model, words[:n], "boundary") for n in range(len(words) + 1)]
        if kind != "llama":
            totals[0] = -math.log2(1 - 2 ** -totals[0])
        wanted = np.diff([*totals, prefix_bits(model, words, "end")])
        found = table.query(f"sentence_id == {number}")["surprisal_bits"]
        np.testing.assert_allclose(found, wanted, atol=1e-3)
        sums = [prefix_bits(model, words[:n], "anything") for n in range(len(words) + 1)]
        found = plain.query(f"sentence_id == {number}")["surprisal_bits"]
        np.testing.assert_allclose(found, np.diff(sums), atol=1e-3)


def test_a_window_slides_over_a_long_text(tmp_path):
    model = rnng.load(save(tmp_path, "gpt2", max_position_embeddings=8))
    words = ["The", *np.random.default_rng(0).choice(["owl", "saw"], 1100)]
    ids = torch.tensor([0, *model.tokenizer(" ".join(words))["input_ids"]])
    assert len(ids) == len(words) + 1
    found = rnng.surprisal(model, [" ".join(words)], word_end=False)["surprisal_bits"]
    for place in (1, 7, 8, 11, 12, 13, 1101):
        context = ids[max(0, place // 4 * 4 - 4) : place]
        logp = model.network(context[None]).logits[0, -1].log_softmax(0)[ids[place]].item()
        assert found[place - 1] == pytest.approx(-logp / math.log(2), abs=1e-3)
    at_seam = rnng.surprisal(model, [" ".join(words[:8])])["surprisal_bits"][7]
    p = model.network(ids[None, 4:9]).logits[0].softmax(1)
    boundary = p[:, model._is_boundary].sum(1)
    assert 2**-at_seam == pytest.approx((p[3, ids[8]] * boundary[4] / boundary[3]).item(), rel=1e-3)
    short, long = (rnng.surprisal(model, [" ".join(words[:n])]) for n in (11, 30))
    np.testing.assert_allclose(short["surprisal_bits"], long["surprisal_bits"][:11], atol=1e-3)


def test_what_would_give_wrong_numbers_or_run_code_is_refused(evaluate, monkeypatch):
    def error(name):
        return evaluate.error("input=demo", f"model={name}")

    assert "left to right" in error(save("bert", "bert", intermediate_size=8))
    name, config = save("m", "gpt2"), Path("m/config.json")
    assert "builds no trees" in evaluate.error("input=demo", f"model={name}", "decoder.k=3")
    assert (
        rnng.load("m").sha256
        == rnng.load(name).sha256
        != rnng.load(save("b", "gpt2", hidden_size=8)).sha256
    )
    settings = json.loads(config.read_bytes())
    config.write_text(json.dumps(settings | {"n_layer": 3}))
    assert "lacks weights" in error(name)
    config.write_text(json.dumps(settings | {"attn_implementation": "kernels-community/x"}))
    with monkeypatch.context() as patch:
        patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        assert rnng.load(name).network.config._attn_implementation == "sdpa"
    Path("m/own.py").write_text("open('ran', 'w')")
    own = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    config.write_text(json.dumps(settings | {"model_type": "own", "auto_map": own}))
    assert "never run" in error(name) and not Path("ran").exists()
    assert "no missing/config.json" in error("hf:./missing")
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert "pip install transformers" in error(name)


def test_gpt2_gives_the_known_values(gpt2):
    text = ["While the girl painted the fence fell over."]
    plain = [9.579, 2.934, 12.901, 13.895, 3.028, 10.803, 11.481, 12.626]
    found = rnng.surprisal(gpt2, text, word_end=False)["surprisal_bits"]
    assert found.tolist() == pytest.approx(plain, abs=1e-3)
    table = rnng.surprisal(gpt2, text)
    with_end = [2.93, 13.12, 13.69, 3.01, 11.10, 11.54]
    assert table["surprisal_bits"][1:-1].tolist() == pytest.approx(with_end, abs=0.006)
    assert len(table.provenance["model_revision"]) == 40


def test_a_comma_in_a_region_of_its_own_is_read_as_it_is_written(tmp_path):
    model, texts = rnng.load(save(tmp_path, "gpt2")), ["We saw, it left.", "We saw , it left ."]
    joined, apart = rnng.surprisal(model, texts).groupby("sentence_id")["surprisal_bits"].agg(list)
    assert joined == pytest.approx(
        [apart[0], apart[1] + apart[2], apart[3], sum(apart[4:])], abs=1e-3
    )
    as_typed = rnng.surprisal(model, texts[1:], tokenize=False)["surprisal_bits"]
    assert abs(as_typed.sum() - sum(joined)) > 1
