"""Which frames follow each other in time."""

import polars as pl

from edgefirst_assets.schema import Column

MOMENT = Column(
    pl.Int64(), "Rises by 1 from a frame to the next, and leaps between sequences. Null outside one"
)

_LEAP = 1 << 32
_SHORTEST = 3  # images


def moments_of(frames: pl.DataFrame) -> pl.Series:
    """Images form a sequence where their names differ only in their last number, which rises evenly."""
    is_numbered = pl.col("frame").is_not_null()
    parts = pl.col("name").str.extract_groups(r"^(.*?)([0-9]{1,18})([^0-9]*)$").struct
    rows = frames.select(
        is_numbered=is_numbered,
        stem=pl.when(is_numbered).then("name").otherwise(parts["1"] + "\0" + parts["3"]),
        number=pl.coalesce(pl.col("frame").cast(pl.Int64), parts["2"].cast(pl.Int64)),
    )
    rows = rows.with_row_index("row").sort("stem", "number", maintain_order=True)
    rows = rows.with_columns(step=pl.col("number").diff().over("stem"))
    # Photos that were drawn from a larger set have a commonest step too, but most of theirs differ from it.
    usual = pl.col("step").drop_nulls().mode().min().over("stem")
    rows = rows.with_columns(is_even=(pl.col("step") == usual).fill_null(False))
    is_regular = 2 * pl.col("is_even").sum().over("stem") >= pl.len().over("stem")
    follows = (
        pl.when("is_numbered").then(pl.col("step").is_not_null()).otherwise(pl.col("is_even") & is_regular)
    )
    rows = rows.with_columns(sequence=(~follows).cum_sum().cast(pl.Int64))
    is_sequence = pl.col("is_numbered") | (pl.len().over("sequence") >= _SHORTEST)
    moment = pl.when(is_sequence).then(pl.col("sequence") * _LEAP + pl.int_range(pl.len()).over("sequence"))
    return rows.with_columns(moment=moment).sort("row")["moment"]
