"""SyntaxGym test suites (Gauthier et al. 2020), read from JSON."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from rnng.errors import InputError, require_choice
from rnng.files import File, composed
from rnng.stimuli import formulas

METRICS = ("sum", "mean", "median", "range", "max", "min")


class Region(NamedTuple):
    number: int
    name: str
    text: str


@dataclass
class Suite:
    name: str
    metric: str
    predictions: list[formulas.Formula]
    sentences: dict[tuple[str, str], list[Region]]  # by item and condition
    readings: str | None  # as the option of that name takes them

    @property
    def critical_region(self) -> int | None:
        """The first region that the first prediction looks at."""
        atoms = self.predictions[0].atoms if self.predictions else []
        return formulas.region_and_condition(atoms[0])[0] if atoms else None


def read_suite(file: File, encoding: str | None = None) -> Suite:
    text, path = file.text(encoding), file.path
    try:
        return _suite(json.loads(text), path.stem)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not a SyntaxGym suite ({cause}): check the JSON.") from None


def _suite(fields: dict[str, Any], file_name: str) -> Suite:
    meta, names = fields.get("meta") or {}, fields.get("region_meta") or {}
    metric = meta.get("metric") or "sum"
    require_choice("metric", metric, METRICS)
    sentences = {}
    for item in fields["items"]:
        for condition in item["conditions"]:
            key = (str(item["item_number"]), str(condition["condition_name"]))
            if key in sentences:
                raise InputError("Item {} has the condition {} twice: remove one.".format(*key))
            texts = sorted(
                (int(r["region_number"]), r["content"] or "") for r in condition["regions"]
            )
            sentences[key] = [
                Region(n, names.get(str(n), str(n)), composed(text.strip())) for n, text in texts
            ]
    if not sentences:
        raise InputError("The suite has no items: add some.")
    written = [p if isinstance(p, str) else p["formula"] for p in fields.get("predictions", [])]
    predictions = [formulas.prediction(text) for text in written]
    return Suite(
        str(meta.get("name") or file_name), metric, predictions, sentences, meta.get("readings")
    )
