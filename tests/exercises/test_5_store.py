import numpy as np

from baselines import CosineStore

EAST = np.array([1.0, 0])


def test_direction_counts_and_length_does_not():
    store = CosineStore()
    store.add(["east", "far north-east"], np.array([[0.1, 0], [9, 9]]))
    store.add(["west", "north"], np.array([[-1.0, 0], [0, 1]]))
    assert store.search(EAST, 1) == ["east"]
    assert store.search(EAST, 3) == ["north", "far north-east", "east"]


def test_the_newer_wins_a_tie():
    store = CosineStore()
    store.add([str(i) for i in range(50)], np.ones((50, 2)))
    assert store.search(EAST, 2) == ["48", "49"]


def test_a_store_with_too_few_texts_gives_what_it_has():
    store = CosineStore()
    assert store.search(EAST, 3) == []
    store.add(["only"], np.ones((1, 2)))
    assert store.search(EAST, 3) == ["only"]
