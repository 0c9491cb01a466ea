import torch

from lora import Adapter, new_adapter

LAYERS = {"q": (400, 6), "k": (400, 6), "v": (25, 3)}


def test_the_update_of_a_worked_example():
    a, b = torch.tensor([[1.0, 0], [0, 2], [1, 1]]), torch.tensor([[1.0, 0, 0, 1], [0, 1, 0, -1]])
    adapter = Adapter({"k": -a, "q": a}, {"k": 2 * b, "q": b}, alpha=5)
    found = adapter.update("q", torch.tensor([[1.0, 2, 3]])).tolist()
    assert found == [[10, 17.5, 0, -7.5]], "Use the named layer's A and B, scaled by alpha / rank."


def test_a_leading_axis_of_users_passes_through():
    torch.manual_seed(1)
    a, b, x = torch.randn(5, 7, 3), torch.randn(5, 3, 4), torch.randn(5, 6, 7)
    found = Adapter({"q": a}, {"q": b}, 2).update("q", x)
    alone = torch.stack([Adapter({"q": a[i]}, {"q": b[i]}, 2).update("q", x[i]) for i in range(5)])
    assert found.allclose(alone, atol=1e-5), "With a leading axis, the rank is still A's last."


def test_a_new_adapter_has_the_right_shapes_and_changes_nothing():
    adapter = new_adapter(LAYERS, rank=5, alpha=3, seed=7)
    shapes = {name: (*adapter.a[name].shape, *adapter.b[name].shape) for name in adapter.a}
    expected = {name: (size_in, 5, 5, size_out) for name, (size_in, size_out) in LAYERS.items()}
    assert shapes == expected, "Each layer needs an A of (in, rank) and a B of (rank, out)."
    assert adapter.alpha == 3, "The adapter keeps the alpha that it was given."
    assert not any(b.any() for b in adapter.b.values()), "Every B starts at zero."


def test_a_is_uniform_within_its_bound():
    adapter, shares = new_adapter(LAYERS, rank=500, alpha=3, seed=7), torch.linspace(0, 1, 9)
    for name, bound in (("q", 0.05), ("v", 0.2)):
        found = adapter.a[name].quantile(shares) / bound
        hint = "A is spread evenly from minus the bound to plus it, and the bound is 1 / sqrt(in)."
        assert found.allclose(2 * shares - 1, atol=0.03) and found.abs().max() < 1.0001, hint


def test_the_seed_alone_decides_the_draws():
    before = torch.manual_seed(1).get_state()
    first = new_adapter(LAYERS, 2, 4, 3).a
    assert before.equal(torch.get_rng_state()), "Draw from a torch.Generator of your own."
    torch.manual_seed(2)
    again, other = (new_adapter(LAYERS, 2, 4, seed).a for seed in (3, 4))
    assert first["q"].equal(again["q"]), "The same seed must give the same adapter."
    assert not first["q"].equal(other["q"]), "Another seed must give another adapter."
    assert not first["q"].equal(first["k"]), "Seed the generator once, and not for each layer."


def test_an_adapter_learns_a_correction():
    torch.manual_seed(1)
    x, wanted = torch.randn(50, 25), torch.randn(25, 1) * torch.randn(3) / 5
    adapter = new_adapter(LAYERS, 2, 4, 0).map(torch.Tensor.requires_grad_)
    optimiser = torch.optim.Adam(adapter.tensors(), 0.05)
    for _ in range(150):
        optimiser.zero_grad()
        (loss := (adapter.update("v", x) - x @ wanted).square().mean()).backward()
        optimiser.step()
    assert loss < 1e-3, "Gradients must reach both A and B."
