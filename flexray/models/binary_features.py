"""Extra input features for the network: the combinations of spins and angles that determine a binary's waveform.

They are functions of the other inputs, so an inaccurate feature reduces only the efficiency. With them, the network
does not have to learn trigonometric functions from a few thousand points.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:  # only the process that holds the network imports torch
    from torch import Tensor

__all__ = ["BinaryFeatures"]

_FEATURE_COUNT = 13
_VIEW_FEATURE_COUNT = 9

# The orbital angular momentum over the squared total mass is eta / v. This is about 1 / v for a total mass of one solar
# mass, at a gravitational-wave frequency of 27 Hz.
_INVERSE_ORBITAL_VELOCITY = 13.3


def _to_sine(cosine: Tensor) -> Tensor:
    return (1 - cosine * cosine).clamp(min=0).sqrt()


def _to_cartesian(radius: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    return radius * angle.cos(), radius * angle.sin()


def _compute_features(coordinates: Tensor, has_view_features: bool) -> list[Tensor]:
    """Return each feature, for the rows of `coordinates`. `BinaryFeatures` documents both parameters."""
    log_mass, log_mass_ratio, a_1, a_2, cos_tilt_1, cos_tilt_2, phi_12, phi_jl, cos_theta_jn, phase, *phi_1 = (
        coordinates
    )

    # Masses are in units of the total mass, and angular momenta in units of its square.
    m_2 = log_mass_ratio.sigmoid()
    m_1 = 1 - m_2
    aligned_1 = a_1 * cos_tilt_1
    aligned_2 = a_2 * cos_tilt_2
    in_plane_1 = a_1 * _to_sine(cos_tilt_1)
    in_plane_2 = a_2 * _to_sine(cos_tilt_2)
    cos_phi_12 = phi_12.cos()
    sin_phi_12 = phi_12.sin()
    orbital_momentum = _INVERSE_ORBITAL_VELOCITY * m_1 * m_2 * (log_mass / -3).exp()
    # The total angular momentum J, relative to the orbital one, gives the precession cone's opening angle.
    momentum_1 = m_1 * m_1 * in_plane_1
    momentum_2 = m_2 * m_2 * in_plane_2
    j_x = momentum_1 + momentum_2 * cos_phi_12
    j_y = momentum_2 * sin_phi_12
    j_in_plane = j_x.hypot(j_y)
    j_aligned = orbital_momentum + m_1 * m_1 * aligned_1 + m_2 * m_2 * aligned_2
    sin_opening_angle = j_in_plane / (j_in_plane.hypot(j_aligned) + 1e-9)
    sin_theta_jn = _to_sine(cos_theta_jn)

    # The numerical factors and offsets scale each feature to order one.
    if phi_1:  # the spins' Cartesian components replace the features that depend on the integrated line of sight
        first_vector = _to_cartesian(2 * in_plane_1, phi_1[0])
        second_vector = _to_cartesian(2 * in_plane_2, phi_1[0] + phi_12)
    else:
        first_vector = _to_cartesian(5 * sin_opening_angle * sin_theta_jn, phi_jl)  # the precession's amplitude
        second_vector = _to_cartesian(5 * (m_1 - m_2) * sin_theta_jn, phase)  # that of the odd modes
    spin_product = 2 * in_plane_1 * in_plane_2
    features = [
        3 * (m_1 * aligned_1 + m_2 * aligned_2),  # chi_eff
        aligned_1,
        aligned_2,
        2 * in_plane_1 - 1,
        2 * in_plane_2 - 1,
        2 * sin_theta_jn - 1,
        4 * sin_opening_angle - 1,
        *first_vector,
        spin_product * cos_phi_12,
        spin_product * sin_phi_12,
        *second_vector,
    ]
    if not has_view_features:
        return features

    # A reflection in the orbital plane reverses cos(theta_jn), turns phi_jl by pi, and leaves ln L nearly unchanged.
    hemisphere = (4 * cos_theta_jn).tanh()
    azimuth_1 = phi_jl - j_y.atan2(j_x)  # of the first spin, from the line of sight
    total_momentum = momentum_1 + momentum_2 + 1e-4
    return [
        *features,
        *(hemisphere * component for component in first_vector),
        2 * cos_theta_jn * cos_theta_jn - 1,
        2 * (momentum_1 - momentum_2) / total_momentum,
        3 * j_in_plane / total_momentum - 2,
        *_to_cartesian(8 * hemisphere * sin_theta_jn * momentum_1, azimuth_1),
        *_to_cartesian(8 * hemisphere * sin_theta_jn * momentum_2, azimuth_1 + phi_12),
    ]


@dataclass(frozen=True)
class BinaryFeatures:
    """Maps points of the unit cube to features, through an additive approximation of the prior transform.

    Attributes
    ----------
    tables : ndarray, shape (dimensions, nodes, 10 or 11)
        Each axis's contribution to each physical coordinate, at equally spaced nodes from 0 to 1. A coordinate is the
        sum over the axes of the linear interpolants. The coordinates are ln(total mass in solar masses),
        ln(mass ratio), a_1, a_2, cos(tilt_1), cos(tilt_2), phi_12, phi_jl, cos(theta_jn), the phase and, if it is
        sampled, phi_1.
    has_view_features : bool
        Whether to add each in-plane spin as the observer sees it, for a run that samples phi_jl.
    """

    tables: np.ndarray
    has_view_features: bool = False

    @property
    def feature_count(self) -> int:
        """The number of features for each point."""
        return _FEATURE_COUNT + _VIEW_FEATURE_COUNT * self.has_view_features

    def __call__(self, points: Tensor) -> Tensor:
        """Return the float32 features, of shape (n, feature_count), of `points` of shape (n, dimensions)."""
        import torch

        dimensions, node_count, _ = self.tables.shape
        positions = points.clamp(0, 1) * (node_count - 1)
        cells = positions.floor().clamp(max=node_count - 2)
        fractions = (positions - cells).float()
        rows = cells.long() + node_count * torch.arange(dimensions)
        coordinates = torch.nn.functional.embedding_bag(
            torch.cat([rows, rows + 1], dim=1),
            torch.tensor(self.tables).flatten(0, 1),
            mode="sum",
            per_sample_weights=torch.cat([1 - fractions, fractions], dim=1),
        )
        return torch.stack(_compute_features(coordinates.T.contiguous(), self.has_view_features)).T
