"""A flow's data set: shards of simulated examples on disk, and the batches that are drawn from them."""

import logging
import math
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from flexray.execution.executor import Executor, Resources, Workload
from flexray.execution.factory import open_executor
from flexray.execution.task_queue import TaskQueue
from flexray.space.flow.latent_examples import LatentExampleSimulator, build_latent_batch
from flexray.space.flow.raw_examples import RawExampleSimulator
from flexray.space.flow.raw_inputs import RawBatchBuilder
from flexray.space.priors import PARAMETER_COUNT
from flexray.storage.formats import read_arrays, write_arrays

__all__ = ["SHARD_PATTERN", "Batch", "Dataset"]

logger = logging.getLogger("flexray")

type Batch = tuple[torch.Tensor, torch.Tensor]  # the flow's inputs, and the points whose density it should maximize

SHARD_PATTERN = "examples-*.npz"

_MAX_VALUES_PER_SHARD = 2**25  # 128 MiB in single precision
_MAX_EXAMPLES_PER_SHARD = 4000
_VALIDATION_FRACTION = 0.05  # of the shards
_MAX_VALIDATION_EXAMPLES = 4096
_PREFETCH_COUNT = 7  # shards, each read by its own thread: one thread cannot read as fast as a GPU trains
_CACHED_SHARD_COUNT = 16

# Independent streams of random numbers.
_SIMULATION_STREAM = 0
_TRAINING_STREAM = 1
_VALIDATION_STREAM = 2


class Dataset:
    """The examples of one training. The first shards are held out for validation.

    Parameters
    ----------
    directory : Path
        Holds the shards.
    uses_raw_data : bool
        As in `Architecture`.
    example_count : int
        It is rounded up to whole shards, of which there are at least two.
    seed : int
    device : str
        The torch device of the batches.
    """

    def __init__(self, directory: Path, *, uses_raw_data: bool, example_count: int, seed: int, device: str) -> None:
        self.device = device
        self._seed = seed
        self._simulator = RawExampleSimulator() if uses_raw_data else LatentExampleSimulator()
        self._build_batch = RawBatchBuilder(device) if uses_raw_data else self._build_latent_batch
        self._stored_dtype = np.float32 if uses_raw_data else np.float64
        self._shard_size = min(
            _MAX_VALUES_PER_SHARD // self._simulator.payload_size, _MAX_EXAMPLES_PER_SHARD, math.ceil(example_count / 2)
        )
        shard_count = math.ceil(example_count / self._shard_size)
        self._paths = [directory / f"examples-{index:05}.npz" for index in range(shard_count)]
        self._validation_shard_count = max(1, round(_VALIDATION_FRACTION * shard_count))
        readers = ThreadPoolExecutor(_PREFETCH_COUNT)
        self._request_shard = lru_cache(_CACHED_SHARD_COUNT)(lambda index: readers.submit(self._read_shard, index))

    def simulate_missing_shards(self, resources: Resources) -> None:
        """Simulate and write the shards that are not on disk, with the workers that `resources` describes."""
        with open_executor(resources, (type(self._simulator).__module__,)) as executor:
            for index, path in enumerate(self._paths):
                if not path.exists():
                    self._simulate_shard(executor, index)

    def _simulate_shard(self, executor: Executor, index: int) -> None:
        rng = np.random.default_rng([self._seed, _SIMULATION_STREAM, index])
        task_queue = TaskQueue(self._simulator.payload_size, int(rng.integers(2**32)))
        with executor.open_evaluator(Workload(self._simulator), task_queue, lambda *_: None) as evaluator:
            evaluator.submit(0, rng.random((self._shard_size, PARAMETER_COUNT)))
            values = evaluator.collect(self._shard_size)
        examples = values.payload[np.isfinite(values.payload).all(axis=1)]
        write_arrays(self._paths[index], {"rows": examples.astype(self._stored_dtype)})
        message = f"Simulated shard {index + 1} of {len(self._paths)} of the training set"
        if values.failure:
            message += f"; {self._shard_size - len(examples)} examples failed, the first with {values.failure}"
        logger.info(message)

    def _read_shard(self, index: int) -> torch.Tensor:
        return torch.from_numpy(read_arrays(self._paths[index])["rows"]).to(self.device)

    def _build_latent_batch(self, examples: torch.Tensor, rng: np.random.Generator) -> Batch:
        inputs, points = build_latent_batch(examples.cpu().numpy(), rng)
        return torch.from_numpy(inputs).float().to(self.device), torch.from_numpy(points).float().to(self.device)

    def draw_training_block(self, block_index: int, block_size: int) -> Batch:
        """Draw examples with replacement from one training shard.

        The shards are cycled, and each supplies about as many examples as it holds before the next is used.

        Parameters
        ----------
        block_index : int
            The number of blocks drawn before this one. With the seed, it determines the result.
        block_size : int
            The number of examples, which must be the same for all blocks.

        Returns
        -------
        Batch
        """
        position = block_index * block_size // self._shard_size
        training_shard_count = len(self._paths) - self._validation_shard_count
        futures = [
            self._request_shard(self._validation_shard_count + (position + offset) % training_shard_count)
            for offset in range(1 + _PREFETCH_COUNT)
        ]
        examples = futures[0].result()
        rng = np.random.default_rng([self._seed, _TRAINING_STREAM, block_index])
        return self._build_batch(examples[rng.integers(len(examples), size=block_size)], rng)

    def build_validation_batches(self, batch_size: int) -> list[Batch]:
        """Return the examples of the first held-out shard, in batches of at most `batch_size`."""
        rng = np.random.default_rng([self._seed, _VALIDATION_STREAM])
        examples = self._read_shard(0)[:_MAX_VALIDATION_EXAMPLES]
        return [self._build_batch(batch, rng) for batch in examples.split(batch_size)]
