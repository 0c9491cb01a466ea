import torch

from models import rope, rope_turns


def test_the_angles_of_a_worked_example():
    angles = torch.tensor([[3, 0.6, 0.12], [0, 0, 0], [10, 2, 0.4]])
    cos, sin = rope_turns(torch.tensor([3, 0, 10]), head_size=6, theta=125)
    assert cos.shape == sin.shape == (3, 3), "There is one angle for each position and each pair."
    hint = "Return the cosine first. Use the given theta and positions, and count pairs from 0."
    assert cos.allclose(angles.cos(), atol=1e-5) and sin.allclose(angles.sin(), atol=1e-5), hint


def test_a_quarter_turn_of_the_first_pair():
    x = torch.tensor([[[1.0, 2, 3, 4]]])
    found = rope(x, torch.tensor([[0.0, 1]]), torch.tensor([[1.0, 0]])).tolist()
    assert found == [[[-3, 2, 1, 4]]], "Check which features pair up, and which way they turn."


def test_two_turns_add_up_for_every_head_and_token():
    torch.manual_seed(2)
    x, (first, second) = torch.randn(3, 5, 8), torch.randn(2, 5, 4)
    before = x.clone()
    twice = rope(rope(x, first.cos(), first.sin()), second.cos(), second.sin())
    once = rope(x, (first + second).cos(), (first + second).sin())
    assert x.equal(before), "Return a new tensor, and leave x as it was."
    assert twice.allclose(once, atol=1e-5), "Turning by a and then by b is turning by a + b."
    assert once.norm(dim=-1).allclose(x.norm(dim=-1)), "A turn changes no vector's length."


def test_a_score_depends_on_distance_alone():
    q, k = torch.randn(2, 3, 1, 16, generator=torch.Generator().manual_seed(2))

    def score(*places):
        at_q, at_k = (rope_turns(torch.tensor([place]), 16, 500.0) for place in places)
        return (rope(q, *at_q) * rope(k, *at_k)).sum()

    assert score(5, 2).isclose(score(13, 10), atol=1e-4), "Moving both tokens must change nothing."
    assert not score(5, 2).isclose(score(5, 3)), "Moving one token must change the score."


def test_the_turns_lie_on_the_positions_device():
    try:
        found = rope_turns(torch.arange(3, device="meta"), 4, 100.0)  # as if on a GPU
    except RuntimeError as error:
        if isinstance(error, NotImplementedError):
            raise
        found = [torch.ones(1)]
    assert all(part.is_meta for part in found), "Make new tensors on `positions.device`."
