"""Built-in correctors that a user's part held in format 1 or 5, and that were so pickled attribute by attribute."""

from typing import Any

import numpy as np

from robust_rllib.environments.scales import FeatureScale
from robust_rllib.rewards.checks.sample import TrustedSample
from robust_rllib.rewards.correctors.auto import AutoCorrector
from robust_rllib.rewards.correctors.critic import Critic
from robust_rllib.rewards.correctors.gdrc import GDRC
from robust_rllib.rewards.correctors.mrc import MRC
from robust_rllib.rewards.correctors.mrc.findings import Findings
from robust_rllib.rewards.correctors.mrc.gate import Gate
from robust_rllib.rewards.correctors.mrc.memory import Memory, Rows
from robust_rllib.rewards.correctors.mrc.model import Model
from robust_rllib.rewards.correctors.mrc.network import TrendNet
from robust_rllib.rewards.correctors.mrc.regressor import Regressor
from robust_rllib.rewards.correctors.re import RE
from robust_rllib.rewards.trees import Trees


def _lacking(each: Any, own: dict[str, Any]) -> dict[str, Any]:
    """The attributes that were added since, if it lacks them. Format 1 normalised nothing."""
    match each:
        case Critic() if "inputs" not in own:
            return {"inputs": own["_inputs"], "_scale": FeatureScale(False, False)}
        case GDRC() if "_inputs" not in own:
            return {"_inputs": own["_members"][0]._critic._inputs}
        case RE() if "_scale" not in own:
            return vars(RE(normalize_rewards=False))
        case MRC() if "_least_loss" not in own:
            return vars(AutoCorrector() if isinstance(each, AutoCorrector) else MRC())
        case Memory() if "slots" not in own:
            return {"slots": Rows.bare(own.pop("features"), own.pop("rewards"))}
        case Model():
            return {"tree": Trees.zero(), "nearby_misses": Trees.zero(), "findings": Findings(), "keeps_ends": False}
        case Regressor():
            return {"_columns": slice(None)}
        case TrendNet() if "_parts" not in own:
            return {"_parts": {"net": own["_net"], "trend": own["_trend"]}}
        case Gate():
            return {"_mean_signals": np.zeros(own["_log_shares"].shape[1])}
        case TrustedSample() if "rows" not in own:
            return vars(TrustedSample()) | {"rows": Rows.bare(own.pop("features"), own.pop("observed"))}
    return {}


def upgrade(objects: list[Any]) -> None:
    """Each such corrector among them gets enough to give its state, and is then built anew from that."""
    rebuilt = []
    for each in objects:
        if (own := getattr(each, "__dict__", None)) and (lacking := _lacking(each, own)):
            own |= lacking | own
            rebuilt += [each] if isinstance(each, Critic | MRC) else []
    for each in rebuilt:
        state = each.get_state()
        state.pop("findings", None)  # so that `auto` examines its rows
        each.set_state(state)
