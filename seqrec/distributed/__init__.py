"""Ray Data and Ray Train. No other package imports Ray."""

import os


def inside_job() -> bool:
    """Whether `ray job submit` started this process. Does not import Ray."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
