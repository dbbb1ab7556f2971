"""Finds the edges of a large picture, without holding any step between the picture and the result.

The steps are a blur, two gradients, their length, and a maximum that thickens the lines. Run one by
one, each would write four bytes for every pixel. Roost rolls them into one kernel.
"""

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import roost

BRIGHTNESS = np.array([0.299, 0.587, 0.114], np.float32).reshape(1, 3, 1, 1)
BLUR = np.array([1, 4, 6, 4, 1], np.float32) / 16
SOBEL = np.outer([1, 2, 1], [-1, 0, 1]).astype(np.float32)


def edge_graph() -> roost.Graph:
    g = roost.Graph()
    picture = g.input("picture", "uint8", ["height", "width", 3])
    planes = g.op("Transpose", picture, perm=[2, 0, 1])[None].astype("float32")
    grey = g.op("Conv", planes, BRIGHTNESS)
    smooth = g.op("Conv", grey, BLUR.reshape(1, 1, 5, 1), pads=[2, 0, 2, 0])
    smooth = g.op("Conv", smooth, BLUR.reshape(1, 1, 1, 5), pads=[0, 2, 0, 2])
    across = g.op("Conv", smooth, SOBEL[None, None], pads=[1, 1, 1, 1])
    down = g.op("Conv", smooth, SOBEL.T[None, None], pads=[1, 1, 1, 1])
    slope = g.op("Sqrt", across * across + down * down)
    thick = g.op("MaxPool", slope, kernel_shape=[3, 3], pads=[1, 1, 1, 1])
    g.output("edges", g.op("Min", thick, 255).astype("uint8")[0, 0])
    return g


def rings(side: int) -> NDArray[np.uint8]:
    """A picture of coloured rings."""
    y, x = np.ogrid[:side, :side]
    ring = (np.hypot(y - side / 2, x - side / 2, dtype=np.float32) // 64 % 4).astype(np.uint8)
    colours = np.array([[20, 30, 90], [240, 200, 40], [200, 40, 60], [250, 250, 250]], np.uint8)
    return np.asarray(colours[ring])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path, help="default: rings, 4096 pixels wide")
    parser.add_argument("--out", type=Path, help="where to save the edges")
    options = parser.parse_args()
    if options.picture:
        with Image.open(options.picture) as image:
            inputs = {"picture": np.asarray(image.convert("RGB"))}
    else:
        inputs = {"picture": rings(4096)}

    with roost.open(":memory:") as db:
        db.put_graph("edges", edge_graph())
        print(db.explain("edges", inputs, profile=True))
        edges = np.asarray(db.run("edges", inputs)["edges"])
    print(f"{np.mean(edges > 64):.1%} of {edges.size:,} pixels are on an edge.")
    if options.out:
        Image.fromarray(edges).save(options.out)


if __name__ == "__main__":
    main()
