import math

import torch

from models import attend

CAUSAL = torch.ones(3, 3).tril().bool()


def test_the_weights_of_a_worked_example():
    q, k = torch.ones(1, 2, 4), torch.tensor([[[0.0] * 4, [math.log(3) / 2] * 4]])
    found = attend(q, k, torch.eye(2, 4)[None], torch.ones(2, 2).bool())
    torch.testing.assert_close(found, torch.tensor([[0.25, 0.75, 0, 0]] * 2))


def test_a_token_mixes_only_what_it_may_see():
    v = torch.tensor([[[2.0], [4], [9]]])
    found = attend(torch.zeros(1, 3, 1), torch.zeros(1, 3, 1), v, CAUSAL)
    torch.testing.assert_close(found, torch.tensor([[2.0], [3], [5]]))


def test_neighbouring_query_heads_share_a_key_and_value_head():
    v = torch.tensor([[1.0, 2], [3, 4]])[:, None, :].expand(2, 3, 2)
    found = attend(torch.ones(4, 3, 2), torch.ones(2, 3, 2), v, CAUSAL)
    torch.testing.assert_close(found, torch.tensor([[1.0, 2, 1, 2, 3, 4, 3, 4]] * 3))
