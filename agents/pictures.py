"""Draws maps of visits, EU and AU."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from scipy.ndimage import label

from ..envs.room.floor_plan import HIDDEN, NOISY, START
from .monitoring.maps import Maps
from .monitoring.snapshots import INK, LAYERS, MASKED, paint


def draw_maps(maps: Maps, axes: Sequence[Axes], scale_with: Sequence[Maps] = ()) -> None:
    """Draws visits, EU and AU on up to three axes.

    Args:
        maps: What to draw.
        axes: Where; with one, only the visits are drawn.
        scale_with: The maps of other runs in the same figure, so that a colour means the same in all.
    """
    for layer, ax in zip(LAYERS, axes, strict=False):
        draw_layer(maps, layer, ax, scale_with)


def draw_layer(maps: Maps, layer: str, ax: Axes, scale_with: Sequence[Maps] = ()) -> None:
    """Draws one of `LAYERS`, with its colour bar. Grey cells were never visited."""
    pixels, top = paint(maps, layer, scale_with)
    colours = LinearSegmentedColormap.from_list(layer, LAYERS[layer].colours)
    scale = ScalarMappable(PowerNorm(LAYERS[layer].power, 0, top), colours)
    ax.set_title(LAYERS[layer].title, color=INK, fontsize=11)
    if maps.cells.size:
        ax.imshow(pixels, extent=(*maps.limits[0], *maps.limits[1, ::-1]), interpolation="nearest")
        _mark_places(ax, maps)
        ax.set_axis_off()
    else:
        ax.imshow(pixels, extent=tuple(maps.limits.flat), interpolation="nearest", aspect="auto")
        ax.set_xlabel(maps.labels[0], parse_math=False)
        ax.set_ylabel(maps.labels[1], parse_math=False)
        ax.set_box_aspect(1)
        ax.tick_params(labelsize=8)
    bar = ax.figure.colorbar(scale, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
    bar.outline.set_visible(False)
    bar.ax.tick_params(which="both", labelsize=8, length=0, labelcolor=INK)


def _mark_places(ax: Axes, maps: Maps) -> None:
    halo = [withStroke(linewidth=2.5, foreground="white")]
    for cell, name, colour in (NOISY, "TV", MASKED), (HIDDEN, "hidden\nroom", "#c98a00"):
        areas, count = label(maps.cells == cell)
        if not count:
            continue
        fine = np.kron(areas > 0, np.ones((8, 8)))
        ax.contour(fine, [0.5], colors=colour, linewidths=1.8, extent=maps.limits.flatten(), origin="lower")
        y, x = np.argwhere(areas == 1).mean(0) + 0.5
        ax.text(x, y, name, color=colour, ha="center", va="center", size=9, weight="bold", path_effects=halo)
    y, x = np.argwhere(maps.cells == START)[0] + 0.5
    ax.plot(x, y, "o", color="white", markeredgecolor=INK, markersize=6, markeredgewidth=1.5)


def titled_figure(title: str, panels: int) -> tuple[Figure, list[Axes]]:
    """A row of panels under a title that is shown as typed."""
    figure = Figure((3.9 * panels + 0.3, 4), layout="constrained")
    # Matplotlib's own wrapping reads dollar signs as maths, whatever `parse_math` says.
    figure.suptitle(textwrap.fill(title, 36 * panels), color=INK, weight="bold", parse_math=False)
    return figure, figure.subplots(1, panels, squeeze=False)[0].tolist()


def maps_figure(maps: Maps, title: str = "") -> Figure:
    """A figure of the visits, and of EU and AU if a model gave them."""
    figure, axes = titled_figure(title, 1 if np.isnan(maps.epistemic).all() else 3)
    draw_maps(maps, axes)
    return figure
