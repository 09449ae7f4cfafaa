"""The built-in networks: their keys, and the table that declares them."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import BeforeValidator, SerializeAsAny

from robust_rllib.spec.part import Part, parse_part
from robust_rllib.spec.settings import Typed, Widths

NetworkSection = Annotated[SerializeAsAny[Typed], BeforeValidator(lambda section: parse_part(section, NETWORKS))]
PERCEPTRON = Typed(type="mlp")


class CnnSettings(Typed):
    channels: Widths = (16, 32, 32)


@dataclass(frozen=True)
class NetworkPart(Part):
    #: Whether a step on it is long enough, at any width, to outweigh the cost of launching a GPU's kernels.
    suits_gpu: bool = False


NETWORKS = {
    "mlp": NetworkPart(Typed, "networks.mlp:Mlp", "A perceptron over the flattened observation."),
    "cnn": NetworkPart(
        CnnSettings,
        "networks.cnn:Cnn",
        "Convolutions over each image, then that perceptron.",
        ("observation_space",),
        suits_gpu=True,
    ),
}
