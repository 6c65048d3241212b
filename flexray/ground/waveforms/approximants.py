"""What flexray knows of individual approximants: their modes, their data files and their domains.

The limits are those at which LAL raises an error. They lie beyond a surrogate's training range.
"""

from dataclasses import dataclass
from math import inf

from bilby.gw import WaveformGenerator

__all__ = ["Approximant", "Mode", "get_approximant"]

type Mode = tuple[int, int]  # (l, m)

_LAL_DATA_SOURCE = "https://zenodo.org/records/14999310"


@dataclass(frozen=True, kw_only=True)
class Approximant:
    """The properties of a waveform model. The defaults describe one that is not in the table.

    Attributes
    ----------
    name : str
    call_milliseconds : float
        The order of magnitude of one call for a heavy binary, by which a study orders its models.
    frequency_modes : tuple of (int, int)
        The default modes, as `mode_array` lists them, if that selects them in the frequency domain.
    has_time_modes : bool
        Whether one solve gives every mode.
    needs_pyseobnr : bool
        Whether the model is that package's, and not LAL's.
    has_lal_multibanding : bool
        Whether LAL by default interpolates the model from a coarse grid of its own.
    data_file : str or None
        A file that must be in `LAL_DATA_PATH`.
    data_source : str
        Where to get it.
    domains : tuple of (float, float)
        A binary is valid if m_1 / m_2 and both spin magnitudes are within one of these pairs of maxima.
    duration : float or None
        Before the merger, in units of the total mass. `minimum_frequency = 0` selects all of it.
    max_orbital_frequency : float
        The limit on the orbital angular frequency, times the total mass, at the reference and minimum frequencies.
    """

    name: str
    call_milliseconds: float = 1.0
    frequency_modes: tuple[Mode, ...] = ()
    has_time_modes: bool = False
    needs_pyseobnr: bool = False
    has_lal_multibanding: bool = False
    data_file: str | None = None
    data_source: str = _LAL_DATA_SOURCE
    domains: tuple[tuple[float, float], ...] = ((inf, inf),)
    duration: float | None = None
    max_orbital_frequency: float = inf


_PHENOM_MODES = ((2, 2), (2, 1), (3, 3), (3, 2), (4, 4))
_PHENOM_X_MODES = tuple((degree, sign * order) for degree, order in _PHENOM_MODES for sign in (1, -1))
_APPROXIMANTS = (
    Approximant(name="IMRPhenomHM", frequency_modes=(*_PHENOM_MODES, (4, 3)), call_milliseconds=4),
    Approximant(name="IMRPhenomXHM", call_milliseconds=2, frequency_modes=_PHENOM_X_MODES, has_lal_multibanding=True),
    Approximant(name="IMRPhenomXPHM", call_milliseconds=5, frequency_modes=_PHENOM_X_MODES, has_lal_multibanding=True),
    Approximant(name="IMRPhenomTHM", call_milliseconds=8, has_time_modes=True),
    Approximant(name="IMRPhenomTPHM", call_milliseconds=15, has_time_modes=True),
    Approximant(name="SEOBNRv4HM_PA", call_milliseconds=50, has_time_modes=True),
    Approximant(name="SEOBNRv4P", call_milliseconds=1000, has_time_modes=True),
    Approximant(name="SEOBNRv4PHM", call_milliseconds=1000, has_time_modes=True),
    Approximant(name="SEOBNRv5HM", call_milliseconds=30, has_time_modes=True, needs_pyseobnr=True),
    Approximant(name="SEOBNRv5PHM", call_milliseconds=80, has_time_modes=True, needs_pyseobnr=True),
    Approximant(
        name="NRSur7dq2",
        call_milliseconds=20,
        has_time_modes=True,
        data_file="NRSur7dq2.h5",
        data_source="the source archive at https://pypi.org/project/NRSur7dq2",
        domains=((3.01, 1.0),),
        duration=4500,
        max_orbital_frequency=0.201,
    ),
    Approximant(
        name="NRSur7dq4",
        call_milliseconds=20,
        has_time_modes=True,
        data_file="NRSur7dq4_v1.0.h5",
        domains=((6.01, 1.0),),
        duration=4300,
        max_orbital_frequency=0.201,
    ),
    Approximant(
        name="NRHybSur3dq8",
        call_milliseconds=30,
        has_time_modes=True,
        data_file="NRHybSur3dq8_lal_v1.0.h5",
        domains=((9.1, 0.91), (10.1, 0.81)),
    ),
    Approximant(name="SEOBNRv4_ROM", data_file="SEOBNRv4ROM_v3.0.hdf5", domains=((97.98, 1.0),)),
    Approximant(name="SEOBNRv4HM_ROM", data_file="SEOBNRv4HMROM_v1.0.hdf5", domains=((50.0, 1.0),)),
    Approximant(name="SEOBNRv5_ROM", data_file="SEOBNRv5ROM_v1.0.hdf5", domains=((100.0, 0.998),)),
    Approximant(name="SEOBNRv5HM_ROM", data_file="SEOBNRv5HMROM_v1.0.hdf5", domains=((100.0, 0.998),)),
    Approximant(name="SEOBNRv4T_surrogate", data_file="SEOBNRv4T_surrogate_v2.0.0.hdf5"),
)
_APPROXIMANTS_BY_NAME = {approximant.name.lower(): approximant for approximant in _APPROXIMANTS}


def get_approximant(model: WaveformGenerator | str) -> Approximant:
    """Return the properties of `model`, a generator or a name. A tidal extension has those of its base model."""
    name = model if isinstance(model, str) else str(model.waveform_arguments.get("waveform_approximant"))
    return _APPROXIMANTS_BY_NAME.get(name.partition("_NRTidal")[0].lower(), Approximant(name=name))
