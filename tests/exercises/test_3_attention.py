import math

import tiny
import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from models import attend


def drawn(heads, kv_heads):
    """Five queries and seven keys, with a mask of no special shape."""
    torch.manual_seed(3)
    visible = (torch.rand(5, 7) < 0.5) | torch.eye(5, 7).bool()
    return 3 * torch.randn(heads, 5, 4), *torch.randn(2, kv_heads, 7, 4), visible


def is_pytorchs(*inputs):
    expected = F.scaled_dot_product_attention(*inputs, enable_gqa=True)
    found = attend(*inputs)
    assert found.shape == (5, 4 * len(expected)), "The result is (queries, heads * head_size)."
    return torch.stack(found.split(4, dim=1)).allclose(expected, atol=1e-5)


def test_the_weights_of_a_worked_example():
    q, k = torch.ones(2, 1, 9), torch.tensor([[[0.0] * 9, [math.log(3) / 3] * 9]] * 2)
    found = attend(q, k, torch.eye(2, 9).expand(2, 2, 9), torch.ones(1, 2).bool())
    hint = "Scale by the root of one head's size, and take the softmax over the keys."
    assert found[0, :2].allclose(torch.tensor([0.25, 0.75])), hint


def test_a_query_mixes_only_what_it_may_see():
    hint = "Hide a key before the softmax, and lay each query's heads side by side."
    assert is_pytorchs(*drawn(3, 3)), hint
    q, k, v, visible = drawn(1, 1)
    assert is_pytorchs(100 * q, k, v, visible), "A hidden key must lose however high its score is."


def test_neighbouring_query_heads_share_a_key_and_value_head():
    hint = "With 6 query heads and 2 of k and v, heads 0 to 2 use the first k and the first v."
    assert is_pytorchs(*drawn(6, 2)) and is_pytorchs(*drawn(4, 2)), hint


def test_it_is_written_out_and_changes_no_input():
    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            name = getattr(function, "__name__", "")
            assert "attention" not in name, "Write it out, without PyTorch's fused kernel."
            return function(*args, **kwargs or {})

    inputs = drawn(2, 2)
    with Watch():
        attend(*inputs)
    assert all(map(torch.equal, inputs, drawn(2, 2), strict=True)), (
        "Leave q, k, v and the mask as they were."
    )


def test_a_model_looks_back_and_never_ahead():
    net = tiny.model().net.requires_grad_()
    first, second = net(torch.tensor([5, 6, 7, 8])), net(torch.tensor([5, 9, 7, 8]))
    assert first[0].allclose(second[0], atol=1e-5), "A token has seen one that comes after it."
    assert not first[3].allclose(second[3], atol=1e-3), "A token has not seen one before it."
    first.square().sum().backward()
    gradients = net.h[0].attn["c_attn"].weight.grad.chunk(3)
    assert all(part.any() for part in gradients), "Gradients must reach q, k and v."
