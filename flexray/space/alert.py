"""The flow's draws for an alert: fast, but with no importance weights, evidence or convergence checks."""

from dataclasses import dataclass

import numpy as np
from bilby.core.prior import PriorDict

from flexray.errors import InputError
from flexray.models.priors.transform import Parameters
from flexray.space.config import SpaceCase
from flexray.space.flow.sampling import draw_flow_samples, load_flow
from flexray.space.inference.event import Event

__all__ = ["SAMPLE_COUNT", "Alert", "draw_alert"]

SAMPLE_COUNT = 10_000


@dataclass(frozen=True, kw_only=True)
class Alert:
    """An approximate posterior of one merger.

    Attributes
    ----------
    samples : dict of ndarray, shape (SAMPLE_COUNT,)
        Unweighted draws of the flow.
    priors : PriorDict
    injection_parameters : dict of float or None
        The true parameters, if they are known.
    description : str
        The SNR, the frequency range and the noise model, for the user.
    """

    samples: Parameters
    priors: PriorDict
    injection_parameters: dict[str, float] | None
    description: str


def draw_alert(case: SpaceCase) -> Alert:
    """Find the merger in the data of `case`, and draw `SAMPLE_COUNT` samples of the flow."""
    if case.priors or case.prior_file:
        raise InputError(
            "Unweighted draws follow the prior that the flow was trained on. Remove [prior], or --flow-only."
        )
    flow = load_flow(case.data.flow)
    event = Event.from_case(case)
    draws = draw_flow_samples(event, flow, SAMPLE_COUNT, np.random.default_rng(case.options.seed))
    return Alert(
        samples=draws.samples,
        priors=event.priors,
        injection_parameters=event.injection_parameters,
        description=event.description,
    )
