"""Filters live audio as it arrives, and watches the loudness of its last second.

A stream takes the hiss out of 48 kHz audio and brings it down to 16 kHz, 10 ms at a time. A ring
keeps the last second of the result on the device, where a second graph measures it.
"""

import numpy as np
from numpy.typing import NDArray

import roost

RATE, CHUNK, DOWN = 48_000, 480, 3


def low_pass(cutoff_hz: float, taps: int = 121) -> NDArray[np.float32]:
    response = np.sinc(2 * cutoff_hz / RATE * (np.arange(taps) - taps // 2)) * np.hamming(taps)
    return np.asarray(response / response.sum(), np.float32)


def filter_graph(taps: NDArray[np.float32]) -> roost.Graph:
    g = roost.Graph()
    x = g.input("x", "float32", [1, 1, "t"])
    half = len(taps) // 2
    smooth = g.op("Conv", x, taps.reshape(1, 1, -1), strides=[DOWN], pads=[half, half])
    g.output("y", g.op("Tanh", smooth))  # A soft limiter.
    return g


def loudness_graph(ring: str) -> roost.Graph:
    g = roost.Graph()
    samples = g.key(ring)
    g.output("rms", (samples * samples).mean().sqrt())
    return g


def main() -> None:
    seconds = np.arange(3 * RATE) / RATE
    hiss = np.random.default_rng(0).normal(0, 0.1, len(seconds))
    audio = (seconds / 4 * np.sin(2 * np.pi * 440 * seconds) + hiss).astype(np.float32)
    taps = low_pass(4000)

    with roost.open(":memory:") as db:
        db.put_graph("filter", filter_graph(taps))
        db.put_graph("loudness", loudness_graph("audio"))
        ring = db.create_ring("audio", capacity=RATE // DOWN)
        parts = []
        with db.open_stream("filter", axis=2) as stream:
            for number, chunk in enumerate(audio.reshape(-1, 1, 1, CHUNK), 1):
                parts.append(stream.push({"x": chunk})["y"].ravel())
                ring.append(parts[-1])
                if number * CHUNK % RATE == 0:
                    print(f"Second {number * CHUNK // RATE}: RMS {db.run('loudness')['rms']:.2f}")
            parts.append(stream.flush()["y"].ravel())

    result = np.concatenate(parts)
    agrees = np.allclose(result, np.tanh(np.convolve(audio, taps, "same")[::DOWN]), atol=1e-5)
    print(f"{len(result)} samples, {'as' if agrees else 'NOT as'} NumPy filters the whole signal")


if __name__ == "__main__":
    main()
