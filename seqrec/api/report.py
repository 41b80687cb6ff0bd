"""Writing a finished run's report."""

import logging

from seqrec.storage import Location, PathLike

logger = logging.getLogger("seqrec")


def write_report(run: PathLike) -> Location:
    """Write report.html in a run or a sweep, anew, and return its path."""
    return _write(run, again=True)


def report_once(folder: Location) -> None:
    """Write the report if it is missing. The run is finished by now, so a failure is only a warning."""
    try:
        _write(folder, again=False)
    except Exception as error:
        logger.warning(f"{folder} is complete, but has no report ({error!r}); try `seqrec report {folder}`")


def _write(run: PathLike, again: bool) -> Location:
    from seqrec.report.page import write_pages  # and with it SciPy, which training does without

    return write_pages(run, again=again)
