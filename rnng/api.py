"""The Python API. `options` are the command line's: noise, runs, seed, device, precision,
memory_gib, tokenize and split."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from decoding.beam import Beam
from decoding.noise import DeletionNoise, EditNoise
from decoding.particles import ParticleFilter
from rnng.errors import InputError
from rnng.files import PathLike
from rnng.models.loading import load
from rnng.models.model import Model
from rnng.stimuli import sentences as stimuli
from rnng.stimuli.sentences import Layout, Source, Stimuli
from rnng.studies import effects as _effects
from rnng.studies import parsing
from rnng.studies.parser import Exact, Parser
from rnng.studies.surprisal import read
from rnng.studies.syntaxgym import accuracy

__all__ = ["Beam", "DeletionNoise", "EditNoise", "Exact", "InputError", "ParticleFilter", "load"]
__all__ += ["effects", "generate", "parse", "read_stimuli", "surprisal", "syntaxgym", "train"]

Decoder = Beam | ParticleFilter | Exact | None
Sentences = str | Sequence[str] | Stimuli


def _parser(model: Model | PathLike, decoder: Decoder, options: dict[str, Any]) -> Parser:
    return Parser(model if isinstance(model, Model) else load(model), decoder or Beam(), **options)


def _stimuli(sentences: Sentences) -> Stimuli:
    names_file = isinstance(sentences, str) and Path(sentences).suffix and os.path.isfile(sentences)
    if names_file or isinstance(sentences, pd.DataFrame | Path):
        raise InputError("Give strings, such as frame['sentence'], or rnng.read_stimuli(path).")
    return sentences if isinstance(sentences, Stimuli) else Stimuli.of(sentences)


def read_stimuli(source: Source, **layout: Any) -> Stimuli:
    """Stimulus files. `layout`: column, regions, region, critical, count_from, sheet, encoding."""
    return stimuli.read_stimuli(source, Layout(**layout))


def surprisal(
    model: Model | PathLike,
    sentences: Sentences,
    decoder: Decoder = None,
    *,
    level: str = "word",
    per_run: bool = False,
    end: bool = False,
    state: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """A row for each word, with its `surprisal_bits`."""
    reading = read(_parser(model, decoder, options), _stimuli(sentences), end, state)
    return reading.table(level, per_run)


def parse(
    model: Model | PathLike, sentences: Sentences, decoder: Decoder = None, **options: Any
) -> pd.DataFrame:
    """A row for each sentence, with its best `tree`."""
    return parsing.parse(_parser(model, decoder, options), _stimuli(sentences))


def generate(
    model: Model | PathLike, n: int = 10, prefix: str | None = None, **options: Any
) -> pd.DataFrame:
    """n sampled sentences, each with its `tree`."""
    return parsing.generate(_parser(model, None, options), n, prefix)


def syntaxgym(
    model: Model | PathLike, source: Source, decoder: Decoder = None, **options: Any
) -> pd.DataFrame:
    """A row for each suite, with its `accuracy`, and then the mean."""
    return accuracy(_parser(model, decoder, options), read_stimuli(source))


def effects(
    table: pd.DataFrame, measure: str = "surprisal_bits", seed: int = 0, **design: Any
) -> pd.DataFrame:
    """Contrasts in a table from `surprisal`. `design`: item, condition, by, contrast, spillover."""
    return _effects.effects(table, _effects.Design(**design), measure, seed)


def train(*arguments: str) -> Path:
    """Train as `train.py` does with these `name=value` arguments. Returns the model's folder."""
    from rnng.cli.settings import resolve, split_arguments
    from rnng.training.run import train as run

    return run(resolve("train", split_arguments(arguments)))
