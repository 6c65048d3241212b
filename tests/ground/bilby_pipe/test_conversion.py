"""`flexray init --from-ini`, against bilby_pipe's own likelihood and prior."""

import json
import socket
import sys
import threading
from contextlib import suppress
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from unittest import mock

import h5py
import numpy as np
import pytest
from gwpy.timeseries import TimeSeries

from flexray.errors import InputError
from flexray.ground.bilby_pipe import options
from flexray.ground.bilby_pipe.conversion import convert_ini
from tests.ground.bilby_pipe.oracle import build_converted, measure_differences
from tests.helpers import SHARED, needs_shared, run_command

pytest.importorskip("bilby_pipe")

TRIGGER = 1126259462.4
PRIOR = {
    "chirp_mass": "Uniform(minimum=24, maximum=38)",
    "mass_ratio": "Uniform(minimum=0.3, maximum=1)",
    "chi_1": "Uniform(minimum=-0.5, maximum=0.5)",
    "chi_2": "0.1",
    "luminosity_distance": "PowerLaw(alpha=2, minimum=500, maximum=3000)",
    "theta_jn": "Sine(name='theta_jn')",
    "dec": "Cosine(name='dec')",
    "ra": "Uniform(name='ra', minimum=0, maximum=2 * np.pi, boundary='periodic')",
    "psi": "Uniform(minimum=0, maximum=np.pi)",
    "phase": "Uniform(minimum=0, maximum=2 * np.pi)",
}
SIGNAL = dict(zip(PRIOR, (30, 0.8, 0.1, 0.1, 900, 0.4, -1.2, 1.3, 0.6, 1.3), strict=True)) | {"geocent_time": TRIGGER}


def format_prior(separator=", ", **changes):
    return "{\n" + separator.join(f"{name} = {text}" for name, text in (PRIOR | changes).items()) + "\n}"


BASE_SETTINGS = {
    "trigger-time": TRIGGER,
    "detectors": "[L1, H1]",
    "sampling-frequency": 1024,
    "waveform-approximant": "IMRPhenomXAS",
    "data-dict": "{H1: H1.hdf5, L1: L1.hdf5}",
    "channel-dict": "{H1: STRAIN, L1: STRAIN}",
    "psd-length": 8,
    "prior-dict": format_prior(),
}
SIMULATED = {"gaussian-noise": True, "generation-seed": 7, "n-simulation": 1, "injection-dict": SIGNAL}
CALIBRATED = {"calibration-model": "CubicSpline", "spline-calibration-envelope-dict": "{H1: cal.txt, L1: cal.txt}"}
THREE_DETECTORS = SIMULATED | {"detectors": "[H1, L1, V1]"}
VARIANTS = {
    "defaults": {"sampling-frequency": None},
    "lal resampling": {"prior-dict": format_prior("\n")},
    "gwpy resampling": {"resampling-method": "gwpy", "tukey-roll-off": 1.0, "post-trigger-duration": 1.5},
    "psd options": {"psd-method": "welch", "psd-start-time": -30, "psd-maximum-duration": 20},
    "psd overlap": {"psd-fractional-overlap": 0.25, "psd-start-time": 4, "psd-length": 4},
    "psd file narrower than the band": {"psd-dict": "{H1: psd.txt, L1: None}"},
    "frames": {"data-dict": "{H1: H1.gwf, L1: L1*.hdf5}", "trigger-time": TRIGGER + 0.0002},
    "text strain": {"detectors": "[H1]", "data-dict": "{H1: H1.txt}", "psd-dict": "{H1: psd.txt}"},
    "time slide": {"timeslide-dict": "{H1: 0, L1: -3.3}"},
    "injection into strain": {"injection-dict": SIGNAL},
    "injection file": SIMULATED
    | {"injection-dict": None, "injection-file": "signals.json", "injection-numbers": "[1]"},
    "zero noise": SIMULATED | {"gaussian-noise": False, "zero-noise": True, "psd-dict": "{H1: AdV_psd.txt, L1: None}"},
    "calibration off": CALIBRATED | {"calibration-model": "None"},
    "calibration": CALIBRATED | {"maximum-frequency": "{H1: 400, L1: 512}", "minimum-frequency": "{H1: 20, L1: 30}"},
    "correction types": CALIBRATED | {"calibration-correction-type": "{H1: template, L1: data}"},
    "default correction types and sigmas": THREE_DETECTORS
    | CALIBRATED
    | {
        "spline-calibration-envelope-dict": "{H1: cal.txt, V1: cal.txt}",
        "spline-calibration-amplitude-uncertainty-dict": "{L1: 0.1}",
        "spline-calibration-phase-uncertainty-dict": "{L1: 0.05}",
        "spline-calibration-nodes": 5,
    },
    "modes and arguments": {
        "waveform-approximant": "IMRPhenomXHM",
        "mode-array": "[[2, 2], [2, -2], [3, -3]]",
        "waveform-arguments-dict": "{PhenomXHMReleaseVersion: 122019, reference_frequency: 50}",
        "deltaT": 1.0,
    },
    "waveform band": {
        "waveform-approximant": "IMRPhenomT",
        "sampling-frequency": 2048,
        "minimum-frequency": "{H1: 25, L1: 30, waveform: 18}",
        "maximum-frequency": "{H1: 300, L1: 400, waveform: 1024}",
    },
    "tides and PN orders": {
        "waveform-approximant": "TaylorF2",
        "frequency-domain-source-model": "bilby.gw.source.lal_binary_neutron_star",
        "default-prior": "BNSPriorDict",
        "pn-phase-order": 5,
        "pn-tidal-order": 10,
        "prior-dict": format_prior(lambda_1="Uniform(minimum=0, maximum=50)", lambda_2="0"),
    },
    "detector frame": THREE_DETECTORS | {"reference-frame": "V1H1", "time-reference": "L1", "deltaT": 0.1},
    "custom sky prior": {"reference-frame": "H1L1", "prior-dict": format_prior(ra="Uniform(minimum=1, maximum=2)")},
    "built-in prior": {"prior-dict": None, "prior-file": "4s", "waveform-approximant": None},
    "cosmology": {
        "cosmology": "Planck15_LAL",
        "prior-dict": format_prior(
            luminosity_distance="bilby.gw.prior.UniformSourceFrame(name='luminosity_distance', minimum=99, maximum=4e3)"
        ),
    },
}
UNSUPPORTED_SETTINGS = [
    ({"calibration-model": "Precomputed"}, "calibration-model"),
    (CALIBRATED | {"spline-calibration-envelope-dict": "{H1: cal.txt}"}, "calibration-model"),
    (CALIBRATED | {"spline-calibration-nodes": 30}, "spline-calibration-nodes"),
    (CALIBRATED | {"maximum-frequency": 600}, "maximum-frequency"),
    ({"data-dict": None}, "channel-dict"),
    ({"gps-tuple": "(10, 1, 9)"}, "gps-tuple"),
    ({"segment-auto-gating-configuration": "{threshold: 50}"}, "segment-auto-gating-configuration"),
    ({"likelihood-type": "ROQGravitationalWaveTransient"}, "likelihood-type"),
    ({"injection": True}, "injection"),
    (SIMULATED | {"n-simulation": 2}, "n-simulation"),
    (SIMULATED | {"injection-waveform-approximant": "IMRPhenomD"}, "injection-waveform-approximant"),
    ({"injection-file": "signals.json"}, "injection-file"),
    ({"psd-dict": "{H1: aLIGO_O4_high_asd.txt, L1: None}"}, "psd-dict"),
    ({"reference-frame": "H1V1"}, "reference-frame"),
    ({"time-reference": "H1", "prior-dict": format_prior(geocent_time=TRIGGER)}, "time-reference"),
    ({"default-prior": "PriorDict", "prior-dict": format_prior(mass_1="Constraint(30, 50)")}, "default-prior"),
    ({"enforce-signal-duration": False, "minimum-frequency": 5}, "enforce-signal-duration"),
    ({"waveform-arguments-dict": "{minimum_frequency: 40}"}, "waveform-arguments-dict"),
    ({"minimum-frequency": "{H1: 20}"}, "minimum-frequency"),
    ({"mode-aray": "[[2, 2]]"}, "mode-aray is not an option.*'mode-array'"),
    ({"duration": "long"}, "duration"),
    ({"version": True}, "version"),
]


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bilby_pipe")
    rng = np.random.default_rng(0)
    rate = 4096
    for name in ("H1", "L1"):
        samples = rng.standard_normal(64 * rate) * 1e-23 * np.sqrt(rate / 2)
        series = TimeSeries(samples, t0=int(TRIGGER) - 40, sample_rate=rate, name=f"{name}:STRAIN")
        for suffix in ("hdf5", "gwf"):
            series.write(directory / f"{name}.{suffix}")
        series.crop(int(TRIGGER) - 2, int(TRIGGER) + 3).write(directory / f"{name}.txt")
    frequencies = np.geomspace(5, 3000, 50)
    np.savetxt(directory / "psd.txt", [(frequency, 1e-46 * (1 + frequency / 4e3)) for frequency in (25, 100, 300.1)])
    amplitude = 1 + 0.03 * np.sin(np.log(frequencies))
    phase = 0.04 * np.cos(np.log(frequencies))
    columns = [frequencies, amplitude, phase, amplitude - 0.02, phase - 0.03, amplitude + 0.04, phase + 0.02]
    np.savetxt(directory / "cal.txt", np.column_stack(columns))
    content = {name: [value + 0.01, value] for name, value in SIGNAL.items()}
    (directory / "signals.json").write_text(json.dumps({"injections": {"__dataframe__": True, "content": content}}))
    return directory


def write_ini(directory, changes):
    path = directory / "run.ini"
    path.write_text(
        "".join(f"{name} = {value}\n" for name, value in (BASE_SETTINGS | changes).items() if value is not None)
    )
    return path


@pytest.mark.parametrize("variant", VARIANTS)
def test_likelihood_and_prior_match_bilby_pipe(data_directory, variant):
    likelihood_error, prior_error = measure_differences(write_ini(data_directory, VARIANTS[variant]))
    assert likelihood_error < 1e-6
    assert prior_error < 1e-8


@pytest.mark.parametrize(("changes", "message"), UNSUPPORTED_SETTINGS)
def test_unsupported_setting_is_rejected_by_name(data_directory, changes, message):
    with pytest.raises(InputError, match=message):
        convert_ini(write_ini(data_directory, changes))


def test_every_option_is_classified_once():
    from bilby_pipe.parser import create_parser

    classified = [*options.CONVERTED, *options.IRRELEVANT, *options.UNSUPPORTED]
    assert sorted(classified) == sorted(action.dest for action in create_parser()._actions)


def test_unclassified_option_is_rejected_unless_default(data_directory, monkeypatch):
    monkeypatch.setattr("flexray.ground.bilby_pipe.configuration.IRRELEVANT", options.IRRELEVANT - {"epsilon"})
    convert_ini(write_ini(data_directory, {"epsilon": 0.025}))
    with pytest.raises(InputError, match=r"epsilon = 0\.1: this option is newer"):
        convert_ini(write_ini(data_directory, {"epsilon": 0.1}))


def test_configuration_text_is_never_executed(tmp_path, monkeypatch):
    """Every option is set to a module path, an expression and a dictionary that would each create `marker`."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "payload.py").write_text("open('marker', 'w')\n")
    expression = "open('marker','w')"
    (tmp_path / "payload.prior").write_text(f"psi = Uniform(minimum=0, maximum={expression})\n")
    reference = {"__prior__": True, "__function__": True, "__module__": "payload", "__name__": "run"}
    (tmp_path / "payload.json").write_text(json.dumps({"injections": {"psi": reference}}))
    entries = (expression, "payload.Run()", f"Uniform(minimum=0, maximum={expression})", "Sine(name=payload.run())")
    variants = [{"prior-dict": format_prior(psi=entry)} for entry in entries]
    variants.append({"prior-dict": format_prior(conversion_function="payload.run")})
    variants.append({"prior-dict": None, "prior-file": "payload.prior"})
    variants.append({"injection-file": "payload.json"})
    for changes in variants:
        with pytest.raises(InputError):
            convert_ini(write_ini(tmp_path, changes))
    for value in ("payload.run", expression, f"{{H1: {expression}}}"):
        for name in sorted(
            {*options.CONVERTED, *options.UNSUPPORTED, "generation_function", "sampler", "sampler_kwargs"}
        ):
            with suppress(InputError):
                convert_ini(write_ini(tmp_path, {name.replace("_", "-"): value}))
    assert not (tmp_path / "marker").exists()
    assert "payload" not in sys.modules


def test_open_data_conversion_has_no_side_effects(tmp_path, monkeypatch, capfd):
    attempts = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *arguments, **_: attempts.append(arguments))
    monkeypatch.setattr(socket.socket, "connect", lambda *arguments: attempts.append(arguments))
    monkeypatch.chdir(tmp_path)
    changes = {"trigger-time": "GW150914", "channel-dict": "{H1: GWOSC, L1: GWOSC}", "deltaT": 1, "create-plots": True}
    path = write_ini(tmp_path, changes | {"prior-dict": None, "prior-file": "4s", "waveform-approximant": None})
    table, _ = convert_ini(path)
    assert (table["data"]["event"], table["data"]["time_prior_width"], table["data"]["H1"]) == ("GW150914", 1, {})
    table, _ = convert_ini(write_ini(tmp_path, changes | {"trigger-time": TRIGGER}))
    assert table["data"]["H1"] == {"channel": "GWOSC"}
    assert (attempts, list(tmp_path.iterdir())) == ([], [path])
    assert capfd.readouterr() == ("", "")


def test_open_data_by_gps_time_equal_the_same_files_on_disk(tmp_path, monkeypatch):
    rate = 16384
    start = int(TRIGGER) - 20
    file_name = f"H-H1_GWOSC_16KHZ_R1-{start}-32.hdf5"
    with h5py.File(tmp_path / file_name, "w") as file:
        file["strain/Strain"] = np.random.default_rng(0).standard_normal(32 * rate) * 1e-21
        file["strain/Strain"].attrs.update(Xstart=start, Xspacing=1 / rate, Xunits="second", Yunits="")
        file["meta/Detector"] = "H1"
    changes = {"detectors": "[H1]", "psd-length": 4, "data-dict": f"{{H1: {file_name}}}"}
    expected, _ = build_converted(write_ini(tmp_path, changes))

    path = write_ini(tmp_path, changes | {"channel-dict": "{H1: GWOSC}", "data-dict": "{H1: absent.hdf5}"})
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        host = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("FLEXRAY_GWOSC_HOST", host)
        get_urls = mock.Mock(return_value=[f"{host}/{file_name}"])
        monkeypatch.setattr("gwosc.locate.get_urls", get_urls)
        threading.Thread(target=server.handle_request, daemon=True).start()
        fetched, _ = build_converted(path)
    cached, _ = build_converted(path)
    get_urls.assert_called_once_with("H1", int(TRIGGER) - 18, int(TRIGGER) + 3, sample_rate=rate, host=host)
    assert fetched.noise_log_likelihood() == cached.noise_log_likelihood() == expected.noise_log_likelihood()


def test_missing_bilby_pipe_gives_the_install_command(data_directory, monkeypatch):
    monkeypatch.setitem(sys.modules, "bilby_pipe.parser", None)
    with pytest.raises(InputError, match="pip install bilby_pipe"):
        convert_ini(write_ini(data_directory, {}))


def test_short_strain_uses_the_builtin_psd_estimate_with_a_note(data_directory, tmp_path):
    result = run_command("init", tmp_path / "case.toml", "--from-ini", write_ini(data_directory, {"psd-length": None}))
    assert result.returncode == 0
    (note,) = result.stderr.splitlines()
    assert "flexray's own estimate" in note
    text = (tmp_path / "case.toml").read_text()
    assert text.startswith("# bilby_pipe would fail")
    assert "psd_duration" not in text


@needs_shared
def test_reference_configurations_are_converted():
    names = ("calibration-off", "dropped-physics", "prior-dict-lines", "named-prior")
    analyses = {name: build_converted(SHARED / f"inputs/ini-{name}/run.ini") for name in names}
    assert not any(name.startswith("recalib") for name in analyses["calibration-off"][1])
    likelihood, priors = analyses["dropped-physics"]
    arguments = likelihood.waveform_generator.waveform_arguments
    assert (arguments["mode_array"], arguments["PhenomXHMReleaseVersion"]) == ([[2, 2], [2, -2]], 122019)
    assert priors["geocent_time"].width == pytest.approx(1)
    assert set(analyses["prior-dict-lines"][1]) == {*PRIOR, "geocent_time"}
    assert analyses["named-prior"][1]["chirp_mass"].minimum == 12.299703
    with pytest.raises(InputError, match=r"channel-dict = .*DCS-CALIB_STRAIN_C02"):
        convert_ini(SHARED / "data/user-configs/bilby_pipe-GW150914.ini")
