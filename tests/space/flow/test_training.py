"""Training a flow, and resuming it."""

from dataclasses import replace

import numpy as np
import pytest

from flexray.errors import InputError
from flexray.execution.executor import Resources
from flexray.space.flow.dataset import Dataset
from flexray.space.flow.presets import PRESETS
from flexray.space.flow.sampling import draw_flow_samples
from flexray.space.flow.schemas import encode_flow, read_flow
from flexray.space.flow.training import TrainingOptions, train_flow
from flexray.space.inference.event import Event
from tests.space.helpers import PARAMETER_NAMES, build_case

PRESET = replace(PRESETS["narrow"], example_count=64, step_count=4, batch_size=32)
# Each step has two blocks, and ends with a checkpoint.
OPTIONS = TrainingOptions(max_block_size=16, checkpoint_interval=0, max_checkpoint_time_fraction=np.inf)


def train(output_directory, preset=PRESET):
    train_flow(preset, seed=1, output_directory=output_directory, resources=Resources(workers=0), options=OPTIONS)
    return read_flow(output_directory / "flow.npz")


@pytest.fixture(scope="module")
def trained_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("trained")
    train(directory)
    return directory


def test_interrupted_training_resumes_to_the_same_weights(trained_directory, tmp_path, monkeypatch):
    draw_training_block = Dataset.draw_training_block

    def fail_in_third_step(dataset, block_index, block_size):
        if block_index == 5:
            raise RuntimeError("injected failure")
        return draw_training_block(dataset, block_index, block_size)

    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="injected failure"):
        patch.setattr(Dataset, "draw_training_block", fail_in_third_step)
        train(tmp_path)
    with np.load(tmp_path / "training.npz") as checkpoint:
        assert checkpoint["step"] == 2
    actual = encode_flow(train(tmp_path))
    expected = encode_flow(read_flow(trained_directory / "flow.npz"))
    assert all(np.array_equal(actual[key], array) for key, array in expected.items())


def test_trained_raw_flow_draws_all_parameters_on_another_date(trained_directory):
    flow = read_flow(trained_directory / "flow.npz")
    assert flow.couplings[0].conditioner[-1].weight.any()  # it is zero before training
    event = Event.from_case(build_case(data={"reference_day": 200}))
    assert set(draw_flow_samples(event, flow, 100, np.random.default_rng(1)).samples) == set(PARAMETER_NAMES)


def test_directory_of_another_training_is_rejected(trained_directory):
    with pytest.raises(InputError, match=r"differs in steps \(4 there, 5 here\)"):
        train(trained_directory, replace(PRESET, step_count=5))
