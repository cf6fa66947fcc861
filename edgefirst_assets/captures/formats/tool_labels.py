"""Convert the records of a labelling tool's export to a session's label rows."""

from collections.abc import Iterable, Iterator, Sequence

from edgefirst_assets.captures.formats.labels import SessionView
from edgefirst_assets.captures.formats.regions import INDEX, SCORE, Record


def placed(
    session: SessionView, file: str, records: Iterable[Record], names: Sequence[str] = ()
) -> Iterator[Record]:
    """Yield the records as label rows of `file`.

    A record with an INDEX refers to that frame of the nearest sequence. `names` are hints at its name.
    """
    sequence = None
    for record in records:
        if record.get(SCORE, 1) != 1:
            session.fields.add(file, SCORE)
        if INDEX in record:
            sequence = sequence or session.frames.sequence_near(file, names, session.files.source.name)
            yield record | sequence.reference(record[INDEX]) | {"source": file}
        else:
            yield record | {"source": file}
