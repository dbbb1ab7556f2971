"""Pretrained models as ONNX files: as the Hugging Face hub has them, or as PyTorch exports them."""

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "roost", "models")
TEXT_MODELS = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "distilbert": "distilbert/distilbert-base-uncased",
}
IMAGE_MODELS = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "dinov2": "facebook/dinov2-small",
}


def example_inputs(name: str, batch: int, size: int) -> dict[str, NDArray[Any]]:
    """Seeded images of `size` by `size`, or texts of which all but the first have padding."""
    rng = np.random.default_rng([batch, size])
    if name in IMAGE_MODELS:
        return {"pixels": rng.standard_normal((batch, 3, size, size), np.float32)}
    lengths = np.append(size, rng.integers(1, size + 1, batch - 1))
    mask = (np.arange(size) < lengths[:, None]).astype(np.int64)
    inputs = {"input_ids": rng.integers(1000, 30000, mask.shape) * mask, "attention_mask": mask}
    return inputs | ({"token_type_ids": np.zeros_like(mask)} if name == "minilm" else {})


def torch_model(name: str, trained: bool = True) -> Any:
    """Takes `example_inputs` in order, and gives one tensor. Untrained, it needs no download."""
    import timm
    import torch
    import transformers

    repository = (TEXT_MODELS | IMAGE_MODELS)[name]
    if repository.startswith("timm/"):
        return timm.create_model(repository.removeprefix("timm/"), pretrained=trained).eval()
    if trained:
        encoder = transformers.AutoModel.from_pretrained(repository)
    elif name == "minilm":
        sizes = {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 6}
        encoder = transformers.BertModel(transformers.BertConfig(**sizes))
    else:
        raise ValueError(f"{name} comes only with its weights")
    keywords = list(example_inputs(name, 1, 1)) if name in TEXT_MODELS else ["pixel_values"]

    def forward(self: Any, *inputs: Any) -> Any:
        return self.encoder(**dict(zip(keywords, inputs, strict=True))).last_hidden_state

    model = type("LastState", (torch.nn.Module,), {"forward": forward})()
    model.encoder = encoder
    return model.eval()


def export(name: str, model: Any, path: Path, dtype: str = "float32") -> None:
    """Leaves the batch size open, and a text's length."""
    import torch

    inputs = example_inputs(name, 2, 224 if name in IMAGE_MODELS else 16)
    kind = getattr(torch, dtype)
    tensors = [torch.from_numpy(each) for each in inputs.values()]
    tensors = [each.to(kind) if each.is_floating_point() else each for each in tensors]
    axes = {0: torch.export.Dim("batch", max=4096)}
    if name in TEXT_MODELS:
        axes[1] = torch.export.Dim("tokens", max=512)
    shapes = torch.export.ShapesCollection()
    for tensor in tensors:
        shapes[tensor] = axes
    model, arguments = model.to(kind), tuple(tensors)
    torch.onnx.export(
        model,
        arguments,
        path,
        input_names=list(inputs),
        output_names=["output"],
        dynamic_shapes=shapes.dynamic_shapes(model, arguments),
        verbose=False,
    )


def onnx_file(name: str, dtype: str = "float32") -> Path:
    """Downloads or exports the model, once."""
    if (name, dtype) == ("minilm", "float32"):
        import huggingface_hub

        return Path(huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    path = CACHE / f"{name}-{dtype}" / "model.onnx"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        # The weights go to a second file, so the folder appears whole or not at all.
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            staged = Path(folder, "staged")
            staged.mkdir()
            export(name, torch_model(name), staged / path.name, dtype)
            staged.replace(path.parent)
    return path
