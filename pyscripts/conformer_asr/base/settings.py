"""The base of all typed settings, and their loading from YAML and JSON."""

import difflib
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
    model_validator,
)

from conformer_asr.base.errors import UserError
from conformer_asr.base.textfile import read_text

Fraction = Annotated[float, Field(ge=0, le=1)]
ProperFraction = Annotated[float, Field(ge=0, lt=1)]


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML keeps the last of two equal keys, which would silently drop a setting."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is set twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
    # Keys that a later release added. They are recorded only when they differ from their defaults, so that the
    # fingerprints in users' experiments stay valid.
    added_keys: ClassVar[tuple[str, ...]] = ()

    @model_serializer(mode="wrap")
    def _omit_added_defaults(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields = type(self).model_fields
        unused = {key for key in self.added_keys if getattr(self, key) == fields[key].default}
        return {key: value for key, value in serialize(self).items() if key not in unused}

    @model_validator(mode="before")
    @classmethod
    def _suggest_nearest_key(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                nearest = difflib.get_close_matches(str(key), cls.model_fields, n=1, cutoff=0)[0]
                raise ValueError(f"unknown key '{key}'; did you mean '{nearest}'?")
        return values

    @classmethod
    def parse(cls, values: Any, origin: object) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = [
                [".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")]
                for problem in error.errors()
            ]
            raise UserError("\n".join(": ".join(filter(None, [str(origin), *parts])) for parts in problems)) from None

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            values = yaml.load(read_text(path), _UniqueKeyLoader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise UserError(f"{path}: line {line} is not valid YAML: {error.problem}") from None
        except yaml.YAMLError as error:
            raise UserError(f"{path}: not valid YAML: {error}") from None
        return cls.parse({} if values is None else values, path)

    def as_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


def differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """The dotted names of the entries in which two nested records differ."""
    names: list[str] = []
    for key in dict.fromkeys([*new, *old]):
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            names += [f"{key}.{name}" for name in differences(before, after)]
        elif before != after:
            names.append(key)
    return names
