"""Typed views of a `Conf`. Each part of howdah declares the properties that it reads:

class SortSettings(Settings):
    buffer_mb: int = setting("mapreduce.task.io.sort.mb", 256, "A task's buffers.", gt=0)
"""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import PydanticUseDefault

from howdah_common.conf.masking import masked
from howdah_common.conf.properties import normalize
from howdah_common.conf.references import expanded
from howdah_common.durations import parse_duration
from howdah_common.errors import UsageError
from howdah_common.sizes import parse_size

NO_LIMIT = 2**31 - 1


def _milliseconds(text: str) -> float:
    return round(parse_duration(text, "ms"), 0)


def negative_means(value: object) -> BeforeValidator:
    return BeforeValidator(lambda text: value if re.fullmatch(r"-\d+", str(text)) else text)


def unset_by(pattern: str) -> BeforeValidator:
    """For the values with which Hadoop says that a property is not set."""

    def check(text: object) -> object:
        if re.fullmatch(pattern, str(text)):
            raise PydanticUseDefault
        return text

    return BeforeValidator(check)


Bytes = Annotated[int, BeforeValidator(parse_size)]
Milliseconds = Annotated[int, BeforeValidator(_milliseconds)]
Seconds = Annotated[float, BeforeValidator(lambda text: parse_duration(text, "s"))]
Minutes = Annotated[float, BeforeValidator(lambda text: parse_duration(text, "m"))]
Hours = Annotated[float, BeforeValidator(lambda text: parse_duration(text, "h"))]
# Java writes a float as 0.999f.
Share = Annotated[float, BeforeValidator(lambda text: re.sub(r"(?<=\d)[fFdD]$", "", str(text)))]
Limit = Annotated[int, negative_means(NO_LIMIT)]


def setting(name: str, default: Any, description: str, **bounds: Any) -> Any:
    """A field for the property `name`: Hadoop's new name, or else one that starts `howdah.`."""
    return Field(default, alias=name, description=description, **bounds)


class Settings(BaseModel):
    model_config = ConfigDict(defer_build=True, frozen=True, populate_by_name=True)

    @classmethod
    def from_conf(cls, conf: Mapping[str, object]) -> Self:
        given, values = normalize(conf), {}
        for field in cls.model_fields.values():
            if field.alias and field.alias in given:
                text = expanded(field.alias, given)
                # XML pads values, and leaves one empty that is not set. Text is taken as it is.
                if field.annotation in (str, str | None) or (text := text.strip()):
                    values[field.alias] = text
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            reason = first["msg"].removeprefix("Value error, ")
            name, value = first["loc"][0], first["input"]
            shown = masked({"": str(value)})[""]
            raise UsageError(f"Bad setting {name}={shown:.200}: {reason.rstrip('.')}.") from None
