import numpy as np

from curiogym.agents.monitoring.maps import BINS, VisitGrid
from curiogym.agents.monitoring.snapshots import overlay, paint
from curiogym.curiosity import Transitions


class Echo:
    """A model whose EU is the third feature, and whose AU is the action."""

    def uncertainty(self, obs, action):
        return obs[:, 2], action


def fill(grid, states):
    for rows in np.array_split(states.astype(np.float32), 50):
        grid.add(Transitions(rows, np.ones((len(rows), 1), np.float32), rows, np.arange(len(rows))))


def test_the_grid_counts_exactly_in_bounded_memory():
    cells = np.random.default_rng(0).integers(BINS, size=(60_000, 2))
    fill(grid := VisitGrid("abc"), np.column_stack([cells, np.zeros(len(cells))]))
    expected = np.zeros((BINS, BINS))
    np.add.at(expected, (cells[:, 1], cells[:, 0]), 1)
    np.testing.assert_allclose(grid.maps(None).visits, expected)
    assert len(grid) <= grid.per_cell * BINS**2


def test_maps_ask_the_model_about_the_latest_states_and_keep_rare_ones():
    states = np.array([[1, 0, 0.9]] + [[0, 1, 0.7]] * 20_000 + [[0, 1, 0.2]] * 10)
    fill(grid := VisitGrid("abc"), states)
    maps = grid.maps(Echo())
    np.testing.assert_allclose([maps.epistemic[0, -1], maps.epistemic[-1, 0]], [0.9, 0.2], rtol=1e-6)
    assert np.isfinite(maps.aleatoric).sum() == 2
    pixels, top = paint(maps, "visits")
    assert round(top) == 20_010
    assert pixels.sum(2).argmin() == 0  # low x and high y is the top left corner


def test_an_overlay_tints_only_the_marked_patches_in_any_channel_order():
    marked = np.zeros((12, 12, 3))
    marked[:6, :3, 1] = 1
    for frame in np.zeros((48, 24, 3)), np.zeros((3, 48, 24)):
        picture = overlay(frame, marked).astype(int)
        red = picture[..., 0] > picture[..., 1]
        assert red[:24, :6].all()
        assert red.sum() == 24 * 6
