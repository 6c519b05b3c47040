"""Runs a Great Expectations suite on a frame, with no project folder and no call home."""

from functools import cache
from threading import Lock
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)

_ONE_AT_A_TIME = Lock()


@cache
def _batches() -> Any:
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        analytics_enabled=False,
        progress_bars=ProgressBarsConfig(globally=False),
    )
    context = gx.get_context(config, mode="ephemeral")
    asset = context.data_sources.add_pandas("rankfold").add_dataframe_asset("table")
    return asset.add_batch_definition_whole_dataframe("whole")


def suite_of(name: str, expectations: list[Any]) -> Any:
    _batches()  # A suite cannot be made before there is a context.
    return gx.ExpectationSuite(name, expectations)


def run(expectations: list[Any], frame: pd.DataFrame) -> list[Any]:
    """The results of those that fail. Each lists the frame's rows that made it fail."""
    options = {"result_format": "COMPLETE", "return_unexpected_index_query": False}
    with _ONE_AT_A_TIME:  # The context keeps the current batch as shared state.
        batch = _batches().get_batch({"dataframe": frame})
        outcome = batch.validate(suite_of("run", expectations), result_format=options)
    return [result for result in outcome.results if not result.success]


def failure_of(result: Any) -> str | None:
    """Why an expectation could not be evaluated at all, if so."""
    info = result.exception_info or {}
    for each in (info, *info.values()):
        if hasattr(each, "get") and each.get("raised_exception"):
            return str(each.get("exception_message"))
    return None
