import torch

from models import rope, rope_turns


def test_the_angles_of_a_worked_example():
    angles = torch.tensor([[0, 0], [3, 0.3]])
    found = rope_turns(torch.tensor([0, 3]), head_size=4, theta=100)
    torch.testing.assert_close(found, (angles.cos(), angles.sin()))


def test_a_quarter_turn_of_the_first_pair():
    turned = rope(
        torch.tensor([[[1.0, 2, 3, 4]]]), torch.tensor([[0.0, 1]]), torch.tensor([[1.0, 0]])
    )
    assert turned.tolist() == [[[-3, 2, 1, 4]]]


def test_a_score_depends_on_distance_alone():
    q, k = torch.randn(2, 3, 1, 8, generator=torch.Generator().manual_seed(0))

    def score(*places):
        at_q, at_k = (rope_turns(torch.tensor([place]), 8, 10_000) for place in places)
        return (rope(q, *at_q) * rope(k, *at_k)).sum()

    torch.testing.assert_close(score(5, 2), score(13, 10))
    assert not torch.isclose(score(5, 2), score(5, 3))
