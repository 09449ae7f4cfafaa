"""The RLModule of an algorithm: its networks, which act through a `Policy`."""

import weakref
from collections.abc import Callable, Iterator, MutableMapping
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import torch
from gymnasium.spaces import flatdim
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor, nn

from robust_rllib.environments.actions import ActionMap
from robust_rllib.environments.observations import image_columns, mask_columns, source_of
from robust_rllib.environments.scales import Standard
from robust_rllib.errors import InputError
from robust_rllib.networks.building import build_network
from robust_rllib.networks.devices import as_tensor
from robust_rllib.networks.mlp import Activation
from robust_rllib.networks.training import evaluating
from robust_rllib.policy.policy import Head, Policy, units_from_arrays, units_to_arrays
from robust_rllib.spec.algorithms import NETWORKS, PERCEPTRON
from robust_rllib.spec.part import parse_part
from robust_rllib.spec.seeding import stream
from robust_rllib.store import upgrade

UNITS_STATE = "units"
TARGET_PREFIX = "target_"
#: The critics' values of the batch's actions; the actions that the policy would take instead; and their value.
QF_PREDS, POLICY_ACTIONS, POLICY_Q = "qf_preds", "policy_actions", "policy_q"

Maker = Callable[["LazyOutputs"], Tensor]


class LazyOutputs(MutableMapping[str, Tensor]):
    """What `forward_train` returns. An entry is computed when it is first read, so a step runs only what it uses."""

    def __init__(self, makers: dict[str, Maker]) -> None:
        self._entries: dict[str, Maker | Tensor] = dict(makers)
        self._tracks = torch.is_grad_enabled()

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._entries:
            raise KeyError(f"{name}: this module's outputs are {', '.join(self._entries)}")
        entry = self._entries[name]
        if callable(entry):
            if torch.is_grad_enabled() != self._tracks:  # the first reader may be a metric, under no_grad
                with torch.set_grad_enabled(self._tracks):
                    return self[name]
            entry = self._entries[name] = entry(self)
        return entry

    def __setitem__(self, name: str, value: Tensor) -> None:
        self._entries[name] = value

    def __delitem__(self, name: str) -> None:
        del self._entries[name]

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


class PolicyModule(TorchRLModule):
    """`forward_inference` and `forward_exploration` take observations and give actions in the environment's units.

    `forward_train` takes a normalised batch. The learner sets `actions` and `standard`, and they travel with the
    weights, which mean nothing without them.
    """

    activation: ClassVar[Activation] = "relu"
    #: Whether choices lie in [-1, 1].
    squashed: ClassVar[bool] = False

    def setup(self) -> None:
        super().setup()
        self._take_units(None)
        self._source = source_of(self.observation_space)
        self._network = parse_part(self.model_config.get("network", {"type": PERCEPTRON.type}), NETWORKS)
        self._initial_rng = stream(self.model_config["seed"], "network")
        self._exploration_rng = stream(self.model_config["seed"], "module exploration")
        #: Those that `make_network` has made, and so the only ones that follow `precision`.
        self.made_networks: weakref.WeakSet[nn.Module] = weakref.WeakSet()
        self.mask = mask_columns(self._source, self.action_space)
        #: The columns that are read as images, and those of them that hold bytes. A perceptron reads none so.
        self.image_columns = image_columns(self._source) & (self._network != PERCEPTRON)
        self.byte_columns = image_columns(self._source, of_bytes=True) & self.image_columns

    def make_network(self, outputs: int, *, reads_actions: bool = False, members: int | None = None) -> nn.Module:
        """A new one, as `network`, `hidden` and `precision` describe."""
        widths, more_inputs = (*self.model_config["hidden"], outputs), flatdim(self.action_space) * reads_actions
        network = build_network(
            self._network,
            self._source,
            widths,
            self.activation,
            self._initial_rng,
            more_inputs=more_inputs,
            members=members,
            precision=self.model_config.get("precision", "float32"),
        )
        self.made_networks.add(network)
        return network

    def phases(self) -> dict[str, list[nn.Parameter]]:
        """The parameters that only one kind of gradient step moves, by its name."""
        return {}

    def policy(self, env_steps: int | None = None) -> Policy:
        """The current weights, exploring as after `env_steps` steps, or as at the end of training."""
        raise NotImplementedError

    def is_annealing(self, env_steps: int) -> bool:
        """Whether its exploration still changes from step to step."""
        return False

    def policy_of(self, net: Any, head: Head, noise: np.ndarray | float) -> Policy:
        """A policy acts in NumPy, by the `weight` and `bias` of each of the perceptron's layers."""
        encoder, perceptron = (net.encoder, net.head) if hasattr(net, "encoder") else (None, net)
        policy = partial(Policy, activation=self.activation, head=head, noise=noise, actions=self.actions)
        if perceptron.is_as_built() and not net.has_hooks:
            layers = perceptron.arrays()
        else:
            rows = np.random.default_rng(0).standard_normal((8, flatdim(self._source)), np.float32)
            with evaluating(net):  # or spectral norm would take a step of its own at each reading
                outputs, layers = net(as_tensor(rows, next(net.parameters()).device)), perceptron.arrays()
            self._require_same(outputs.numpy(force=True), policy(layers, encoder=encoder).outputs(rows))
        return policy(layers, standard=self.standard, mask=self.mask, encoder=encoder, observations=self._source)

    def _require_same(self, trained: np.ndarray, acted: np.ndarray) -> None:
        tolerance = 0.05 if self.model_config.get("precision") == "bfloat16" else 1e-3
        if np.abs(trained - acted).max() > tolerance * max(1, np.abs(trained).max()):
            raise InputError(
                "a hook or an added layer changes the outputs of the policy's perceptron. A policy acts and is stored "
                "by that perceptron's weights alone, so it would not be the one that was trained. Use a "
                "parametrisation, or move the change into a `network` of your own."
            )

    def _forward_inference(self, batch: dict[str, Any], **_: Any) -> dict[str, Any]:
        return {Columns.ACTIONS: torch.from_numpy(self.policy().act(batch[Columns.OBS].cpu().numpy()))}

    def _forward_exploration(self, batch: dict[str, Any], **_: Any) -> dict[str, Any]:
        actions = self.policy().act(batch[Columns.OBS].cpu().numpy(), self._exploration_rng)
        return {Columns.ACTIONS: torch.from_numpy(actions)}

    def forward_train(self, batch: dict[str, Any], **keywords: Any) -> Any:
        """RLlib's would put every layer into training mode anew, at every step."""
        if self.training and not self.inference_only:
            return self._forward_train(batch, **keywords)
        return super().forward_train(batch, **keywords)

    def train(self, mode: bool = True) -> Self:
        """Target networks always run in evaluation mode."""
        self.training: bool = mode
        for name, child in self.named_children():
            child.train(mode and not name.startswith(TARGET_PREFIX))
        return self

    def _take_units(self, arrays: dict[str, Any] | None) -> None:
        """Weights that come without units are of format 1."""
        self.standard: Standard | None
        if arrays:
            self.actions, self.standard = units_from_arrays(arrays)
        else:
            clips = self.model_config.get("clip_actions", True)
            self.actions, self.standard = ActionMap.of_format_1(self.action_space, self.squashed, clips), None

    def get_state(self, *arguments: Any, **keywords: Any) -> dict[str, Any]:
        return super().get_state(*arguments, **keywords) | {UNITS_STATE: units_to_arrays(self.actions, self.standard)}

    def set_state(self, state: dict[str, Any]) -> None:
        weights = upgrade.weights({name: value for name, value in state.items() if name != UNITS_STATE}, self)
        given = {name.partition(".")[0] for name in weights}
        own = {name: tensor.shape for name, tensor in self.state_dict().items() if name.partition(".")[0] in given}
        saved = {name: np.shape(weights[name]) for name in weights if hasattr(self, name.partition(".")[0])}
        for name, _ in sorted(own.items() ^ saved.items()):  # RLlib would load what fits, and skip the rest
            raise InputError(
                f"the saved weights are of another network: they differ at {name}. Restore them with the network "
                "as it was, or train this one afresh with `run --redo outdated`."
            )
        super().set_state(weights)
        self._take_units(state.get(UNITS_STATE))
