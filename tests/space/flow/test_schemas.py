"""The stored keys of a flow. test_format_1.py reads files of the released format."""

import pytest

from flexray.errors import InputError
from flexray.space.flow.network import Flow
from flexray.space.flow.presets import PRESETS
from flexray.space.flow.schemas import encode_flow, get_trainable_parameters, read_flow
from flexray.storage.formats import write_arrays

pytestmark = pytest.mark.fast


@pytest.mark.parametrize("preset_name", ["default", "narrow"])
def test_schema_covers_every_tensor(preset_name):
    flow = Flow(PRESETS[preset_name].architecture)
    assert sum(key.startswith("weights/") for key in encode_flow(flow)) == len(flow.state_dict())
    assert set(get_trainable_parameters(flow)) == set(flow.parameters())


def test_weight_of_the_wrong_shape_is_rejected(tmp_path):
    arrays = encode_flow(Flow(PRESETS["default"].architecture))
    arrays["weights/channels.0.bias"] = arrays["weights/channels.0.bias"][:1]
    write_arrays(tmp_path / "flow.npz", arrays)
    with pytest.raises(InputError, match=r"channels\.0\.bias has shape \(1,\)"):
        read_flow(tmp_path / "flow.npz")
