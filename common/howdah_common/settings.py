"""Typed views of a `Conf`. Each part of howdah declares the properties that it reads:

class SortSettings(Settings):
    buffer_mb: int = setting("mapreduce.task.io.sort.mb", 256, "A task's buffers.", gt=0)
"""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from howdah_common.errors import UsageError
from howdah_common.properties import normalize
from howdah_common.sizes import parse_size

Bytes = Annotated[int, BeforeValidator(parse_size)]


def setting(name: str, default: Any, description: str, **bounds: Any) -> Any:
    """A field for the property `name`: Hadoop's new name, or else one that starts `howdah.`."""
    return Field(default, alias=name, description=description, **bounds)


class Settings(BaseModel):
    model_config = ConfigDict(defer_build=True, frozen=True, validate_by_name=True)

    @classmethod
    def from_conf(cls, conf: Mapping[str, object]) -> Self:
        try:
            return cls.model_validate(normalize(conf), by_name=False)
        except ValidationError as error:
            first = error.errors()[0]
            reason = first["msg"].removeprefix("Value error, ")
            name, value = first["loc"][0], first["input"]
            raise UsageError(f"Bad setting {name}={value!s:.200}: {reason}.") from None
