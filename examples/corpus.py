"""Real embeddings: descriptions of Debian packages from apt's lists, through all-MiniLM-L6-v2."""

import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import roost

MODEL = "Xenova/all-MiniLM-L6-v2"
ROWS = 30_000
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "roost", "packages.npz")
# Half of Debian is parts of other packages, whose descriptions repeat each other.
PARTS = re.compile(r"^(lib(?!re)|golang-|node-)|-(dev|doc|dbg|data|common|cross|l10n.*)$")


class Encoder:
    """Stores all-MiniLM-L6-v2 in a node, with a graph "embed" that gives a unit vector for a text.

    The model comes from the Hugging Face hub and is cached.
    """

    def __init__(self, db: roost.Client) -> None:
        # Imported here so that reading the cache needs neither.
        import huggingface_hub
        import tokenizers

        vocabulary = huggingface_hub.hf_hub_download(MODEL, "tokenizer.json")
        self._tokenizer = tokenizers.Tokenizer.from_file(vocabulary)
        self._tokenizer.enable_padding()  # To the longest text, instead of a fixed length.
        self._db = db
        db.put_graph("minilm", huggingface_hub.hf_hub_download(MODEL, "onnx/model.onnx"))
        g = roost.Graph()
        ids, mask = g.input("ids", "int64", ["n", "t"]), g.input("mask", "int64", ["n", "t"])
        states = g.call("minilm", input_ids=ids, attention_mask=mask, token_type_ids=ids * 0)
        sums = (states["last_hidden_state"] * mask.astype("float32")[..., None]).sum(axis=1)
        g.output("vector", sums / (sums * sums).sum(axis=1, keepdims=True).sqrt())
        db.put_graph("embed", g)

    def tokens(self, texts: list[str]) -> dict[str, NDArray[np.int64]]:
        """The inputs of "embed"."""
        encoded = self._tokenizer.encode_batch(texts)
        return {
            "ids": np.array([each.ids for each in encoded]),
            "mask": np.array([each.attention_mask for each in encoded]),
        }

    def __call__(self, texts: list[str]) -> NDArray[np.float32]:
        return np.asarray(self._db.run("embed", self.tokens(texts))["vector"])


def read_packages() -> list[dict[str, str]]:
    """The first `ROWS` packages that apt knows, programs before libraries."""
    lists = subprocess.check_output(["apt-cache", "dumpavail"], encoding="utf-8", errors="replace")
    field = re.compile(r"^(Package|Section|Description)(?:-\w\w)?: (.*)$", re.MULTILINE)
    stanzas = (dict(field.findall(stanza)) for stanza in lists.split("\n\n"))
    packages = {each["Package"]: each for each in stanzas if len(each) == 3}
    if len(packages) < ROWS:
        raise SystemExit(f"apt lists only {len(packages)} packages; run `apt-get update` first")
    names = sorted(packages, key=lambda name: (bool(PARTS.search(name)), name))
    return [packages[name] for name in names[:ROWS]]


def embed_packages() -> None:
    """Fills the cache."""
    from tqdm import tqdm

    # In order of length, a batch has little padding.
    packages = sorted(read_packages(), key=lambda each: len(each["Description"]))
    texts = [each["Description"] for each in packages]
    batch = 50
    starts = tqdm(range(0, ROWS, batch), "Embedding, once", unit="", unit_scale=batch)
    with roost.open(":memory:") as db:
        encode = Encoder(db)
        vectors = np.concatenate([encode(texts[start : start + batch]) for start in starts])
    order = np.random.default_rng(0).permutation(ROWS)
    CACHE.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE.parent) as folder:
        np.savez(
            Path(folder, CACHE.name),
            vectors=vectors[order],
            name=[packages[row]["Package"] for row in order],
            section=[packages[row]["Section"] for row in order],
            description=[texts[row] for row in order],
        )
        Path(folder, CACHE.name).replace(CACHE)


def load() -> dict[str, NDArray[Any]]:
    """`vectors`, and each row's `name`, `section` and `description`."""
    if not CACHE.exists():
        embed_packages()
    with np.load(CACHE) as arrays:
        return dict(arrays)
