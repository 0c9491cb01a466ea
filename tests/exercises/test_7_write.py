import tiny

from evaf import EVAF, Kit, Settings, fixed, write

lm, TEXTS = tiny.model(), ["Omar prefers mild meals."]


def test_a_write_lowers_the_loss_and_leaves_the_old_adapter_alone():
    old = tiny.fresh(lm)
    new = write(Kit(lm, None), old, old, TEXTS, fixed(5))
    assert lm.loss(TEXTS, new) < lm.loss(TEXTS, old) - 0.1
    assert old.squared_distance(tiny.fresh(lm)) == 0
    assert write(Kit(lm, None), new, old, TEXTS, fixed(0)).squared_distance(new) == 0


def test_the_anchor_pulls_towards_the_initial_adapter():
    initial, current = tiny.fresh(lm), tiny.trained(lm)
    new = write(Kit(lm, None, Settings(anchor=100)), current, initial, TEXTS, fixed(5))
    assert new.squared_distance(initial) < 0.8 * current.squared_distance(initial)


def test_a_write_takes_the_buffer_and_a_sample_of_earlier_writes():
    seen = []

    def controller(student, texts):
        seen.append((student.squared_distance(memory.current), set(texts), len(texts)))
        return range(1)

    memory = EVAF(Kit(lm, None, Settings(rank=4, replay=3)), [], controller=controller)
    for step, buffer in ((10, "ab"), (20, "cd"), (30, "ef")):
        memory.buffer, memory.notes = list(buffer), [None] * step
        memory.consolidate()
    distances, texts, counts = zip(*seen, strict=True)
    assert distances == (0, 0, 0)  # Each write goes on from the one before.
    assert counts == (2, 4, 5)
    assert texts[1] == set("abcd") and set("ef") < texts[2] < set("abcdef") and len(texts[2]) == 5
    assert (memory.buffer, memory.written, memory.writes) == ([], list("abcdef"), [10, 20, 30])
    assert memory.current.squared_distance(memory.initial) > 0


def test_the_seed_decides_what_is_replayed():
    seen = []
    for _ in range(2):
        memory = EVAF(Kit(lm, None), [], controller=lambda student, texts: seen.append(texts) or [])
        memory.buffer, memory.written = ["new"], [str(i) for i in range(99)]
        memory.consolidate()
    assert seen[0] == seen[1]
