import numpy as np
import tiny

from baselines import CosineStore, Rag
from evaf import Kit

EAST = np.array([1.0, 0])


def test_direction_counts_and_length_does_not():
    rng, store = np.random.default_rng(5), CosineStore()
    query, across = np.linalg.qr(rng.normal(size=(9, 2)))[0].T
    degrees = rng.permutation(180)[:40]  # Each text is its angle to the query.
    for block in np.split(degrees, [1, 25]):
        turn, length = np.radians(block)[:, None], 10 ** rng.uniform(-2, 2, (len(block), 1))
        store.add(list(map(str, block)), length * (np.cos(turn) * query + np.sin(turn) * across))
    for k in (1, 4, 40):
        found, expected = store.search(3 * query, k), list(map(str, sorted(degrees)[:k]))
        assert set(found) == set(expected), "Compare directions, over every call of `add`."
        assert found == expected[::-1], "The best comes last, and the opposite direction first."


def test_the_newer_wins_a_tie():
    store = CosineStore()
    for start in (0, 300):
        store.add([str(start + i) for i in range(300)], np.array([[1.0, 0], [0, 1]] * 150))
    assert store.search(EAST, 3) == ["594", "596", "598"], "Ties need a stable sort."


def test_a_store_with_too_few_texts_gives_what_it_has():
    store = CosineStore()
    assert store.search(EAST, 3) == [], "An empty store finds nothing."
    store.add([], np.ones((0, 2)))
    store.add(["only"], np.ones((1, 2)))
    assert store.search(EAST, 3) == ["only"], "With fewer than k texts, return them all."


def test_it_changes_nothing_that_it_is_given():
    store, texts, vectors, query = CosineStore(), ["a"], np.array([[3.0, 4]]), 2 * EAST
    for _ in range(2):
        store.add(texts, vectors)
    store.search(query, 1)
    found = texts, vectors.tolist(), query.tolist()
    assert found == (["a"], [[3, 4]], [2, 0]), "Work on copies: the caller still uses these."


def test_retrieval_recalls_the_nearest_events():
    rag = Rag(Kit(None, tiny.embed), [])
    rag.observe(["red wine list", "blue sky", "red red red", "green tea", "red car"])
    expected = ["red wine list", "red car", "red red red"]
    assert rag.recall("red") == expected, "Rag should get the three nearest events, best last."
