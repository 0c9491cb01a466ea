import torch

from lora import Adapter, new_adapter

LAYERS = {"q": (64, 6), "v": (64, 3)}


def test_the_update_of_a_worked_example():
    a, b = torch.tensor([[1.0, 0], [0, 2], [1, 1]]), torch.tensor([[1.0, 0, 0, 1], [0, 1, 0, -1]])
    update = Adapter({"q": a}, {"q": b}, alpha=6).update("q", torch.tensor([[1.0, 2, 3]]))
    assert update.tolist() == [[12, 21, 0, -9]]


def test_a_leading_axis_of_users_passes_through():
    # Naive-LoRA trains several users at once: A is (users, in, rank), and x is (users, time, in).
    adapter = Adapter({"q": torch.ones(5, 3, 2)}, {"q": torch.ones(5, 2, 4)}, alpha=1)
    assert torch.equal(adapter.update("q", torch.ones(5, 7, 3)), torch.full((5, 7, 4), 3.0))


def test_a_new_adapter_changes_nothing_but_can_learn():
    adapter = new_adapter(LAYERS, rank=2, alpha=4, seed=0).map(torch.Tensor.requires_grad_)
    assert (adapter.a["v"].shape, adapter.b["v"].shape, adapter.alpha) == ((64, 2), (2, 3), 4)
    assert 0 < adapter.a["q"].abs().max() <= 1 / 8
    update = adapter.update("q", torch.ones(1, 64))
    assert not update.any()
    update.sum().backward()
    assert adapter.b["q"].grad.all()


def test_the_seed_decides_the_adapter():
    first, again, other = (new_adapter(LAYERS, 2, 4, seed).a["q"] for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
