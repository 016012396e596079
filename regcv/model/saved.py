"""A model as a JSON file, and back. docs/saved-format.md describes every entry.

Every later release must read format 1. So an entry's name and meaning never change, and anything
that an earlier release would misread needs a new format number. A family is saved by its `name`.
"""

from __future__ import annotations

import json
import math
import os
from collections.abc import Collection
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from regcv.arrays import Codes, Floats
from regcv.errors import RegcvError
from regcv.families.family import Family
from regcv.formula.encoding import decode, decode_labels, encode, encode_labels
from regcv.formula.saving import recipe_from_data, recipe_to_data
from regcv.model.model import FactorEffects, Model, Retransformation, Unavailable
from regcv.model.prediction_intervals import (
    ErrorQuantiles,
    LevelVariances,
    Leverage,
    PredictionIntervals,
    Weighting,
)
from regcv.model.response_transforms import RESPONSE_TRANSFORMS

FORMAT = 1
KIND = "regcv model"


def to_json(model: Model) -> str:
    """The text of a model's file, with one line for each of the model's entries."""
    try:
        entries = _model_to_data(model)
        lines = [f'  "{key}": {json.dumps(v, allow_nan=False)}' for key, v in entries.items()]
    except RegcvError:
        raise
    except ValueError as error:
        raise RegcvError(
            "The model cannot be saved, because one of its numbers is not finite. Rescale any "
            "variable whose values are extreme."
        ) from error
    head = f'"kind": "{KIND}", "format": {FORMAT}, "sha256": "{checksum(entries)}"'
    return "{" + head + ',\n "model": {\n' + ",\n".join(lines) + "\n }\n}\n"


def read_model(path: str | os.PathLike[str], families: Collection[Family]) -> Model:
    """The model in a file, which names one of `families`. A damaged or newer file is refused."""
    if not isinstance(path, str | os.PathLike):
        raise RegcvError(f'Give the path of a saved model, such as "model.json", not {path!r}.')
    source = Path(path).expanduser()
    try:
        content = source.read_bytes()
    except OSError as error:
        raise RegcvError(f"'{source}' cannot be read: {error.strerror}. Check the path.") from error
    try:
        file = json.loads(content, parse_float=_finite, parse_constant=_finite)
        if not isinstance(file, dict) or file.get("kind") != KIND:
            raise ValueError(f'it does not have "kind": "{KIND}"')
        if (version := _Entries(file).of("format", int)) <= FORMAT:
            return _checked_model(file, families)
    except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError) as error:
        cause = (
            f"{error} is missing, or unknown to this release"
            if isinstance(error, KeyError)
            else error
        )
        raise RegcvError(
            f"'{source}' is damaged, or is not a saved regcv model: {cause}. Use another copy, or "
            "save the result again."
        ) from error
    raise RegcvError(
        f"'{source}' is in format {version}, from a newer release of regcv. This release reads "
        f"formats up to {FORMAT}. Upgrade regcv to load it."
    )


def checksum(entries: Any) -> str:
    """A digest of a model's entries, which their order and the file's spacing do not affect."""
    return sha256(json.dumps(entries, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(f"it holds {text} in place of a number")
    return value


def _model_to_data(model: Model) -> dict[str, Any]:
    assert model.coefficients is not None
    return {
        "formula": model.formula,
        "family": model.family.name,
        "classes": None if model.classes is None else encode_labels(model.classes),
        "scores": {name: v if math.isfinite(v) else None for name, v in model.measures.items()},
        "params": model.coefficients.tolist(),
        "recipe": recipe_to_data(model.recipe),
        "origin": model.origin.tolist(),
        "slopes": model.slopes.tolist(),
        "level": model.level,
        "level_weights": model.level_weights.tolist(),
        "absorbed": [_effects_to_data(effects) for effects in model.effects],
        "response_scale": _retransformation_to_data(model.retransformation),
        "intervals": _intervals_to_data(model.intervals),
    }


def _retransformation_to_data(undo: Retransformation | Unavailable | None) -> Any:
    if not isinstance(undo, Retransformation):
        return undo and {"unavailable": undo.reason}
    return {"transform": undo.transform.name, "name": undo.name, "smearing": undo.smearing.tolist()}


def _intervals_to_data(intervals: PredictionIntervals | Unavailable) -> dict[str, Any]:
    if isinstance(intervals, Unavailable):
        return {"unavailable": intervals.reason}

    def quantiles(found: ErrorQuantiles) -> dict[str, Any]:
        arrays = {"coverage": found.coverage, "low": found.low, "high": found.high}
        return {name: values.tolist() for name, values in arrays.items()} | {"count": found.count}

    leverage, weighting = intervals.leverage, intervals.weighting
    return {
        "columns": leverage.columns.tolist(),
        "root": leverage.root.T.tolist(),
        "factors": [{"known": f.known.tolist(), "unseen": f.unseen} for f in leverage.levels],
        "mean_power": intervals.mean_power,
        "quantiles": quantiles(intervals.quantiles),
        "weighting": weighting
        and {
            "column": encode(weighting.column),
            "mean": weighting.mean,
            "power": weighting.power,
            "quantiles": quantiles(weighting.quantiles),
        },
    }


class _Entries:
    """A JSON object, whose entries are checked as they are read. A fault raises ValueError."""

    def __init__(self, data: Any, where: str = "") -> None:
        if not isinstance(data, dict):
            raise ValueError(f"{where.rstrip('.')} is not an object")
        self.data, self._where = data, where

    def of(self, name: str, *types: type | None) -> Any:
        """An entry that has one of `types`, or any type if none is given."""
        self.require(name, name in self.data, "is missing")
        value = self.data[name]
        kind = None if value is None else type(value)
        self.require(name, not types or kind in types, "has the wrong type")
        return value

    def require(self, name: str, condition: Any, fault: str = "is out of range") -> None:
        if not condition:
            raise ValueError(f"{self._where}{name} {fault}")

    def number(self, name: str, least: float = -math.inf) -> float:
        value = float(self.of(name, int, float))
        self.require(name, value >= least)
        return value

    def numbers(self, name: str, length: int | None, least: float = -math.inf) -> Floats:
        values = self.of(name, list)
        self.require(name, {*map(type, values)} <= {int, float}, "holds something but numbers")
        self.require(name, length in (None, len(values)), f"does not have {length} numbers")
        self.require(name, min(values, default=least) >= least)
        return np.array(values, float)

    def part(self, name: str) -> _Entries:
        return _Entries(self.of(name), f"{self._where}{name}.")

    def parts(self, name: str) -> list[_Entries]:
        return [_Entries(item, f"{self._where}{name}.") for item in self.of(name, list)]


def _checked_model(file: dict[str, Any], families: Collection[Family]) -> Model:
    top = _Entries(file)
    top.require("format", top.of("format") >= 1)
    entries = _Entries(top.of("model", dict))
    model = _model(entries, families)
    # The checks of single entries come first because their messages say more.
    if top.of("sha256", str) != checksum(entries.data):
        raise ValueError("its contents have changed since it was saved")
    return model


def _model(entries: _Entries, families: Collection[Family]) -> Model:
    recipe = recipe_from_data(entries.of("recipe", dict))
    family = {family.name: family for family in families}[entries.of("family", str)]
    q, sizes = len(recipe.names), [len(factor.levels) for factor in recipe.factors]
    effects = tuple(map(_effects, entries.parts("absorbed")))
    classes = entries.of("classes", list if family.has_classes else None)
    entries.require("classes", classes is None or len(classes) == 2, "does not have 2 labels")
    scores = entries.part("scores")
    return Model(
        entries.of("formula", str),
        recipe,
        family,
        entries.numbers("origin", q),
        entries.numbers("slopes", q),
        entries.number("level"),
        entries.numbers("level_weights", sum(sizes), least=0),
        effects,
        classes and (decode(classes[0]), decode(classes[1])),
        _intervals(entries.part("intervals"), q, sizes + [len(e.values) for e in effects]),
        entries.of("response_scale", dict, None)
        and _retransformation(entries.part("response_scale")),
        entries.numbers("params", q),
        {name: math.nan if v is None else scores.number(name) for name, v in scores.data.items()},
    )


def _effects_to_data(effects: FactorEffects) -> dict[str, Any]:
    by_group = effects.latest_by_group
    return {
        "name": effects.factor.name,
        "levels": encode_labels(effects.factor.labels),
        "effects": effects.values.tolist(),
        "latest": effects.latest,
    } | ({} if by_group is None else {"latest_by_group": _effects_to_data(by_group)})


def _effects(entries: _Entries) -> FactorEffects:
    labels, latest = decode_labels(entries.of("levels", list)), entries.of("latest", int, None)
    entries.require("levels", len(set(labels)) == len(labels), "has a label twice")
    entries.require("latest", latest is None or 0 <= latest < len(labels))
    factor = Codes(entries.of("name", str), np.empty(0, np.intp), labels)
    crossed = "latest_by_group" in entries.data
    by_group = _effects(entries.part("latest_by_group")) if crossed else None
    return FactorEffects(factor, entries.numbers("effects", len(labels)), latest, by_group)


def _retransformation(entries: _Entries) -> Retransformation | Unavailable:
    if "unavailable" in entries.data:
        return Unavailable(entries.of("unavailable", str))
    transform = {t.name: t for t in RESPONSE_TRANSFORMS}[entries.of("transform", str)]
    smearing = entries.numbers("smearing", 2, least=0)
    return Retransformation(transform, entries.of("name", str), smearing)


def _intervals(entries: _Entries, q: int, sizes: list[int]) -> PredictionIntervals | Unavailable:
    if "unavailable" in entries.data:
        return Unavailable(entries.of("unavailable", str))
    columns = entries.numbers("columns", None, least=0)
    entries.require("columns", np.isin(columns, np.arange(q)).all())
    width, factors = 1 + len(columns), entries.parts("factors")
    root = [
        _Entries({"root": row}, "intervals.").numbers("root", width)
        for row in entries.of("root", list)
    ]
    entries.require("factors", len(factors) == len(sizes), f"does not have {len(sizes)} entries")
    levels = tuple(
        LevelVariances(factor.numbers("known", size, least=0), factor.number("unseen", least=0))
        for factor, size in zip(factors, sizes, strict=True)
    )
    weighting = None
    if entries.of("weighting", dict, None) is not None:
        part = entries.part("weighting")
        weighting = Weighting(
            decode(part.of("column", str, int)),
            part.number("mean", least=math.ulp(0)),
            part.number("power", least=0),
            _quantiles(part.part("quantiles")),
        )
    return PredictionIntervals(
        Leverage(columns.astype(np.intp), np.reshape(root, (len(root), width)).T, levels),
        entries.number("mean_power", least=0),
        _quantiles(entries.part("quantiles")),
        weighting,
    )


def _quantiles(entries: _Entries) -> ErrorQuantiles:
    coverage = entries.numbers("coverage", None, least=0)
    entries.require("coverage", len(coverage) > 1 and (np.diff(coverage, append=1) > 0).all())
    low, high = (entries.numbers(name, len(coverage)) for name in ("low", "high"))
    return ErrorQuantiles(coverage, low, high, entries.number("count", least=2))
