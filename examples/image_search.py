"""Finds the pictures in a folder that are most like a given one.

The client only decodes files. Resizing, normalising, the network and the search are one graph,
which takes bytes of any height and width.
"""

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

import pretrained
import roost

SIDE = 224
# Of the pictures that the network was trained on, for each colour.
MEAN = np.array([0.485, 0.456, 0.406], np.float32).reshape(3, 1, 1)
SPREAD = np.array([0.229, 0.224, 0.225], np.float32).reshape(3, 1, 1)


def store_graphs(db: roost.Client, k: int) -> None:
    db.put_graph("resnet18", pretrained.onnx_file("resnet18"))

    g = roost.Graph()
    picture = g.input("picture", "uint8", ["height", "width", 3])
    planes = g.op("Transpose", picture, perm=[2, 0, 1]).astype("float32")
    small = g.op("Resize", planes, None, None, [3, SIDE, SIDE], mode="linear", antialias=1)
    scores = g.call("resnet18", pixels=((small / 255 - MEAN) / SPREAD)[None])["output"]
    g.output("vector", scores - scores.mean())
    db.put_graph("describe", g)

    g = roost.Graph()
    vector = g.call("describe", picture=g.input("picture"))["vector"]
    ids, distances = g.search("pictures", vector, k=k)
    g.output("ids", ids[0])
    g.output("distances", distances[0])
    db.put_graph("find", g)


def read(path: Path) -> dict[str, NDArray[np.uint8]]:
    with Image.open(path) as image:
        upright = ImageOps.exif_transpose(image) or image
        return {"picture": np.asarray(upright.convert("RGB"))}


def find(folder: Path, query: Path, k: int = 5) -> list[tuple[Path, float]]:
    readable = {end for end, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    files = sorted(path for path in folder.rglob("*") if path.suffix.lower() in readable)
    if not files:
        raise SystemExit(f"There are no pictures in {str(folder)!r}.")
    with roost.open(":memory:") as db:
        store_graphs(db, min(k, len(files)))
        table = db.create_table("pictures", dim=1000, metric="cosine")
        for row, path in enumerate(files):
            table.upsert([row], db.run("describe", read(path))["vector"])
        hits = db.run("find", read(query))
    ids, distances = np.asarray(hits["ids"]), np.asarray(hits["distances"])
    return [(files[row], float(distance)) for row, distance in zip(ids, distances, strict=True)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("query", type=Path, help="a picture")
    for path, distance in find(**vars(parser.parse_args())):
        print(f"{distance:.3f}  {path}")
