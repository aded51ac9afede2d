"""Stimuli that are read once, for several calls."""

from dataclasses import replace
from typing import Any

from rnng.logs import show_logs
from rnng.signatures import Signature
from rnng.stimuli import forms
from rnng.stimuli.sentences import Layout, Stimuli
from rnng.stimuli.sources import Source, input_files, read_source


def _read_stimuli(source: Source, *, layout: Layout) -> Stimuli:
    read = input_files(source) if isinstance(source, str) else read_source(source)
    stimuli = forms.read_stimuli(read, layout)
    return replace(stimuli, files=read) if isinstance(read, list) else stimuli


_SIGNATURE = Signature(_read_stimuli, "read_stimuli")


def read_stimuli(*arguments: Any, **options: Any) -> Stimuli:
    """Stimuli from files or a DataFrame, which any task takes in place of those."""
    show_logs(unless_configured=True)
    return _read_stimuli(**_SIGNATURE.grouped(_SIGNATURE.values(arguments, options)))


vars(read_stimuli)["__signature__"] = _SIGNATURE.flat
