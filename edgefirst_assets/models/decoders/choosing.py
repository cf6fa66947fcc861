"""Choose a model's decoder: from the config, then its metadata, then its outputs' shapes and values."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from edgefirst_assets.config import HeadConfig
from edgefirst_assets.errors import ModelError
from edgefirst_assets.models.decoders.candidates import are_probabilities
from edgefirst_assets.models.decoders.decoder import Decoder
from edgefirst_assets.models.decoders.head import Arrays, Head
from edgefirst_assets.models.decoders.readings import (
    are_alike,
    decoder_for,
    detections,
    layouts,
    plausible_readings,
)
from edgefirst_assets.models.decoders.registry import fit_decoders
from edgefirst_assets.models.model_info import Metadata
from edgefirst_assets.models.settings import FROM_CONFIG
from edgefirst_assets.text.wording import counted

TABLE = "table"
_BY_SHAPES, _BY_VALUES = "output shapes", "output shapes and values"
_MAX_NAMED = 4


@dataclass(frozen=True)
class Trials:
    """The model's outputs on some frames. Each function runs the model when it is first called."""

    generated: Callable[[], Arrays]
    real: Callable[[], Sequence[Arrays]]  # there may be none

    def all(self) -> list[Arrays]:
        return [self.generated(), *self.real()]


class Choice(NamedTuple):
    name: str
    origin: str
    head: HeadConfig  # with the parts that were settled


def choose_decoder(
    head: Head, named: str | None, metadata: Metadata, trials: Trials
) -> tuple[Choice, Decoder]:
    """Return the only decoder that can be right, or raise. `named` is the config's."""
    choice = _Chooser(head, named, metadata, trials).choose()
    decoder = fit_decoders(replace(head, described=choice.head))[choice.name]
    if decoder.has_one_score and not choice.head.activation:
        (output,) = head.outputs
        is_activated = all(are_probabilities(output.real(arrays[0])) for arrays in trials.all())
        choice = choice._replace(head=HeadConfig(activation="none" if is_activated else "sigmoid"))
    return choice, decoder


class _Chooser:
    def __init__(self, head: Head, named: str | None, metadata: Metadata, trials: Trials) -> None:
        self._head, self._named, self._metadata, self._trials = head, named, metadata, trials
        self._wanted = named or metadata.settings.get("decoder")
        every = {name: each for name, each in fit_decoders(head).items() if name != TABLE}
        self._by_name = [name for name, each in every.items() if each.must_be_named]
        self._fitting = {
            name: each for name, each in every.items() if name == self._wanted or not each.must_be_named
        }

    def choose(self) -> Choice:
        given, fitting, wanted = self._head.described, self._fitting, self._wanted
        if wanted == TABLE or (given.given() and not any(map(self._takes_the_head, fitting))):
            if self._named not in (None, TABLE):
                raise ModelError(
                    f"the {self._named} decoder takes no such `head`. Remove `decoder`, or `head`."
                )
            return self._as_a_table(self._readings(), FROM_CONFIG if given.given() else self._metadata.origin)
        if self._named:
            return self._only({name: fitting[name] for name in fitting.keys() & {self._named}}, FROM_CONFIG)
        # A pose or oriented-box head must not be mistaken for a plain detector.
        if wanted and wanted.endswith(("_pose", "_obb")):
            others = {name: each for name, each in fitting.items() if each.tasks != ("box",)}
            return self._only(
                {wanted: fitting[wanted]} if wanted in fitting else others, self._metadata.origin
            )
        # Metadata names a family. With six columns, its plain and its end-to-end heads have one shape.
        if wanted in fitting and not (wanted == "yolo" and "end2end" in fitting):
            return Choice(str(wanted), self._metadata.origin, given)
        if len(fitting) == 1 and not any(each.is_a_table for each in fitting.values()):
            return self._only(fitting, _BY_SHAPES)
        return self._by_values()

    def _takes_the_head(self, name: str) -> bool:
        parts = self._head.described.given().keys()
        if self._fitting[name].has_one_score:
            return parts <= {"activation"}
        return name == "anchors" and parts <= {"anchors", "activation"}

    def _by_values(self) -> Choice:
        readings, first = self._readings(), [self._trials.generated()] if self._fitting else []
        trials = self._trials.all() if readings[1:] else first
        results = [detections(decoder_for(self._head, each), trials) for each in readings if trials]

        def is_possible(decoder: Decoder) -> bool:
            if decoder.is_refuted_by(first[0]):
                return False
            is_checked = decoder.is_a_table and readings
            return not is_checked or any(are_alike(detections(decoder, trials), each) for each in results)

        likely = {name: each for name, each in self._fitting.items() if is_possible(each)}
        likely = {name: each for name, each in likely.items() if not each.is_fallback} or likely
        if self._wanted in likely:
            return Choice(str(self._wanted), self._metadata.origin, HeadConfig())
        if list(likely) == ["yolox"] and readings:  # nothing in its values shows that it is right
            others = _settings_for(readings, every_part=True)
            raise ModelError(
                f'{self._found} fit more than one decoder. Set `decoder = "yolox"`, or {others}.'
            )
        is_open = any(each.has_open_boxes for each in likely.values()) and readings[1:]
        is_blank = readings[1:] and not self._fitting and not any(map(len, results))
        if readings and (is_open or not likely) and not is_blank:
            return self._as_a_table(readings, _BY_VALUES)
        return self._only(likely or self._fitting, _BY_VALUES if len(self._fitting) > 1 else _BY_SHAPES)

    def _readings(self) -> list[HeadConfig]:
        """Return the plausible readings as a table. Real frames are tried if a generated one leaves doubt."""
        head = replace(self._head, described=HeadConfig(**self._metadata.head | self._head.described.given()))
        if not layouts(head):
            return []
        readings = plausible_readings(head, [self._trials.generated()])
        return readings if len(readings) == 1 else plausible_readings(head, self._trials.all())

    def _as_a_table(self, readings: Sequence[HeadConfig], origin: str) -> Choice:
        if not readings:
            raise ModelError(
                f"{self._found} are no table of boxes and scores that `head` describes. Check `labels`, and "
                "say in `head.outputs` what each output holds."
            )
        if readings[1:] and self._metadata.head:  # EdgeFirst's layouts all start with the box
            readings = [
                each for each in readings if not any(" box" in text for text in each.outputs or ())
            ] or readings
        if readings[1:] and all("class" in " ".join(each.outputs or ()) for each in readings):
            # A list of detections has corners by convention, and every frame is checked against that.
            readings = [each for each in readings if each.boxes == "xyxy"] or readings
        if readings[1:]:
            raise ModelError(
                f"{self._found} can be read in {len(readings)} ways. Set {_settings_for(readings)}. "
                "`edgefirst-assets inspect --find-settings` tries them on your labels."
            )
        return Choice(TABLE, origin, readings[0])

    def _only(self, decoders: Mapping[str, Decoder], origin: str) -> Choice:
        if len(decoders) == 1:
            return Choice(next(iter(decoders)), origin, self._head.described)
        names = decoders or (self._fitting if self._named else {})
        choices = " or ".join(f'`decoder = "{name}"`' for name in names)
        if not names:
            oriented = f'`decoder = "{self._by_name[0]}"` for oriented boxes, or ' if self._by_name else ""
            raise ModelError(
                f"{self._found} fit no decoder. Check that `labels` lists each of the model's classes: with "
                f"`background` where an output has it, and both classes of a binary model. Set {oriented}"
                "`keypoint_shape` for a pose model. Describe another head in `head`, or import its "
                "`predictions`."
            )
        if self._named:
            raise ModelError(
                f"{self._found} do not fit the {self._named} decoder. Check `labels`, or set {choices}."
            )
        raise ModelError(f"{self._found} fit more than one decoder. Set {choices}.")

    @property
    def _found(self) -> str:
        shapes = ", ".join(output.info.shape_text for output in self._head.outputs)
        return f"outputs of shape {shapes} with {counted(len(self._head.classes), 'class name')}"


def _settings_for(readings: Sequence[HeadConfig], *, every_part: bool = False) -> str:
    """Return the values of `head` that choose each reading. They name only the parts that differ."""
    described = [each.given() for each in readings]
    keys = [
        key for key in described[0] if every_part or any(each[key] != described[0][key] for each in described)
    ]
    tables = (
        ", ".join(f"{key} = {json.dumps(each[key])}" for key in keys) for each in described[:_MAX_NAMED]
    )
    return " or ".join(f"`head = {{ {each} }}`" for each in tables)
