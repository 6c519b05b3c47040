"""Compress a picture, and take noise out of it, by reducing its 8 x 8 patches.

    python examples/image_patches.py [PICTURE] [--noise 25] [--output DENOISED.png]

The default picture ships with scikit-learn. `--noise 0` denoises a picture as it is.
"""

import argparse

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d, reconstruct_from_patches_2d

from rankfold import Reducer

SIDE = 8


def decibels(picture: np.ndarray, original: np.ndarray) -> float:
    """The peak signal-to-noise ratio: higher is closer."""
    return 10 * np.log10(255**2 / np.mean((picture - original) ** 2))


def rebuilt(reducer: Reducer, patches: np.ndarray) -> np.ndarray:
    return reducer.inverse_transform(reducer.fit_transform(patches))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("picture", nargs="?")
    parser.add_argument("--noise", type=float, default=25, help="grey levels of noise to add")
    parser.add_argument("--output", help="where to save the denoised picture")
    arguments = parser.parse_args()
    if arguments.picture:
        image = Image.open(arguments.picture)
    else:
        image = Image.fromarray(load_sample_image("flower.jpg"))
    image.thumbnail((640, 640))  # overlapping patches take 64 times the picture's memory
    picture = np.asarray(image.convert("L"), dtype=float)

    rows, columns = np.array(picture.shape) // SIDE
    tiles = picture[: rows * SIDE, : columns * SIDE].reshape(rows, SIDE, columns, SIDE)
    tiles = tiles.swapaxes(1, 2).reshape(-1, SIDE * SIDE)
    print("Compression:")
    for k in (2, 4, 8, 16):
        stored = k * len(tiles) + (k + 1) * SIDE * SIDE  # the features, the axes and the mean
        quality = decibels(rebuilt(Reducer(k, scaling="none"), tiles), tiles)
        print(f"  k = {k:2}: {tiles.size / stored:4.1f} times fewer numbers, {quality:.1f} dB")

    noisy = picture + np.random.default_rng(0).normal(0, arguments.noise, picture.shape)
    patches = extract_patches_2d(noisy, (SIDE, SIDE))
    # Noise cannot be predicted from neighbouring pixels, so cross-validation leaves it out.
    reducer = Reducer("shared", scaling="none")
    cleaned = rebuilt(reducer, patches.reshape(len(patches), -1)).reshape(patches.shape)
    denoised = reconstruct_from_patches_2d(cleaned, picture.shape).clip(0, 255)
    print(f"Denoising keeps {reducer.n_components_} of {SIDE * SIDE} components.")
    if arguments.noise:
        before, after = decibels(noisy, picture), decibels(denoised, picture)
        print(f"  noisy {before:.1f} dB, denoised {after:.1f} dB")
    if arguments.output:
        Image.fromarray(denoised.round().astype(np.uint8)).save(arguments.output)


if __name__ == "__main__":
    main()
