"""The stored formats of flow.npz, training.npz and training.json.

Every stored key is spelled out here, so renaming a class, a field or an attribute does not change a file.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import torch
from torch import nn

from flexray.space.flow.network import Flow
from flexray.space.flow.presets import Architecture, Preset
from flexray.storage.files import translate_read_errors
from flexray.storage.formats import read_arrays, write_arrays
from flexray.storage.schema import SCALAR, ListOf, Record

__all__ = [
    "encode_flow",
    "encode_training_settings",
    "get_trainable_parameters",
    "read_flow",
    "restore_checkpoint",
    "write_checkpoint",
    "write_flow",
]

_ARCHITECTURE_SCHEMA = Record(
    Architecture,
    {
        "raw": ("uses_raw_data", SCALAR),
        "channels": ("channel_count", SCALAR),
        "features": ("feature_count", SCALAR),
        "dimensions": ("dimension_count", SCALAR),
        "compressed": ("projection_width", SCALAR),
        "embedding": ("embedding_widths", ListOf(SCALAR)),
        "context": ("context_width", SCALAR),
        "steps": ("coupling_count", SCALAR),
        "kept": ("identity_counts", ListOf(SCALAR)),
        "hidden": ("conditioner_width", SCALAR),
        "blocks": ("conditioner_block_count", SCALAR),
        "bins": ("spline_bin_count", SCALAR),
        "batch_norm": ("uses_batch_norm", SCALAR),
    },
)
# For each stored key, the name of the entry in torch's state of one parameter.
_ADAM_ENTRIES = {"step": "step", "exp_avg": "exp_avg", "exp_avg_sq": "exp_avg_sq"}


def _iterate_tensors(layer: nn.Module, key: str) -> Iterator[tuple[str, torch.Tensor]]:
    """Yield the stored key and the value of each tensor of `layer`. Layers in a sequence are keyed by position."""
    if isinstance(layer, nn.Sequential):
        for index, sublayer in enumerate(layer):
            yield from _iterate_tensors(sublayer, f"{key}.{index}")
    if isinstance(layer, nn.Linear | nn.BatchNorm1d):
        yield f"{key}.weight", layer.weight
        yield f"{key}.bias", layer.bias
    if isinstance(layer, nn.BatchNorm1d):
        yield f"{key}.running_mean", layer.get_buffer("running_mean")
        yield f"{key}.running_var", layer.get_buffer("running_var")
        yield f"{key}.num_batches_tracked", layer.get_buffer("num_batches_tracked")


def _get_stored_tensors(flow: Flow) -> dict[str, torch.Tensor]:
    """Return the tensors of `flow` by stored key. Their order is part of the format of training.npz."""
    tensors: dict[str, torch.Tensor] = {}
    for index, layer in enumerate(flow.projections):
        tensors.update(_iterate_tensors(layer, f"weights/channels.{index}"))
    tensors.update(_iterate_tensors(flow.embedding, "weights/embedding"))
    for index, coupling in enumerate(flow.couplings):
        tensors.update(_iterate_tensors(coupling.conditioner, f"weights/couplings.{index}.conditioner"))
    return tensors


def get_trainable_parameters(flow: Flow) -> list[nn.Parameter]:
    """Return the parameters of `flow`, in the order by which training.npz indexes the optimizer's state."""
    return [tensor for tensor in _get_stored_tensors(flow).values() if isinstance(tensor, nn.Parameter)]


def encode_flow(flow: Flow) -> dict[str, np.ndarray]:
    """Return the architecture and the weights of `flow`, by stored key."""
    weights = {key: tensor.detach().cpu().numpy() for key, tensor in _get_stored_tensors(flow).items()}
    return _ARCHITECTURE_SCHEMA.encode(flow.architecture, "architecture") | weights


@torch.no_grad()
def _load_weights(flow: Flow, arrays: Mapping[str, np.ndarray]) -> None:
    for key, tensor in _get_stored_tensors(flow).items():
        if arrays[key].shape != tensor.shape:  # copy_ would broadcast
            raise ValueError(f"{key} has shape {arrays[key].shape}, but the architecture needs {tuple(tensor.shape)}")
        tensor.copy_(torch.from_numpy(arrays[key]))


def write_flow(path: Path, flow: Flow, validation_gain: float) -> None:
    """Write `flow` to `path`, with its `validation_gain` in nats."""
    write_arrays(path, encode_flow(flow) | {"held_out_gain": validation_gain})


def read_flow(path: Path) -> Flow:
    """Return the flow at `path` in evaluation mode, without advancing torch's random number generator."""
    with translate_read_errors(path, "Give a flow.npz that `flexray taiji train` wrote."), torch.random.fork_rng():
        arrays = read_arrays(path)
        flow = Flow(_ARCHITECTURE_SCHEMA.decode(arrays, "architecture"))
        _load_weights(flow, arrays)
    return flow.eval()


def write_checkpoint(path: Path, flow: Flow, optimizer: torch.optim.Adam, step_count: int) -> None:
    """Write the state of a training.

    Parameters
    ----------
    path : Path
    flow : Flow
    optimizer : torch.optim.Adam
        It must have been built from `get_trainable_parameters(flow)`.
    step_count : int
        The number of completed steps.
    """
    optimizer_arrays = {
        f"adam/{index}/{stored_key}": state[entry].cpu().numpy()
        for index, state in optimizer.state_dict()["state"].items()
        for stored_key, entry in _ADAM_ENTRIES.items()
    }
    write_arrays(path, encode_flow(flow) | optimizer_arrays | {"step": step_count})


def restore_checkpoint(path: Path, flow: Flow, optimizer: torch.optim.Adam) -> int:
    """Load the checkpoint at `path` into `flow` and `optimizer`, and return the number of completed steps."""
    with translate_read_errors(path):
        arrays = read_arrays(path)
        _load_weights(flow, arrays)
        optimizer_state = optimizer.state_dict()
        for index in range(len(get_trainable_parameters(flow))):
            optimizer_state["state"][index] = {
                entry: torch.from_numpy(arrays[f"adam/{index}/{stored_key}"])
                for stored_key, entry in _ADAM_ENTRIES.items()
            }
        optimizer.load_state_dict(optimizer_state)
        return int(arrays["step"])


def encode_training_settings(preset: Preset, seed: int) -> dict[str, object]:
    """Return the content of training.json for a training with this `preset` and `seed`."""
    architecture = {
        stored_key: getattr(preset.architecture, attribute)
        for stored_key, (attribute, _) in _ARCHITECTURE_SCHEMA.fields.items()
    }
    return {
        "architecture": architecture,
        "examples": preset.example_count,
        "steps": preset.step_count,
        "batch": preset.batch_size,
        "rate": preset.learning_rate,
        "seed": seed,
    }
