"""Read a configuration with bilby_pipe's parser, without executing any of its text.

bilby_pipe's parser and its string converters evaluate literals only. Its `Input` class does more: some properties
import the modules that the file names, pass priors to `eval`, query GWOSC or create directories. Only the properties
in `_LITERAL_PROPERTIES` are used.
"""

import io
import logging
import re
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from flexray.errors import InputError, suggest_choice
from flexray.ground.bilby_pipe.options import CONVERTED, IRRELEVANT, RETIRED, UNSUPPORTED
from flexray.storage.text_files import read_text

__all__ = ["Configuration", "SettingError", "read_configuration", "suppress_messages", "translate_setting_errors"]

# In the order of assignment, since later setters read earlier values.
_LITERAL_PROPERTIES = (
    "detectors",
    "minimum_frequency",
    "maximum_frequency",
    "mode_array",
    "prior_dict",
    "injection_numbers",
)
_COLOR_CODE = re.compile(r"\x1b\[\d+m")
_EMPTY_VALUES = (None, "{}")


def _format_option(name: str) -> str:
    return name.replace("_", "-")


class SettingError(InputError):
    """A setting, named in the message, cannot be carried over to a case."""


@contextmanager
def translate_setting_errors(*names: str) -> Iterator[None]:
    """Report any error in the block as a `SettingError` that names the options `names`."""
    try:
        yield
    except SettingError:
        raise
    except Exception as error:  # bilby_pipe's converters raise many types on malformed text
        raise SettingError(f"{', '.join(map(_format_option, names))}: {error}") from error


@contextmanager
def suppress_messages() -> Iterator[None]:
    """Suppress the log records, warnings and standard output of bilby and bilby_pipe."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(previous_level)


@dataclass(frozen=True)
class Configuration:
    """A parsed configuration.

    Attributes
    ----------
    options : Namespace
        The values from bilby_pipe's parser, with its defaults.
    inputs : bilby_pipe.input.Input
        With only `_LITERAL_PROPERTIES` assigned.
    directory : Path
        The directory of the file.
    notes : list of str
        Differences from bilby_pipe's analysis, for the user. The converters append to it.
    """

    options: Namespace
    inputs: Any
    directory: Path
    notes: list[str] = field(default_factory=list)

    @property
    def is_simulated(self) -> bool:
        """Whether bilby_pipe would simulate the noise, and read no strain."""
        return self.options.gaussian_noise or self.options.zero_noise

    def reject_setting(self, name: str, reason: str) -> NoReturn:
        """Raise a `SettingError` with the option `name`, its value and `reason`."""
        raise SettingError(f"{_format_option(name)} = {getattr(self.options, name)}: {reason}.")

    def parse_dictionary(self, name: str) -> dict[str, Any]:
        """Return the dictionary option `name`, parsed by bilby_pipe's grammar. It is empty if unset."""
        from bilby_pipe.utils import convert_string_to_dict

        text = getattr(self.options, name)
        with translate_setting_errors(name):
            return {} if text is None else dict(convert_string_to_dict(text))

    def find_files(self, name: str, pattern: str) -> list[Path]:
        """Return the files that match `pattern`, a path or glob from the option `name`.

        bilby_pipe resolves paths against the directory where it is started, which is either the working directory or
        the configuration's. A pattern that matches different files in the two is rejected.
        """
        matches = set()
        for directory in (self.directory, Path.cwd()):
            path = directory / pattern
            paths = Path(path.anchor).glob(str(path.relative_to(path.anchor))) if "*" in pattern else [path]
            if files := tuple(sorted(path.resolve() for path in paths if path.is_file())):
                matches.add(files)
        if len(matches) > 1:
            self.reject_setting(name, f"{pattern} is in both {self.directory} and {Path.cwd()}. Give an absolute path")
        return list(matches.pop()) if matches else []

    def resolve_paths(self, name: str, pattern: str) -> list[str]:
        """Return `find_files(name, pattern)` as text. A missing file keeps its path, for `flexray check` to report."""
        return [str(path) for path in self.find_files(name, pattern) or [self.directory / pattern]]


def _create_parser() -> ArgumentParser:
    try:
        from bilby_pipe.parser import create_parser
    except ImportError as error:
        raise InputError(
            f"bilby_pipe's parser is needed, but cannot be imported ({error}). Install it with: pip install bilby_pipe"
        ) from error

    def raise_error(message: str) -> NoReturn:
        raise InputError(message)

    parser = create_parser(top_level=True)
    parser.error = raise_error
    parser.exit = lambda *_: raise_error("help and version are command-line flags. Remove them.")
    return parser


def _list_option_errors(parser: ArgumentParser, options: Namespace, unknown_arguments: list[str]) -> list[str]:
    errors = []
    for argument in unknown_arguments:
        name = argument.partition("=")[0].removeprefix("--")
        if argument.startswith("--") and name.replace("-", "_") not in RETIRED:
            suggestion = suggest_choice(name, map(_format_option, vars(options)))
            remedy = suggestion if suggestion.startswith("Did you mean") else "Remove it."
            errors.append(f"{name} is not an option of the installed bilby_pipe. {remedy}")
    for name, value in vars(options).items():
        if name not in CONVERTED | IRRELEVANT and value not in (parser.get_default(name), *_EMPTY_VALUES):
            reason = UNSUPPORTED.get(
                name, "this option is newer than flexray's converter. Remove it, or upgrade flexray"
            )
            errors.append(f"{_format_option(name)} = {value}: {reason}.")
    return errors


def read_configuration(path: Path) -> Configuration:
    """Parse the file at `path`, and reject all unknown and unsupported options in one error."""
    read_text(path, "bilby_pipe configuration")  # checks the size and encoding
    parser = _create_parser()
    from bilby_pipe.input import Input

    try:
        options, unknown_arguments = parser.parse_known_args([str(path.resolve())])
    except Exception as error:
        message = _COLOR_CODE.sub("", str(error))
        raise InputError(f"bilby_pipe's parser rejects it: {message}") from error
    if errors := _list_option_errors(parser, options, unknown_arguments):
        raise SettingError("\n".join(dict.fromkeys(errors)))
    inputs = Input(options, [], print_msg=False)
    inputs.sampling_frequency = options.sampling_frequency
    for name in _LITERAL_PROPERTIES:
        with translate_setting_errors(name):
            setattr(inputs, name, getattr(options, name))
    return Configuration(options, inputs, path.resolve().parent)
