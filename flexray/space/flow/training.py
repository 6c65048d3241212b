"""Train a flow by maximum likelihood, on a GPU if there is one. A training resumes from its output directory.

The objective is the information gain in nats: the mean of ln(flow density / base density) at the true parameters. The
base density is the prior for a flow on raw data, and otherwise the posterior that the `FisherTransform` implies.
"""

import logging
import math
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from flexray.errors import InputError
from flexray.execution.executor import Resources
from flexray.execution.hardware import discover_hardware
from flexray.execution.signals import SignalHandler, interrupt_on_signal
from flexray.space.flow.dataset import SHARD_PATTERN, Batch, Dataset
from flexray.space.flow.network import Flow, compute_base_log_density
from flexray.space.flow.presets import Preset
from flexray.space.flow.schemas import (
    encode_training_settings,
    get_trainable_parameters,
    restore_checkpoint,
    write_checkpoint,
    write_flow,
)
from flexray.storage.formats import read_json, write_json
from flexray.storage.locking import lock_directory
from flexray.storage.output_files import validate_output_file

__all__ = ["FLOW_FILENAME", "TrainingOptions", "train_flow"]

logger = logging.getLogger("flexray")

FLOW_FILENAME = "flow.npz"
_CHECKPOINT_FILENAME = "training.npz"
_SETTINGS_FILENAME = "training.json"

_MAX_GRADIENT_NORM = 2.0
# GPU memory for the paper's architecture.
_GPU_RESERVED_BYTES = 9e9  # the weights and the cached shards
_GPU_BYTES_PER_EXAMPLE = 5e6


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """Settings of the training loop that training.json does not record.

    Attributes
    ----------
    max_block_size : int
        A batch is assembled from blocks of at most this many examples. It affects which examples are drawn.
    checkpoint_interval : float
        The minimum time between checkpoints, in s.
    max_checkpoint_time_fraction : float
        The interval is extended so that checkpoints take at most this fraction of the time.
    """

    max_block_size: int = 512
    checkpoint_interval: float = 60.0
    max_checkpoint_time_fraction: float = 0.05


def _compute_gains(flow: Flow, batch: Batch) -> torch.Tensor:
    inputs, points = batch
    return flow(inputs, points) - compute_base_log_density(points)


def _count_micro_batches(block_count: int, block_size: int, device: str) -> int:
    """Return the number of backward passes in a step. A GPU is fully used only by as many blocks as it can hold."""
    if device == "cpu":
        return block_count
    available_bytes = torch.cuda.get_device_properties().total_memory - _GPU_RESERVED_BYTES
    blocks_per_micro_batch = max(int(available_bytes / (_GPU_BYTES_PER_EXAMPLE * block_size)), 1)
    return math.ceil(block_count / blocks_per_micro_batch)


def _validate_directory(directory: Path, settings: dict[str, object]) -> None:
    """Record `settings` in a new output directory, or raise an `InputError` if a used one has other settings."""
    settings_path = directory / _SETTINGS_FILENAME
    if not settings_path.exists():
        for path in (directory / FLOW_FILENAME, directory / _CHECKPOINT_FILENAME, *directory.glob(SHARD_PATTERN)):
            validate_output_file(path)
        write_json(settings_path, settings)
    stored_settings = read_json(settings_path)
    differences = [
        f"{key} ({stored_settings.get(key)} there, {value} here)"
        for key, value in settings.items()
        if stored_settings.get(key) != value
    ]
    if differences:
        raise InputError(
            f"{directory} holds a training that differs in {', '.join(differences)}. Choose another --outdir."
        )


class _Trainer:
    """Adam with cosine decay, gradient accumulation and checkpoints."""

    def __init__(self, flow: Flow, preset: Preset, dataset: Dataset, options: TrainingOptions) -> None:
        self._flow = flow
        self._preset = preset
        self._dataset = dataset
        self._options = options
        self._optimizer = torch.optim.Adam(get_trainable_parameters(flow), fused=True)
        self._block_size = min(preset.batch_size, options.max_block_size)
        self._blocks_per_step = preset.batch_size // self._block_size
        micro_batch_count = _count_micro_batches(self._blocks_per_step, self._block_size, dataset.device)
        # For each micro-batch, the indices of its blocks within a step.
        self._micro_batches = np.array_split(np.arange(self._blocks_per_step), micro_batch_count)
        self._validation_batches = dataset.build_validation_batches(self._block_size)

    @torch.no_grad()
    def compute_validation_gain(self) -> float:
        self._flow.eval()
        return float(torch.cat([_compute_gains(self._flow, batch) for batch in self._validation_batches]).mean())

    def _take_step(self, step: int) -> float:
        """Update the weights, and return the gain on the training batch."""
        self._flow.train()
        self._optimizer.zero_grad()
        gains = []
        for micro_batch in self._micro_batches:
            block_indices = step * self._blocks_per_step + micro_batch
            blocks = [self._dataset.draw_training_block(int(index), self._block_size) for index in block_indices]
            inputs, points = zip(*blocks, strict=True)
            gain = _compute_gains(self._flow, (torch.cat(inputs), torch.cat(points))).mean()
            loss = -gain * len(blocks) / self._blocks_per_step
            loss.backward()
            gains.append(gain.item())
        torch.nn.utils.clip_grad_norm_(self._flow.parameters(), _MAX_GRADIENT_NORM, error_if_nonfinite=True)
        decay = (1 + np.cos(np.pi * step / self._preset.step_count)) / 2
        self._optimizer.param_groups[0]["lr"] = self._preset.learning_rate * decay
        self._optimizer.step()
        return float(np.mean(gains))

    def train(self, checkpoint_path: Path, signal_handler: SignalHandler) -> None:
        """Take the steps that remain after the checkpoint, if there is one."""
        step_count = self._preset.step_count
        first_step = restore_checkpoint(checkpoint_path, self._flow, self._optimizer) if checkpoint_path.exists() else 0
        next_checkpoint_time = time.monotonic() + self._options.checkpoint_interval
        recent_gains = []
        for step in range(first_step, step_count):
            signal_handler.raise_if_signaled()
            recent_gains.append(self._take_step(step))
            step_end_time = time.monotonic()
            if step_end_time > next_checkpoint_time or step + 1 == step_count:
                write_checkpoint(checkpoint_path, self._flow, self._optimizer, step + 1)
                logger.info(
                    f"Step {step + 1:,} of {step_count:,}: a gain of {np.mean(recent_gains):.3f} nats in training, "
                    f"and {self.compute_validation_gain():.3f} in validation"
                )
                recent_gains.clear()
                min_interval = (time.monotonic() - step_end_time) / self._options.max_checkpoint_time_fraction
                next_checkpoint_time = step_end_time + max(self._options.checkpoint_interval, min_interval)


def train_flow(
    preset: Preset, *, seed: int, output_directory: Path, resources: Resources, options: TrainingOptions | None = None
) -> float:
    """Simulate a data set, train a flow on it, and write flow.npz.

    Parameters
    ----------
    preset : Preset
    seed : int
    output_directory : Path
        If it holds a training with the same `preset` and `seed`, that training resumes.
    resources : Resources
        The workers that simulate the examples. Their number is also that of torch's threads.
    options : TrainingOptions, optional

    Returns
    -------
    float
        The information gain on the validation examples, in nats.
    """
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cuda":
        torch.set_float32_matmul_precision("high")  # enables the tensor cores
    with lock_directory(output_directory):
        _validate_directory(output_directory, encode_training_settings(preset, seed))
        dataset = Dataset(
            output_directory,
            uses_raw_data=preset.architecture.uses_raw_data,
            example_count=preset.example_count,
            seed=seed,
            device=device,
        )
        dataset.simulate_missing_shards(resources)
        torch.manual_seed(seed)
        torch.set_num_threads(
            discover_hardware().worker_capacity if resources.workers is None else max(resources.workers, 1)
        )
        flow = Flow(preset.architecture).to(device)
        logger.info(f"Training {sum(parameter.numel() for parameter in flow.parameters()):,} weights on the {device}")
        with interrupt_on_signal() as signal_handler:
            trainer = _Trainer(flow, preset, dataset, options or TrainingOptions())
            trainer.train(output_directory / _CHECKPOINT_FILENAME, signal_handler)
            validation_gain = trainer.compute_validation_gain()
        write_flow(output_directory / FLOW_FILENAME, flow, validation_gain)
    return validation_gain
