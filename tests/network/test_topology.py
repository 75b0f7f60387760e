import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from motewatch import InputError
from motewatch.network.topology import Topology


@given(st.integers(1, 90), st.integers(2, 6), st.booleans())
def test_cells_form_one_balanced_tree(count, cell_size, coincident):
    positions = np.random.default_rng(count).random((count, 2)) * (not coincident)
    topology = Topology.from_positions(positions, cell_size)
    assert topology.members[topology.root] == tuple(range(count))
    assert topology.children[topology.sink] == (topology.root,)
    assert len({len(topology.path(sensor, topology.sink)) for sensor in range(count)}) == 1
    assert all(len(topology.children[cell]) < 2 * cell_size for cell in topology.cells)
    assert list(topology.tiers) == sorted(topology.tiers)


def test_near_sensors_share_a_cell():
    huts = np.repeat([[0, 0], [100, 0], [0, 100], [100, 100]], 4, axis=0)
    order = np.random.default_rng(0).permutation(16)
    topology = Topology.from_positions((huts + np.random.default_rng(1).random((16, 2)))[order])
    for cell in set(topology.parents[:16]):
        assert len(set(order[list(topology.members[cell])] // 4)) == 1


def test_a_given_hierarchy_keeps_rooms_of_one_name_apart():
    rooms = [("1", "a"), ("2", "a"), ("1", "a"), ("1", "b")]
    topology = Topology.from_cells(np.zeros((4, 2)), rooms)
    members = [topology.members[cell] for cell in topology.cells]
    assert members == [(0, 2), (1,), (3,), (0, 2, 3), (1,), (0, 1, 2, 3)]


def test_paths_follow_the_tree_but_siblings_talk_directly():
    topology = Topology.grid(8)
    assert topology.path(0, topology.sink) == [0, 8, 10, 11]
    assert topology.path(0, 1) == [0, 1]
    assert topology.path(0, 7) == [0, 8, 10, 9, 7]


def test_unusable_layouts_are_refused():
    with pytest.raises(InputError, match="finite"):
        Topology.from_positions(np.array([[0, np.nan]]))
    with pytest.raises(InputError, match="each tier"):
        Topology.from_cells(np.zeros((2, 2)), [("a",), ("a", "b")])
