"""Skipping a test point at which the waveform fails."""

import logging

import pytest

from flexray.ground.errors import NotSeparableError, try_evaluate

pytestmark = pytest.mark.fast


def test_failure_is_skipped_and_logged(caplog):
    def invert_mass(point):
        return 1 / point["mass_1"]

    caplog.set_level(logging.DEBUG, logger="flexray.ground.errors")
    assert try_evaluate(invert_mass, {"mass_1": 2.0}) == 0.5
    assert try_evaluate(invert_mass, {"mass_1": 0.0}) is None
    assert "ZeroDivisionError" in caplog.text


def test_not_separable_error_propagates():
    def reject_model(point):
        raise NotSeparableError("the source model has a scalar polarization")

    with pytest.raises(NotSeparableError, match="scalar polarization"):
        try_evaluate(reject_model, {})
