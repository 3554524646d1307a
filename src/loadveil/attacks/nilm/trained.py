"""A trained disaggregator, with what is needed to apply it again, and its file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from loadveil import store
from loadveil.attacks.nilm.model import Disaggregator, Serializable, Training
from loadveil.errors import InputError
from loadveil.outputs import PathLike

_KIND = "disaggregator"


@dataclass(frozen=True, eq=False, repr=False)
class DisaggregationModel:
    """A ``disaggregator`` that ``method`` trained on readings ``step_s`` apart."""

    method: str
    step_s: int
    training: Training
    appliance_names: tuple[str, ...]
    disaggregator: Disaggregator

    def __repr__(self) -> str:
        names = ", ".join(self.appliance_names)
        return f"DisaggregationModel({self.method} at {self.step_s} s: {names})"

    def save(self, path: PathLike) -> None:
        """Write a safetensors file. It describes the home's appliances, so keep it private."""
        if not isinstance(self.disaggregator, Serializable):
            raise InputError(
                f"{self.method} cannot be saved: give its class `serialize` and `restore` methods"
            )
        fields = {
            "method": self.method,
            "step_s": self.step_s,
            "training": self.training.model_dump(),
            "names": self.appliance_names,
        }
        store.save_arrays(path, _KIND, fields, self.disaggregator.serialize())

    @classmethod
    def load(cls, path: PathLike, classes: Mapping[str, Any]) -> Self:
        """Open a model of one of ``classes``, by name. A file never chooses what is imported."""
        fields, arrays = store.load_arrays(path, _KIND)
        try:
            method, step_s, names = fields["method"], fields["step_s"], tuple(fields["names"])
            if method in classes:
                store.require_valid(
                    isinstance(step_s, int) and step_s > 0,
                    bool(names) and all(isinstance(name, str) for name in names),
                )
                disaggregator = classes[method].restore(names, arrays)
                return cls(method, step_s, Training(**fields["training"]), names, disaggregator)
        except InputError, KeyError, IndexError, TypeError, ValueError:
            raise InputError(f"{path} is damaged: train and save the model again") from None
        raise InputError(f"{path} was trained by {method!r}: give its class as `method`")
