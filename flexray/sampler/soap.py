"""SOAP (Vyas et al. 2024, arXiv:2409.11321): Adam in the eigenbasis of the gradient's row and column covariances."""

import torch

__all__ = ["Soap"]

_MOMENTUM_RATE = 0.08
_VARIANCE_RATE = 0.02
_ROTATION_INTERVAL = 25
_EARLY_ROTATION_STEPS = (1, 5, 12)


class Soap:
    """Updates `matrices`, of shape (count, rows, columns), in place.

    It does not use `torch.optim`, whose import takes longer than a training.
    """

    def __init__(self, matrices: torch.Tensor) -> None:
        count, rows, columns = matrices.shape
        self._matrices = matrices.detach()
        self._step_count = 0
        self._momentum = torch.zeros_like(self._matrices)
        self._variance = torch.zeros_like(self._matrices)
        self._covariances = [torch.zeros(count, size, size) for size in (rows, columns)]
        self._bases = [torch.eye(size).repeat(count, 1, 1) for size in (rows, columns)]

    def step(self, gradient: torch.Tensor, learning_rate: float, weight_decay: float) -> None:
        """Take one step against `gradient` at `learning_rate`, with decoupled `weight_decay`."""
        self._step_count += 1
        self._matrices.mul_(1 - learning_rate * weight_decay)
        self._covariances[0].baddbmm_(gradient, gradient.mT, beta=1 - _VARIANCE_RATE)
        self._covariances[1].baddbmm_(gradient.mT, gradient, beta=1 - _VARIANCE_RATE)
        if self._step_count in _EARLY_ROTATION_STEPS or self._step_count % _ROTATION_INTERVAL == 0:
            self._rotate_bases()
        left, right = self._bases
        rotated = left.mT.bmm(gradient).bmm(right)
        self._momentum.lerp_(rotated, _MOMENTUM_RATE)
        self._variance.lerp_(rotated.square_(), _VARIANCE_RATE)
        variance_correction = (1 - (1 - _VARIANCE_RATE) ** self._step_count) ** 0.5
        momentum_correction = 1 - (1 - _MOMENTUM_RATE) ** self._step_count
        update = self._momentum / self._variance.sqrt().add_(1e-9)
        step_size = learning_rate * variance_correction / momentum_correction
        self._matrices.baddbmm_(left.bmm(update), right.mT, alpha=-step_size)

    def _rotate_bases(self) -> None:
        """Make one power iteration toward each eigenbasis, and carry the running moments over to the new axes."""
        rotations = []
        for side, (covariance, basis) in enumerate(zip(self._covariances, self._bases, strict=True)):
            product = covariance.bmm(basis)
            eigenvalues = (basis * product).sum(dim=1, keepdim=True)
            # The small multiple of the old basis fixes the directions that no gradient has reached.
            product = product / (eigenvalues.amax(dim=2, keepdim=True) + 1e-30) + 1e-6 * basis
            order = eigenvalues.argsort(dim=2, descending=True, stable=True).expand_as(product)
            self._bases[side] = torch.linalg.qr(product.gather(2, order)).Q.contiguous()
            rotations.append(basis.mT.bmm(self._bases[side]))
        left, right = rotations
        self._momentum = left.mT.bmm(self._momentum).bmm(right)
        self._variance = left.square().mT.bmm(self._variance).bmm(right.square())
