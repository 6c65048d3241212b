"""The architectures of the flows, and their training settings. Importing this module does not import torch."""

from dataclasses import dataclass, replace

__all__ = ["PRESETS", "Architecture", "Preset"]


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """The layer sizes of a conditional flow.

    Attributes
    ----------
    uses_raw_data : bool
        If true, the flow models all 11 parameters, given the whitened data. Otherwise it models the four latent
        coordinates of a `FisherTransform`, given that transform's features.
    channel_count, feature_count : int
        The shape of one input.
    dimension_count : int
        Of the modeled distribution.
    projection_width : int
        The size to which each channel is projected before the embedding network.
    embedding_widths : list of int
        The width of each residual block of the embedding network.
    context_width : int
        The size of the embedding network's output.
    coupling_count : int
    identity_counts : list of int
        The number of dimensions that each coupling layer leaves unchanged. The list is cycled.
    conditioner_width, conditioner_block_count : int
        The width and number of residual blocks in each coupling layer.
    spline_bin_count : int
    uses_batch_norm : bool
    """

    uses_raw_data: bool
    channel_count: int
    feature_count: int
    dimension_count: int
    projection_width: int
    embedding_widths: list[int]
    context_width: int
    coupling_count: int
    identity_counts: list[int]
    conditioner_width: int
    conditioner_block_count: int
    spline_bin_count: int
    uses_batch_norm: bool


@dataclass(frozen=True, kw_only=True)
class Preset:
    """An architecture and its training settings.

    Attributes
    ----------
    architecture : Architecture
    example_count : int
        The size of the data set, including the validation examples.
    step_count : int
    batch_size : int
    learning_rate : float
        At the first step. It decays to zero along a cosine.
    """

    architecture: Architecture
    example_count: int
    step_count: int
    batch_size: int
    learning_rate: float


_DEFAULT_ARCHITECTURE = Architecture(
    uses_raw_data=False,
    channel_count=1,
    feature_count=26,
    dimension_count=4,
    projection_width=96,
    embedding_widths=[96, 96],
    context_width=48,
    coupling_count=6,
    identity_counts=[3, 2, 3, 2, 3, 3],
    conditioner_width=64,
    conditioner_block_count=1,
    spline_bin_count=8,
    uses_batch_norm=False,
)
# Table 4 and Figure 6 of Du et al. (2024).
_PAPER_ARCHITECTURE = Architecture(
    uses_raw_data=True,
    channel_count=2,
    feature_count=3 * 2877,
    dimension_count=11,
    projection_width=400,
    embedding_widths=[1024] * 8 + [512] * 8 + [256] * 8 + [128] * 8,
    context_width=128,
    coupling_count=30,
    identity_counts=[5, 6, 7],
    conditioner_width=1024,
    conditioner_block_count=5,
    spline_bin_count=8,
    uses_batch_norm=True,
)
_NARROW_ARCHITECTURE = replace(
    _PAPER_ARCHITECTURE,
    projection_width=48,
    embedding_widths=[128] * 3,
    context_width=64,
    coupling_count=6,
    conditioner_width=64,
    conditioner_block_count=1,
)

PRESETS = {
    "default": Preset(
        architecture=_DEFAULT_ARCHITECTURE, example_count=60_000, step_count=12_000, batch_size=512, learning_rate=2e-3
    ),
    # The paper's 600 epochs of 4.75 million examples are 278,000 steps.
    "paper": Preset(
        architecture=_PAPER_ARCHITECTURE,
        example_count=5_000_000,
        step_count=278_000,
        batch_size=10_240,
        learning_rate=5e-5,
    ),
    "narrow": Preset(
        architecture=_NARROW_ARCHITECTURE, example_count=30_000, step_count=3000, batch_size=128, learning_rate=1e-3
    ),
}
