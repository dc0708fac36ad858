"""Accessors for the artists of a plot."""

from itertools import combinations

import numpy as np
import pytest
from matplotlib import pyplot as plt
from matplotlib.collections import LineCollection, PathCollection, PolyCollection
from matplotlib.text import Text


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def get_collections(ax, collection_type):
    return [collection for collection in ax.collections if isinstance(collection, collection_type)]


def get_scatter_points(ax):
    """Return points × (x, y) for each scatter."""
    return [np.asarray(collection.get_offsets()) for collection in get_collections(ax, PathCollection)]


def get_segments(ax):
    """Return lines × endpoints × (x, y) for each line collection."""
    return [np.array(collection.get_segments()) for collection in get_collections(ax, LineCollection)]


def get_band_edges(ax):
    """Return (lower, upper) × points for each band."""
    edges = []
    for band in get_collections(ax, PolyCollection):
        x, y = band.get_paths()[0].vertices.T
        edges.append(np.array([(y[x == value].min(), y[x == value].max()) for value in np.unique(x)]).T)
    return edges


def get_figure_text(axes):
    return " ".join(" ".join(text.get_text().split()) for text in np.ravel(axes)[0].figure.findobj(Text))


def get_legend(axes):
    ax = np.ravel(axes)[0]
    return ax.get_legend() or ax.figure.legends[0]


def get_legend_labels(axes):
    return [text.get_text() for text in get_legend(axes).get_texts()]


def find_overlaps(texts):
    """Return the pairs of labels whose bounding boxes overlap."""
    texts = [text for text in texts if text.get_text()]
    texts[0].figure.canvas.draw()
    return [
        (first.get_text(), second.get_text())
        for (first, first_box), (second, second_box) in combinations(zip(texts, map(Text.get_window_extent, texts)), 2)
        if first_box.overlaps(second_box)
    ]
