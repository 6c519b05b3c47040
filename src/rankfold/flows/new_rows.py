"""One round for a table that grows: the rows past the watermark are scored, each once.

A batch is named by its number, and scoring a name again replaces its rows. The watermark moves
only after the output is written, so whatever a kill cuts short is done again under the same name.
"""

import re
from dataclasses import replace
from pathlib import Path

from rankfold.config.loading import load_settings
from rankfold.config.names import Source
from rankfold.config.settings import Settings
from rankfold.errors import ConfigError
from rankfold.flows import notices
from rankfold.flows.recovery import tagged
from rankfold.flows.score import score
from rankfold.flows.unattended import announce, ask_for_retraining
from rankfold.registry import versions, watermarks
from rankfold.registry.watermarks import Watermark
from rankfold.tables.readers.sql import count_rows, next_rows
from rankfold.tables.sinks.destinations import destination_of
from rankfold.tables.sources.frames import NewRows
from rankfold.tables.sources.locations import is_database
from rankfold.tasks.step import steps_folded
from rankfold.workspace import if_free, lock

_FEW_ROWS = 5000
"""For fewer, Prefect would spend more time and space on a batch's tasks than we on its rows."""


def work_through_new_rows(config: str) -> bool:
    """Say whether there were any. Rows that cannot be scored are never passed over."""
    settings = load_settings(config)
    if not (table := settings.new_rows):
        raise ConfigError(f"{config} has no `new_rows` section, so there is no table to follow.")
    model, url, column = settings.reference.name, table.source.root, table.watermark
    series = re.sub(r"\W+", "-", f"{Path(config).stem}-{column}")
    with if_free(lock(f"new-rows-{model}")) as free:
        if not free:
            return False
        with notices.of_failure(settings, "Scoring new rows"):
            versions.resolve(settings.reference)
            mark = first = watermarks.load(model, series)
            if mark:
                # A row may come late, with the same time as the last one or an earlier one.
                rows = count_rows(NewRows(url, column, mark.after, mark.until), table.query)
                if rows > mark.rows:
                    mark = _score(replace(mark, rows=rows), series, settings)
            if new := next_rows(url, table.query, column, mark.until if mark else None):
                number = mark.batch + 1 if mark else 1
                rows = count_rows(new, table.query)
                mark = _score(Watermark(number, new.after, new.until, rows), series, settings)
    return mark != first


def _score(mark: Watermark, series: str, settings: Settings) -> Watermark:
    table = settings.new_rows
    assert table
    batch = f"{series}-{mark.batch:06}"
    file = f"{settings.reference.name}-{batch}"
    own = settings.for_batch(batch, f"{file}-quarantine.{table.format}")
    own = own.model_copy(
        update={
            "input": own.input.model_copy(update={"query": table.query}),
            "scoring": own.scoring.model_copy(update={"table": table.table}),
        }
    )
    rows = NewRows(table.source.root, table.watermark, mark.after, mark.until)
    output = table.output.root
    if not is_database(output):
        folder, mark_of_query, query = output.partition("?")
        output = f"{folder.rstrip('/')}/{file}.{table.format}{mark_of_query}{query}"
    with tagged(), steps_folded(mark.rows < _FEW_ROWS):
        outcome = score(Source.holding(rows, str(table.source)), destination_of(output), own)
    watermarks.save(settings.reference.name, series, mark)
    announce(outcome.summary)
    notices.of_scoring(settings, outcome)
    if outcome.drift:
        ask_for_retraining(settings, None, outcome.rows)
    return mark
