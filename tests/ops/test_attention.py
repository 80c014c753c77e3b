import torch
from hypothesis import given
from hypothesis import strategies as st

from mmicl.ops.attention import attend


@given(
    tokens=st.integers(1, 70),
    spread=st.sampled_from([1, 3, 8]),
    scale=st.sampled_from([0.125, 10.0]),
    sign=st.sampled_from([0, 1, -1]),
    dtype=st.sampled_from([torch.bfloat16, torch.float32]),
)
def test_equals_a_softmax_even_where_all_scores_are_negative_or_far_apart(tokens, spread, scale, sign, dtype):
    torch.manual_seed(tokens)
    queries, keys = torch.randint(-spread, spread + 1, (2, 3, tokens, 4)).double()  # bfloat16 holds their products
    if sign:
        queries, keys = queries.abs(), sign * keys.abs()
    values = torch.rand(3, tokens, 4).to(dtype)
    expected = ((scale * queries @ keys.mT).softmax(2) @ values.double()).transpose(0, 1).flatten(1)
    found = attend(queries.to(dtype), keys.to(dtype), values, scale=scale)
    torch.testing.assert_close(found.double(), expected, atol=1e-5, rtol=0.012 if dtype == torch.bfloat16 else 1e-4)
