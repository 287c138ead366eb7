import re

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.ndimage import label

from curiogym.envs import FloorPlan, RoomEnv

MAP = "######\n#ST.H#\n#..D.#\n######"
MAP_LIKE = st.text("#.STHD \t\r\n\ufeff")


def test_masks_follow_the_text():
    plan = FloorPlan.from_text(MAP)
    assert plan.start == (1.5, 1.5)
    assert np.argwhere(plan.noisy).tolist() == [[1, 2]]
    assert np.argwhere(plan.hidden).tolist() == [[1, 4]]
    assert (plan.floor.sum(), plan.explorable.sum()) == (8, 7)
    assert (plan.sealed().floor.sum(), plan.sealed().explorable.sum()) == (7, 5)


@pytest.mark.parametrize(
    "saved",
    [
        MAP.replace("\n", "\r\n") + "\r\n",
        MAP.replace("\n", "\r"),
        MAP.replace("\n", " \t\n") + "\n\n",
        "\n    " + MAP.replace("\n", "\n    "),
        "\ufeff" + MAP,
        MAP.replace(".", " "),
    ],
)
def test_a_map_reads_the_same_however_it_was_saved(saved, tmp_path):
    path = tmp_path / "map.txt"
    path.write_bytes(saved.encode())
    for source in saved, path, str(path):
        assert str(gym.make("curiogym/Maze-v0", text_map=source).unwrapped.plan) == MAP


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "height"),
        ("###\n#.#\n###", "one start cell 'S', found 0"),
        ("####\n#SS#\n####", "found 2"),
        ("###\n#S.\n###", "edges"),
        ("\n####\n#S#\n####", "line 3 of the map has 3 cells"),
        ("####\n#Sx#\n####", "line 2 of the map has 'x'"),
        ("####\n#S\t#\n####", r"line 2 of the map has '\\t'"),
        pytest.param("###\n" * 514, "3 to 513, got 514", id="tall"),
        pytest.param(("#" * 514 + "\n") * 3, "3 to 513, got 514", id="wide"),
        pytest.param("#" * 1_000_001, "at most 1,000,000", id="long"),
    ],
)
def test_bad_maps_name_the_fault(text, message):
    with pytest.raises(ValueError, match=message):
        FloorPlan.from_text(text)


@st.composite
def maps(draw):
    """The rows of a valid map."""
    height, width = draw(st.integers(1, 4)), draw(st.integers(1, 6))
    inside = draw(arrays("U1", (height, width), elements=st.sampled_from("#.THD")))
    inside.flat[draw(st.integers(0, inside.size - 1))] = "S"
    return ["".join(row) for row in np.pad(inside, 1, constant_values="#")]


@st.composite
def damaged_maps(draw):
    text = "\n".join(draw(maps()))
    at = draw(st.integers(0, len(text)))
    return text[:at] + draw(st.text(max_size=2) | MAP_LIKE) + text[at + draw(st.integers(0, 2)) :]


@settings(max_examples=300)
@given(st.text() | MAP_LIKE | damaged_maps())
def test_any_text_gives_a_playable_plan_or_a_clear_error(text):
    try:
        env = RoomEnv(text_map=text)
    except ValueError as error:
        message = str(error)
    else:
        env.reset(seed=0)
        assert all(env.plan.floor[env.plan.cell_of(env.step(t // 5)[0][:2])] for t in range(20))
        assert [c for c in str(env.plan) if c not in ".\n"] == [c for c in text if c in "#STHD"]
        return
    assert re.match(r"(a map|line \d+ of the map|text_map must)", message)


@settings(max_examples=100)
@given(maps(), st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from(["utf-8", "utf-8-sig"]), st.data())
def test_any_map_file_reads_the_same_however_it_was_saved(tmp_path_factory, rows, newline, encoding, data):
    blanks, floor = st.text(" \t\xa0", max_size=3), data.draw(st.sampled_from(". "))
    lines = [data.draw(blanks) + row.replace(".", floor) + data.draw(blanks) for row in rows]
    margin = data.draw(st.lists(blanks, max_size=2))
    path = tmp_path_factory.getbasetemp() / "map.txt"
    path.write_bytes(newline.join(margin + lines + margin).encode(encoding))
    assert str(FloorPlan.from_file(path)).splitlines() == rows


def test_a_file_in_another_encoding_is_named(tmp_path):
    (tmp_path / "map.txt").write_text(MAP, "utf-16")
    with pytest.raises(ValueError, match=r"map\.txt is not UTF-8"):
        FloorPlan.from_file(tmp_path / "map.txt")


@given(st.integers(1, 7), st.integers(0, 2**32))
def test_a_maze_is_a_tree_of_rooms(rooms, seed):
    plan = FloorPlan.maze(rooms, seed)
    on_wall_line = np.arange(8 * rooms + 1) % 8 == 0
    doors, count = label(plan.floor & (on_wall_line[:, None] | on_wall_line))
    assert count == rooms**2 - 1
    assert np.bincount(doors.ravel())[1:].tolist() == [2] * count
    assert plan.explorable.sum() == 49 * rooms**2 + 2 * count
    assert plan.noisy.sum() == plan.noisy[1:8, 1:5].sum() == 24


def test_the_seed_fixes_the_maze():
    assert str(FloorPlan.maze(5, 1)) == str(FloorPlan.maze(5, 1)) != str(FloorPlan.maze(5, 2))


def test_positions_convert_both_ways():
    plan = FloorPlan.from_text(MAP)
    assert plan.to_observed([[0, 4], [3, 1]]).tolist() == [[-1, 1], [0, -0.5]]
    assert plan.to_coordinates([0, -0.5]).tolist() == [3, 1]
    assert np.array_equal(plan.cells[plan.cell_of(plan.centres())], plan.cells)
    assert plan.cell_of([1, 1]) == (3, 5)
