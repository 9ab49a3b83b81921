"""The previous events as columns that are conditioned on."""

import math

from stream_maha.kernels import helper
from stream_maha.model.gaussian.factor import LAG, MISSING
from stream_maha.model.scratch import Scratch
from stream_maha.model.settings import Config
from stream_maha.model.state import Entity


@helper
def fill_lags(config: Config, entity: Entity, work: Scratch) -> None:
    for k in range(len(entity.lags)):
        value = work.row[config.numeric + k] = entity.lags[k]
        is_known = value == value and entity.progress.events > k // config.judged
        work.roles[config.numeric + k] = LAG if is_known else MISSING


@helper
def remember_lags(config: Config, entity: Entity, work: Scratch, is_outlier: bool) -> None:
    """An outlier is remembered as missing, so that it is not held against the event after it."""
    for k in range(len(entity.lags) - 1, config.judged - 1, -1):
        entity.lags[k] = entity.lags[k - config.judged]
    for j in range(config.judged):
        entity.lags[j] = math.nan if is_outlier or work.roles[j] == MISSING else work.row[j]
