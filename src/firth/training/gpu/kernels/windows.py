"""A token's window as a bit mask: bit `radius + d` is set if the window includes the token at distance d.

Bit `radius`, the token's own, is set if the token is trained as a center.
"""

import triton
import triton.language as tl

TOKENS_PER_PROGRAM = tl.constexpr(1024)


@triton.jit(do_not_specialize=["token_count", "seed"])
def build_window_masks(
    segment_ids: tl.tensor,
    token_radii: tl.tensor,
    window_masks: tl.tensor,
    token_count: int,
    seed: int,
    dropout: float,
    radius: tl.constexpr,
) -> None:
    """Limit each window to its token's segment and radius. A token of radius 0 is only context for other tokens."""
    indices = tl.program_id(0) * TOKENS_PER_PROGRAM + tl.arange(0, TOKENS_PER_PROGRAM)
    segments = tl.load(segment_ids + indices, indices < token_count)
    radii = tl.load(token_radii + indices, indices < token_count, other=0)
    masks = tl.zeros((TOKENS_PER_PROGRAM,), window_masks.dtype.element_ty)
    for distance in range(-radius, radius + 1):
        neighbors = indices + distance
        neighbor_segments = tl.load(segment_ids + neighbors, (neighbors >= 0) & (neighbors < token_count), other=-1)
        is_included = (neighbor_segments == segments) & (tl.abs(distance) <= radii)
        if dropout > 0:
            is_included &= (distance == 0) | (tl.rand(seed, indices * (2 * radius + 1) + distance + radius) >= dropout)
        masks |= is_included.to(masks.dtype) << (radius + distance)
    tl.store(window_masks + indices, tl.where(radii > 0, masks, 0), indices < token_count)


@triton.jit
def extract_window_bits(window_masks: tl.tensor, distance: tl.tensor, radius: tl.constexpr) -> tl.tensor:
    """Return 1.0 where a window includes the context token at `distance`, and 0.0 elsewhere."""
    is_context = (distance != 0) & (tl.abs(distance) <= radius)
    return tl.where(is_context & (window_masks >> tl.where(is_context, radius + distance, 0) & 1 != 0), 1.0, 0.0)


@triton.jit
def build_pair_matrix(window_masks: tl.tensor, shape: tl.constexpr) -> tl.tensor:
    """Return a matrix with 1.0 at [i, c] where token i of the span is in the window of center c."""
    center_masks = window_masks[None, :]
    distances = tl.arange(0, shape.span)[:, None] - tl.arange(0, shape.span)[None, :]
    return extract_window_bits(center_masks, distances, shape.radius)
