"""Joins documents into clusters, by union-find with path halving."""

from dataprep_assets.clean.kernels.compiled import inlined, kernel
from dataprep_assets.clean.kernels.texts import Array


@inlined
def _root(parents: Array, document: int) -> int:
    while parents[document] != document:
        parents[document] = parents[parents[document]]
        document = parents[document]
    return document


@kernel
def join(parents: Array, firsts: Array, seconds: Array) -> None:
    """Join the clusters of each pair of documents. A cluster's root is its lowest number."""
    for pair in range(len(firsts)):
        one, other = _root(parents, firsts[pair]), _root(parents, seconds[pair])
        parents[max(one, other)] = min(one, other)


@kernel
def flatten(parents: Array) -> None:
    """Make each document's parent its root."""
    for document in range(len(parents)):
        parents[document] = parents[parents[document]]
