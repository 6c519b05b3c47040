"""Which columns are features, and how their cells are read."""

from pydantic import Field

from rankfold.config.section import Section


class ColumnSettings(Section):
    """Columns are given by name, or by a pattern with `*` and `?`."""

    keep: tuple[str, ...] = Field(
        default=(), description="Columns carried to the output, not features."
    )
    include: tuple[str, ...] = Field(
        default=(), description="If given, only these can be features."
    )
    exclude: tuple[str, ...] = Field(default=(), description="Columns neither used nor carried.")
    numeric: tuple[str, ...] = Field(
        default=(),
        description="Columns that are features although they look like ids or hold a code.",
    )
    categories: bool = Field(
        default=False, description="Make a feature of every category. A target implies this."
    )
    category: tuple[str, ...] = Field(
        default=(), description="Columns to use as categories, such as integer codes."
    )
    missing_values: tuple[str, ...] = Field(
        default=(), description="Numbers and words that mean a gap, besides the usual spellings."
    )
