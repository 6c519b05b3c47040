"""Inverses and right angles by Cholesky's method, in a third of the time of the general ones."""

from contextlib import suppress

import numpy as np
from scipy.linalg.lapack import dtrtri

from rankfold.core.model.cells import Array

WELL_CONDITIONED = 1e-4
"""A Gram matrix with this ratio of eigenvalues still gives right angles to twelve digits."""


def whitening_of(covariance: Array) -> Array:
    """The upper triangular W for which W' C W = I. It raises `LinAlgError` if there is none."""
    root = np.linalg.cholesky(covariance)
    whitening: Array = dtrtri(root.T, overwrite_c=1)[0] if root.size else root
    return whitening


def inverse_of(covariance: Array) -> Array:
    whitening = whitening_of(covariance)
    return whitening @ whitening.T


def orthonormal(vectors: Array) -> Array:
    """A basis of the same span. What one round leaves askew, a second mends."""
    with suppress(np.linalg.LinAlgError):
        for _ in range(2):
            gram = vectors.T @ vectors
            whitening = whitening_of(gram)
            vectors = vectors @ whitening
            if (gram.diagonal() @ np.square(whitening)).max() * WELL_CONDITIONED < 1:
                return vectors
    return np.linalg.qr(vectors)[0]
