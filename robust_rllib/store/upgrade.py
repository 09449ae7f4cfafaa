"""What the releases stored, in today's format. The first release wrote format 1, and the second format 5.

Each function is applied as a file is read, before its content is checked, and leaves the file as it is. RLlib's own
checkpoints do not pass through the store, so the algorithms call those for networks, and pickle finds the old classes.
"""

import contextlib
import copy
import functools
import importlib
import itertools
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from robust_rllib.spec.algorithms import ALGORITHMS, steps_before_training
from robust_rllib.spec.revisions import Keys, built_in_parts
from robust_rllib.spec.user_code import is_library, user_modules
from robust_rllib.store.files import DamagedFile, Files
from robust_rllib.store.outdated import UNKNOWN
from robust_rllib.store.records import ID, Record

Content = dict[str, Any]


# Records, policies and the like


def _first_origin(keys: Keys) -> Content:
    """In format 1 each built-in part was at its first revision, and the user's code was not noted."""
    code = {module: UNKNOWN for module in user_modules(keys) if not is_library(module)}
    return {"revisions": dict.fromkeys(built_in_parts(keys), 1), "code": code}


def record(content: Content, version: int) -> Content:
    """With what its format did not note, as far as that follows from the rest."""
    if version == 1:
        keys = content["setting"]
        algorithm, noise, asked = keys["algorithm"], keys["perturbation"], keys["evaluation"]["deterministic"]
        row = ALGORITHMS.get(algorithm["type"])
        return content | {
            # A user's algorithm was scored deterministically by default, whichever built-in one it derived from.
            "deterministic": (not row or row.scored_deterministically) if asked is None else asked,
            "origin": _first_origin(keys),
            "never_trained": bool(row) and content["env_steps"] < steps_before_training(algorithm),
            "unperturbed": bool(noise and noise["type"] != "clean" and content["observed_error"] == 0),
        }
    if version == 5 and (found := content.get("diagnosis")):  # its texts were phrases
        noise, method = f"The corrector's finding was: {found['noise']}.", f"Its method was: {found['method']}."
        content = content | {"diagnosis": found | {"noise": noise, "method": method}}
    if version == 5 and (missing := content.get("missing_in_evaluation")):
        # It counted the missing rewards, but not the steps of the evaluation. So training's share stands in.
        at_least = missing / len(content["evaluation_returns"]) / (content["max_steps"] or 1)
        return content | {"evaluation_missing_share": max(at_least, content["missing_share"] or 0)}
    return content


def manifest(content: Content, version: int) -> Content:
    """A list of a study's trials. Format 1 did not note when it was planned."""
    return content | {"at": 0} if version == 1 else content


def fingerprints(name: str, content: Content, version: int) -> Content:
    """A file in `code/`. Format 5 had one for each module, under that module's name."""
    return {"fingerprints": {name: content["fingerprint"]}} if version == 5 else content


def arrays(content: Content, version: int) -> Content:
    """A policy of format 1 cut integer actions, and scaled its actions to their bounds only if it squashed them."""
    if version != 1 or "action_low" not in content:
        return content
    content = content | {"action_rounds": np.array(False)}
    if content["head"].item() in ("tanh", "tanh_gaussian"):
        exact = np.float32 if content["action_low"].dtype in (np.float16, np.float32) else np.float64
        low, high = content["action_low"].astype(exact), content["action_high"].astype(exact)
        content |= {"action_centre": np.asarray((high + low) / 2), "action_stretch": np.asarray((high - low) / 2)}
    return content


def state(content: Content, version: int, keys: Keys | None) -> Content:
    """A saved wrapper, or a checkpoint of the trial that has these keys."""
    if "feed" in content:
        return _wrapper(content, version)
    return _checkpoint(content, version, keys) if "algorithm" in content else content


def _wrapper(content: Content, version: int) -> Content:
    """Format 5's steps lack `terminated`, `truncated` and the reading before them."""
    if version == 5:
        pending = content["feed"]["pending"]
        for index, rows in pending.items():
            pending[index] = [(*row, False, False, np.nan) for row in rows]
    return content


def _checkpoint(content: Content, version: int, keys: Keys | None) -> Content:
    if version == 1 and keys:
        content["origin"] = _first_origin(keys)
        content["perturbed"] = any(row.get("observed_error") for row in content["curve"])
    return content


def finish_replacing(files: Files) -> None:
    """Format 5's `--redo` wrote a result under `redo/`, and then moved it file by file. It may have died halfway.

    This alone changes the store, as that release would have on opening it.
    """
    for file in files.names("redo/records", rf"{ID}\.json"):
        trial_id = file.removesuffix(".json")
        names = [f"{kind}/{trial_id}.npz" for kind in ("policies", "best-policies", "states")]
        names += [f"curves/{trial_id}.parquet", f"records/{file}"]
        try:
            files.read_as(Record, f"redo/records/{file}", record)
        except (DamagedFile, FileNotFoundError):  # the earlier result stays, or another process has moved this one
            continue
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                files.write(name, files.read(f"redo/{name}"))
        for name in reversed(names):
            files.delete(f"redo/{name}")


# An algorithm's networks. The releases held a perceptron as one vector, `weights`. Format 1's SAC was RLlib's own.

#: Each of SAC's networks, and RLlib's names for its members' heads. A head follows the encoder of the same name.
_SAC_NETWORKS = {"actor": ["pi"], "critics": ["qf", "qf_twin"], "target_critics": ["target_qf", "target_qf_twin"]}
_SAC_OPTIMIZERS = {"actor": ["policy"], "critics": ["qf", "qf_twin"], "temperature": ["alpha"]}


def sac_model_config(config: Content) -> Content:
    return config if "hidden" in config else {"hidden": config["fcnet_hiddens"], "initial_alpha": 1, "seed": None}


def _vectors(nets: Any) -> dict[str, dict[str, Any]]:
    """By each vector's name, today's parameters in their order there: layer by layer, and then member by member."""
    from robust_rllib.networks.building import Ensemble
    from robust_rllib.networks.mlp import Mlp

    vectors: dict[str, dict[str, Any]] = {}
    for path, net in nets.named_modules():
        if isinstance(net, Ensemble) and isinstance(net[0], Mlp):
            members = [member.named_parameters(f"{path}.{index}") for index, member in enumerate(net)]
            vectors[f"{path}.weights"] = dict(itertools.chain(*zip(*members, strict=True)))
        elif isinstance(net, Mlp) and f"{path.rpartition('.')[0]}.weights" not in vectors:
            vectors[f"{path}.weights"] = dict(net.named_parameters(path))
    return vectors


def _split(vector: Any, parameters: dict[str, Any]) -> dict[str, np.ndarray]:
    """Nothing, if it is of another size."""
    sizes = [each.numel() for each in parameters.values()]
    if np.shape(vector) != (sum(sizes),):
        return {}
    pieces = zip(parameters.items(), np.split(np.asarray(vector), np.cumsum(sizes)[:-1]), strict=True)
    return {name: piece.reshape(each.shape[::-1]).T.copy() for (name, each), piece in pieces}


def weights(saved: Content, nets: Any) -> Content:
    """The state of the RLModule `nets`. What does not fit is left, for it to refuse."""
    if any(key.startswith("pi.") for key in saved):
        return _sac_weights(saved, nets)
    vectors = _vectors(nets) if any(key.endswith(".weights") for key in saved) else {}
    upgraded: Content = {}
    for key, value in saved.items():
        upgraded |= (key in vectors and _split(value, vectors[key])) or {key: value}
    return upgraded


def _sac_weights(saved: Content, nets: Any) -> Content:
    upgraded = {key: value for key, value in saved.items() if "." not in key}
    for name, heads in _SAC_NETWORKS.items():
        parts = [part for head in heads for part in (f"{head}_encoder.", f"{head}.net.")]
        values = [saved[key] for part in parts for key in saved if key.startswith(part)]
        if values and hasattr(nets, name):
            upgraded |= zip(getattr(nets, name).state_dict(prefix=f"{name}."), values, strict=True)
    return upgraded


def learner(saved: Content, nets: Any, optimizers: dict[str, Any]) -> Content:
    """A learner's state, given its module and its optimisers by their names in that state."""
    states = saved.get("optimizer", {})
    if any(name.endswith("_temperature") for name in optimizers) and "default_policy_alpha" in states:
        return _sac_learner(saved, nets, optimizers)
    upgraded = {
        name: each | {"state": _optimizer(each["state"], nets, optimizers[name])} if name in optimizers else each
        for name, each in states.items()
    }
    return saved | {"optimizer": upgraded} if states else saved


def _optimizer(saved: Content, nets: Any, optimizer: Any) -> Content:
    """Whatever it kept for each weight of a vector is split as the vector is."""
    parameters = [each for group in optimizer.param_groups for each in group["params"]]
    if len(parameters) == sum(len(group["params"]) for group in saved["param_groups"]):
        return saved
    vectors = _vectors(nets)
    places = {id(each): (vector, name) for vector in vectors for name, each in vectors[vector].items()}
    sources = [places.get(id(each), (id(each), ""))[0] for each in parameters]
    earlier = list(dict.fromkeys(sources))
    if len(earlier) != sum(len(group["params"]) for group in saved["param_groups"]):
        return saved  # of another network
    states = {}
    for index, (each, source) in enumerate(zip(parameters, sources, strict=True)):
        if kept := saved["state"].get(earlier.index(source)):
            vector, name = places.get(id(each), ("", ""))
            states[index] = {key: _split(kept[key], vectors.get(vector, {})).get(name, kept[key]) for key in kept}
    groups = zip(saved["param_groups"], optimizer.state_dict()["param_groups"], strict=True)
    return {
        "state": {index: copy.deepcopy(each) for index, each in states.items()},  # each counts its own steps
        "param_groups": [group | {"params": own["params"]} for group, own in groups],
    }


def _sac_learner(saved: Content, nets: Any, optimizers: dict[str, Any]) -> Content:
    upgraded = {}
    for name, parts in _SAC_OPTIMIZERS.items():
        members = [saved["optimizer"][f"default_policy_{part}"]["state"]["state"].values() for part in parts]
        states = dict(enumerate(itertools.chain(*members)))  # none, if it was still warming up
        fresh = optimizers[f"default_policy_{name}"].state_dict()
        upgraded[f"default_policy_{name}"] = {"module_id": "default_policy", "state": fresh | {"state": states}}
    if "log_alpha" in saved.get("progress", {}):
        nets.log_temperature.data.fill_(saved["progress"]["log_alpha"])
    kept = {key: value for key, value in saved.items() if key not in ("metrics_logger", "weights_seq_no")}
    return kept | {"optimizer": upgraded}


# Pickled objects: perturbations, and built-in correctors that a user's part held. A pickle names each class's module.

_MRC = "rewards.correctors.mrc"
#: The releases' modules within this package, and those that have their classes now.
_MOVED = {
    "corrected.env": "wrappers.corrected_env",
    "corrected.vector": "wrappers.corrected_env",
    "nets.mlp": "networks.mlp",
    "nets.training": "networks.training",
    "rewards.auto.clock": "rewards.correctors.auto",
    "rewards.auto.corrector": "rewards.correctors.auto",
    "rewards.auto.methods": "rewards.checks.selection",
    "rewards.clip": "rewards.correctors.baselines",
    "rewards.combinations": "rewards.perturbations.combinations",
    "rewards.context": "rewards.base",
    "rewards.critic": "rewards.correctors.critic",
    "rewards.diagnosis": "rewards.base",
    "rewards.drc": "rewards.correctors.drc",
    "rewards.estimator": "rewards.correctors.re",
    "rewards.gdrc": "rewards.correctors.gdrc",
    "rewards.interfaces": "rewards.base",
    "rewards.mrc.comb": f"{_MRC}.residuals",
    "rewards.mrc.corrector": f"{_MRC}.corrector",
    "rewards.mrc.findings": f"{_MRC}.model",
    "rewards.mrc.gate": f"{_MRC}.classifier",
    "rewards.mrc.memory": f"{_MRC}.memory",
    "rewards.mrc.model": f"{_MRC}.model",
    "rewards.mrc.network": f"{_MRC}.network",
    "rewards.mrc.regressor": f"{_MRC}.regressor",
    "rewards.mrc.units": f"{_MRC}.units",
    "rewards.sensor_faults": "rewards.perturbations.sensor_faults",
    "rewards.surrogate": "rewards.correctors.sr",
    "rewards.trusted_only": "rewards.correctors.baselines",
    "rewards.trusted_sample": "rewards.checks.sample",
    "scales": "environments.scales",
    "wrapper": "wrappers.perturbed_env",
}
#: Classes that are gone, or that now hold other things. Only their attributes are read.
_GONE = {"Mlp", "_Adam", "Clock", "Findings", "Rows"}
#: Classes whose attributes have changed.
_CHANGED = {
    *("AutoCorrector", "Critic", "Gate", "GDRC", "Memory", "Model", "_Model"),
    *("MRC", "_Part", "RE", "Regressor", "TrendNet", "TrustedSample"),
}


def has_moved(module: str) -> bool:
    return module.startswith("robust_rllib.") and module.partition(".")[2] in _MOVED


def released_class(module: str, name: str) -> type:
    """What builds today's object from the pickle of a class in a module that has moved."""
    if name in _GONE:
        return SimpleNamespace
    home = importlib.import_module(f"robust_rllib.{_MOVED[module.partition('.')[2]]}")
    today = getattr(home, {"Gate": "OutlierClassifier", "_Model": "Model"}.get(name, name), None)
    if not (isinstance(today, type) and today.__module__.startswith("robust_rllib.")):
        raise AttributeError(f"{module} had no class {name:.100}")
    if name not in _CHANGED:
        return today

    def become_todays(each: Any, attributes: Content) -> None:
        vars(each).update(attributes)
        if type(each) is stand_in:  # and not a user's subclass of it
            each.__class__ = today
        held_object(each)

    stand_in = type(name, (today,), {"__setstate__": become_todays})
    return stand_in


class _MovedModule:
    """Loads a stand-in for a module that has moved, or for its package."""

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if has_moved(module.__name__):
            vars(module)["__getattr__"] = functools.partial(released_class, module.__name__)


def find_moved(module: str) -> ModuleSpec | None:
    """Lets pickle import a module of a release's."""
    if not any(f"robust_rllib.{each}.".startswith(f"{module}.") for each in _MOVED):
        return None
    return ModuleSpec(module, _MovedModule(), is_package=True)  # type: ignore[arg-type]


def held_object(each: Any) -> None:
    """Gives an object of a release today's attributes, once those that it holds have theirs."""
    from robust_rllib.environments.scales import FeatureScale
    from robust_rllib.rewards.checks.sample import TrustedSample
    from robust_rllib.rewards.correctors import auto, critic, gdrc, re
    from robust_rllib.rewards.correctors.mrc import classifier, corrector, memory, misses, model, network, regressor
    from robust_rllib.rewards.transitions import Rows
    from robust_rllib.rewards.trees import Trees

    own: Content = getattr(each, "__dict__", {})

    def add(**lacking: Any) -> None:
        own.update(lacking | own)

    match each:
        case critic.Critic():
            add(inputs=own.get("_inputs"), _scale=FeatureScale(False, False))  # format 1 normalised nothing
            if isinstance(own.get("_net"), SimpleNamespace):
                _rebuild_critic(each)
        case network._Part() if "_mean" in own:
            _rebuild_part(each)
        case gdrc.GDRC() if "_inputs" not in own:
            add(_inputs=own["_members"][0]._critic.inputs)
        case re.RE() if "_scale" not in own:
            add(**vars(re.RE(normalize_rewards=False)))
        case corrector.MRC() if "_least_loss" not in own:
            if clock := own.pop("_clock", None):
                add(_next_time=clock.rows, _latest_rewards=clock.latest_rewards)
            add(**vars(auto.AutoCorrector() if isinstance(each, auto.AutoCorrector) else corrector.MRC()))
            state = each.get_state()
            state.pop("findings", None)  # so that `auto` examines its rows
            each.set_state(state)
        case memory.Memory() if "slots" not in own:
            add(slots=Rows.bare(own.pop("features"), own.pop("rewards")))
        case model.Model() if "gate" in own:
            add(classifier=own.pop("gate"), nearby_outliers=own.pop("nearby_misses", Trees.zero()))
            add(tree=Trees.zero(), keeps_ends=False, misses=misses.no_misses())
        case regressor.Regressor():
            add(_columns=slice(None))
        case network.TrendNet() if "_parts" not in own:
            add(_parts={"net": own.pop("_net"), "trend": own.pop("_trend")})
        case classifier.OutlierClassifier():
            add(_mean_signals=np.zeros(own["_log_shares"].shape[1]))
        case TrustedSample() if "rows" not in own:
            add(rows=Rows.bare(own.pop("features"), own.pop("observed")))
            add(**vars(TrustedSample()))


def _vector_of(perceptron: SimpleNamespace) -> np.ndarray:
    return perceptron._parameters["weights"].numpy(force=True)


def _rebuild_critic(critic: Any) -> None:
    (moments,) = critic._optimizer.state.values()
    learnt = {
        "weights": {"weights": _vector_of(critic._net)},
        "moments": {0: {name: value.numpy(force=True) for name, value in moments.items()}},
    }
    critic.set_state({"width": critic._width, "scale": critic._scale.get_state()} | learnt)


def _rebuild_part(part: Any) -> None:
    own = vars(part).copy()
    vars(part).clear()
    shapes = own["live"]._shapes[::2]
    sizes = [shapes[0][0], *(outputs for _, outputs in shapes)]
    part.__init__(sizes, own["_training"], np.random.default_rng(0))
    others = [own[name].numpy(force=True) for name in ("_initial", "_mean", "_square")]
    vectors = [_vector_of(own["live"]), _vector_of(own["averaged"]), *others]
    part.set_state({"vectors": vectors, "steps": own["_steps"], "training": own["_training"]})
