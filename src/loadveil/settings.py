"""The base of every settings object: options and config keys are derived from these."""

from pydantic import BaseModel, ConfigDict, ValidationError


class Settings(BaseModel):
    """Immutable and checked. A field's docstring is its help; its alias is its option's name."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        validate_by_name=True,
        hide_input_in_errors=True,
        defer_build=True,
    )


def describe_validation_error(error: ValidationError) -> str:
    """One line naming each bad setting. Values are left out, since one may be a password."""
    faults = []
    for fault in error.errors():
        message = fault["msg"].removeprefix("Value error, ")
        location = ".".join(str(part) for part in fault["loc"])
        faults.append(f"{location}: {message[0].lower()}{message[1:]}" if location else message)
    return "; ".join(faults)
