"""Logging configuration, for the entry points and the workers."""

import logging
import sys

__all__ = ["configure_logging", "suppress_bilby_logs"]


class _ProgressBarHandler(logging.Handler):
    """Writes to standard error without breaking a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(self.format(record), file=sys.stderr)


def configure_logging() -> None:
    """Send flexray's log to standard error, unless the user has configured logging."""
    logger = logging.getLogger("flexray")
    if logger.hasHandlers():
        return
    handler = _ProgressBarHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    logger.addHandler(handler)
    if logger.level == logging.NOTSET:
        logger.setLevel(logging.INFO)


def suppress_bilby_logs(min_level: int) -> None:
    """Drop bilby's records below `min_level`, in a process that flexray owns.

    This uses a filter, because importing bilby resets its logger's level.
    """
    logging.getLogger("bilby").addFilter(lambda record: record.levelno >= min_level)
