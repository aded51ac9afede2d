"""From `hf:NAME`, `hf:NAME@REVISION` or a folder to a model. No code of the model's own is run."""

import hashlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch

from rnng.errors import InputError
from rnng.files import sha256
from rnng.models.pretrained.model import Pretrained

CONFIG = "config.json"
_SAFE: dict[str, Any] = {"trust_remote_code": False}
# A model's configuration could otherwise name a kernel on the hub, which would be fetched and run.
_BUILT_IN = dict.fromkeys(["attn_implementation", "experts_implementation"])


def load(name: str) -> Pretrained:
    if not importlib.util.find_spec("transformers"):
        raise InputError("Hugging Face models need one more package: pip install transformers")
    os.environ.setdefault("USE_HUB_KERNELS", "NO")  # some architectures would download kernels
    import transformers

    try:
        with _quiet(transformers.logging):
            source, where, paths = _locate(name)
            tokenizer = transformers.AutoTokenizer.from_pretrained(source, **where, **_SAFE)
            causal: Any = transformers.AutoModelForCausalLM
            network, report = causal.from_pretrained(
                source, dtype=torch.float32, output_loading_info=True, **where, **_SAFE, **_BUILT_IN
            )
            model = Pretrained(name, network.eval(), tokenizer)
    except InputError:
        raise
    except Exception as error:  # the hub, its HTTP client and each file format have their own
        cause = " ".join(str(error).split())[:300]
        if "trust_remote_code" in str(error):
            cause = "it needs code of its own, which is never run here"
        raise InputError(f"Cannot load {name} as a causal language model: {cause}") from None
    if report["missing_keys"]:  # transformers has filled them with random numbers
        raise InputError(f"{name} lacks weights such as {min(report['missing_keys'])}.")
    model.paths, model.facts = paths, {"transformers": transformers.__version__}
    if paths:
        model.sha256 = sha256(" ".join(map(_file_hash, paths)).encode())
    else:
        model.facts["model_revision"] = where["revision"]
        model.sha256 = sha256(f"{source}@{where['revision']}".encode())
    return model


def _locate(name: str) -> tuple[str, dict[str, Any], list[Path]]:
    """The name to load, the options that pin it to one state, and its files if it is a folder."""
    from transformers.utils import cached_file

    folder = Path(name).expanduser()
    if folder.is_dir() or name.startswith((".", "~")) or folder.is_absolute():
        if not (folder / CONFIG).is_file():
            raise InputError(f"There is no {folder / CONFIG}: give the folder of a saved model.")
        files = sorted(path for path in folder.iterdir() if path.is_file())
        return os.fspath(folder), {"local_files_only": True}, files
    repository, _, revision = name.partition("@")
    config = cached_file(repository, CONFIG, revision=revision or None)
    # The hub's cache names each snapshot's folder by its commit.
    return repository, {"revision": Path(config or "").parent.name}, []


def _file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    """Its reports on loading would bury ours. A terminal still shows a download's progress."""
    with ExitStack() as stack:
        stack.callback(logging.set_verbosity, logging.get_verbosity())
        logging.set_verbosity_error()
        if logging.is_progress_bar_enabled() and not sys.stderr.isatty():
            stack.callback(logging.enable_progress_bar)
            logging.disable_progress_bar()
        yield
