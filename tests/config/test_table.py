"""The conversion of a case's values, and the message for each kind of invalid value."""

import re

import pytest

from flexray.errors import InputError
from flexray.workflows.cases import parse_case
from tests.helpers import EXAMPLES, build_demo_case

pytestmark = pytest.mark.fast

CONSTANT_CALIBRATION = {"calibration_amplitude_sigma": 0.1, "calibration_phase_sigma": 0.1, "calibration_nodes": 10}
SPACE_DATA = {"detector": "taiji", "reference_day": 30}


def test_values_are_converted_and_paths_are_relative_to_the_case():
    case = build_demo_case(data={"H1": {"strain": "../a.hdf5", "notches": [[59, 61]]}}, waveform={"modes": [[2, -2]]})
    assert case.detectors["H1"].strain == [EXAMPLES.resolve().parent / "a.hdf5"]
    assert repr(case.detectors["H1"].notches) == "[(59.0, 61.0)]"
    assert repr(case.waveform.modes) == "[(2, -2)]"
    assert repr(case.data.duration) == "4.0"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": {"duration": "4"}}, "In [data], duration must be a number above 0 and at most 2048 s, not '4'."),
        ({"data": {"duration": True}}, "not True"),
        ({"data": {"duration": None}}, "In [data], duration is required"),
        ({"data": {"duration": None, "duraton": 4}}, "'duraton' is not a known key. Did you mean 'duration'?"),
        ({"data": {"conditioning": "bilby-pipe"}}, "not 'bilby-pipe'. Did you mean 'bilby_pipe'?"),
        ({"data": {"H1": {"strain": 3}}}, "In [data.H1], strain must be a list in square brackets, not 3"),
        ({"data": {"H1": {"strain": [3]}}}, "each item of strain must be a path in quotes, not 3"),
        ({"data": {"H1": {"notches": [59, 61]}}}, "each item of notches must be a pair [low, high] in Hz, not 59"),
        ({"data": {"H1": {"notches": [[59]]}}}, "a pair [low, high] in Hz, not [59]"),
        ({"data": {"H1": {"time_slide": float("inf")}}}, "time_slide must be a number in s, not inf"),
        ({"waveform": {"modes": [[2.0, 2]]}}, "In [waveform], each item of modes must be a pair of integers"),
        ({"waveform": {"approximant": 4}}, "approximant must be text in quotes, not 4"),
        ({"injection": {"psi": "1"}}, "In [injection], psi must be a number, not '1'"),
        ({"injection": {"seed": -1}}, "seed must be an integer of at least 0, not -1"),
        ({"prior": {"file": "a\0"}}, "In [prior], file must be a valid path"),
        ({"prior": None}, "prior is required"),
        ({"sampler": 1}, "sampler must be a table, not 1"),
        ({"sampelr": {}}, "'sampelr' is not a part of a case file. Did you mean 'sampler'?"),
        ({"data": {"sampling_frequency": 1000.1}}, "give 4000.4 samples"),
        ({"data": {"duration": 2}}, "post_trigger_duration = 2 s must be below duration = 2 s"),
        ({"data": {"roll_off": 2}}, "roll_off = 2 s must be below"),
        ({"data": {"time_reference": "H1"}}, "time_reference = 'H1' needs time_prior_width"),
        ({"data": {"psd_duration": 32}}, 'psd_duration = 32.0 needs conditioning = "bilby_pipe"'),
        ({"data": {"psd_method": "welch"}}, "psd_method = 'welch' needs psd_duration"),
        ({"data": {"conditioning": "bilby_pipe", "psd_duration": 2}}, "shorter than duration = 4 s"),
        ({"data": {"H1": {"asd": "a.txt"}}}, "In [data.H1], asd and curve each give the noise"),
        ({"data": {"H1": {"notches": [[61, 59]]}}}, "empty interval [61, 59] Hz"),
        ({"data": {"H1": CONSTANT_CALIBRATION | {"calibration": "a.txt"}}}, "For a constant uncertainty"),
        ({"data": {"H1": {"time_slide": 1}}}, "time_slide = 1 s needs strain"),
        ({"data": {"h1": {}}}, "second table for H1"),
        ({"data": {"H1": None, "L1": None}}, "no detector"),
    ],
)
def test_invalid_ground_case_gives_one_line(changes, message):
    with pytest.raises(InputError, match=re.escape(message)) as caught:
        build_demo_case(**changes)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("data", "sampler", "message"),
    [
        ({"arm_length": 3}, {}, "arm_length must be a number from 5e+08 to 4e+09 m, not 3"),
        ({"confusion_years": True}, {}, "confusion_years must be 0, 0.5, 1, 2 or 4, not True"),
        ({"galaxy": "synthetic", "confusion_years": 0}, {}, "needs confusion_years above 0"),
        ({"galaxy": "a\0"}, {}, "a valid path"),
        ({"psd": "a.txt", "covariance": "fit"}, {}, "each give the noise"),
        ({"file": "a.hdf5"}, {}, "both a file in [data] and an [injection]"),
        ({}, {"preset": "paper"}, "preset = 'paper' is for detectors on the ground"),
    ],
)
def test_invalid_space_case_is_rejected(data, sampler, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse_case({"data": SPACE_DATA | data, "injection": {}, "sampler": sampler}, EXAMPLES, "space")


def test_space_detector_name_ignores_case():
    assert parse_case({"data": SPACE_DATA, "injection": {}}, EXAMPLES, "space").data.detector == "Taiji"
