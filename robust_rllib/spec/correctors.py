"""The built-in correctors: their keys, and the table that declares them."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, SerializeAsAny, field_validator, model_validator

from robust_rllib.spec.part import Change, Part, parse_part
from robust_rllib.spec.perturbations import BinCount
from robust_rllib.spec.settings import Count, CountOrZero, Ends, KeyProblem, Listed, Positive, Share, Typed, Widths

MAX_IMAGE_VALUES = 1024  # the critics are small perceptrons, and MRC keeps 32,000 transitions as floats
CorrectorSection = Annotated[SerializeAsAny[Typed], BeforeValidator(lambda section: parse_part(section, CORRECTORS))]


class CriticSettings(Typed):
    #: The widths of the network's tanh layers. The authors' released GDRC is 256 wide.
    hidden: Widths = (64, 64)
    #: Adam's learning rate.
    lr: Positive = 1e-3
    #: The full-batch gradient steps of an update. The authors' released RE takes 80.
    steps: Count = 40
    #: What the network reads: `sas` is the state, the action and the next state. The authors' released DRC reads `ss`,
    #: and their RE `sa`.
    inputs: Literal["sas", "sa", "ss"] = "sas"


class RESettings(CriticSettings):
    """It replaces each reward by a prediction of the mean reading (Romoff et al., 2018), so it learns any bias too."""

    #: It moves from the reading to the prediction over this many updates. The released code uses 100.
    blend_epochs: CountOrZero = 0
    #: `squared`, `huber` or `median`.
    loss: Literal["squared", "huber", "median"] = "squared"
    #: The error, in the reward's units, beyond which the Huber loss is linear.
    delta: Positive = 1

    @model_validator(mode="after")
    def _delta_is_hubers(self) -> "RESettings":
        if self.delta != 1 and self.loss != "huber":
            raise KeyProblem(("delta",), "belongs to the Huber loss. Set `loss: huber`, or remove it.")
        return self


class ClipSettings(Typed):
    """It also clips a rare true reward, and the best rewards of a policy that is still improving."""

    #: The limits, as quantiles of a uniform sample of 4,096 of the rewards so far.
    quantiles: Ends[Share] = (0.01, 0.99)


class DRCSettings(CriticSettings):
    """It predicts the most likely bin p of each transition. For an observed bin y and bins of width w:

    loss      = mean of (1 + |p - y| / (bins - 1)) x cross-entropy
    corrected = observed + (p - y) x w
    """

    #: The number of bins over `reward_range`. By default it is the perturbation's.
    bins: BinCount | None = None
    #: `ordinal` is the loss above. `plain` drops its weight, which is the paper's ablation.
    loss: Literal["ordinal", "plain"] = "ordinal"


class GDRCSettings(CriticSettings):
    """It trains a DRC for each candidate number of bins, over the 1st to 99th percentile of the latest rewards.

    After each update, a vote goes to the candidate before the first whose rise in loss exceeds the rise before it. The
    candidate with the most votes corrects. A reward beyond the range gets the nearest bin's label, and so stays as it
    was read.
    """

    #: The numbers of bins to try. The paper goes to 30 under continuous noise.
    candidates: Annotated[tuple[BinCount, ...], Field(min_length=1, max_length=100)] = tuple(range(2, 19, 2))
    #: The range covers the fresh rewards of so many updates, and `null` covers all. Use that where replay holds noisy
    #: steps far from the latest rewards.
    window: Count | None = 20
    #: The factor by which earlier votes fade at each update.
    vote_decay: Share = 0.9
    #: `ordinal` or `plain`, as for DRC.
    loss: Literal["ordinal", "plain"] = "ordinal"

    @field_validator("candidates")
    @classmethod
    def _ascending(cls, candidates: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(candidates)))


class SurrogateSettings(Typed):
    """It replaces an observed bin j by entry j of `scale x inverse(C) v` (Wang, Liu and Li, 2020).

    C is the matrix of a `gcm` or `confusion` perturbation, and is refused if its condition number exceeds a million.
    The result is unbiased, but varies much more than the reward.
    """

    #: v, the value of each bin: `centres`, or `upper_edges` as in the reward-critic authors' code.
    values: Literal["centres", "upper_edges"] = "centres"
    #: A factor on every reward. Wang et al. use 0.01 on Pendulum.
    scale: Positive = 1


class SRSettings(SurrogateSettings):
    """It is `sr_w` with a matrix that it estimates, by taking the most frequent bin of each cell of states for the
    truth.

    It estimates again at each update, where Wang et al. do so every 100 steps. A space of over 1,000,000 cells is
    refused, which rules out MuJoCo.
    """

    #: The number of bins. By default it is the perturbation's.
    bins: BinCount | None = None
    #: The cells along each dimension of the observation: one number, or a list.
    state_cells: Count | tuple[Annotated[Listed, Field(ge=1, le=10**12)], ...] = 20
    #: The cells along each dimension of a continuous action.
    action_cells: BinCount = 20
    #: The steps whose extremes fix the extent of the cells. Rewards pass unchanged until then.
    warmup_steps: Count = 1000


@dataclass(frozen=True)
class CorrectorPart(Part):
    #: Whether it is a distributional critic that is told neither the range nor the bins. Reports rank those apart.
    general: bool = False
    reads_observations: bool = True
    reads_trusted: bool = False
    heeds_answers: bool = False
    fills_missing: bool = False


_NEURAL = ("seed", "device")
_CRITIC = (*_NEURAL, "normalize_inputs", "wide_bounds")
_SPIKES_REMOVED = Change("MRC now removes large spikes on the transitions that it predicts badly too")
_FOLLOWS_CHANGE = Change(
    "MRC now follows a reward that changes, keeps what an episode's last step pays, and rests while its fit holds"
)

CORRECTORS = {
    "auto": CorrectorPart(
        Typed,
        "rewards.correctors.auto:AutoCorrector",
        "The one to try first: repairs the faults that it can tell from luck, and learns from trusted rewards.",
        _NEURAL,
        cost=25,
        changes=(
            _SPIKES_REMOVED,
            Change("`auto` now leaves luck alone, follows a reward that changes, and rests while its fit holds"),
        ),
        reads_trusted=True,
        heeds_answers=True,
        fills_missing=True,
        words="the automatic corrector, which repairs only the faults that it can tell from true rewards",
    ),
    "checks": CorrectorPart(
        Typed,
        "rewards.correctors.baselines:AnswersOnly",
        "Corrects by the answers to a budget of checks alone. Quicker than auto, and takes large images.",
        reads_observations=False,
        heeds_answers=True,
        words="rewards corrected by the answers to checks alone",
    ),
    "re": CorrectorPart(
        RESettings,
        "rewards.correctors.re:RE",
        "Reward estimation: regression to the mean observed reward.",
        (*_CRITIC, "normalize_rewards"),
        cost=35,
        words="reward estimation (RE), a regression to the observed reward",
    ),
    "sr": CorrectorPart(
        SRSettings,
        "rewards.correctors.sr:SR",
        "Surrogate rewards from an estimated confusion matrix, for small state spaces.",
        ("bins",),
        words="surrogate rewards (SR), from an estimated confusion matrix",
    ),
    "sr_w": CorrectorPart(
        SurrogateSettings,
        "rewards.correctors.sr:SRW",
        "Surrogate rewards from the true confusion matrix.",
        ("bins", "matrix"),
        reads_observations=False,
        words="surrogate rewards from the true confusion matrix (SR_W)",
    ),
    "drc": CorrectorPart(
        DRCSettings,
        "rewards.correctors.drc:DRC",
        "Distributional reward critic: needs the reward range and a number of bins.",
        (*_CRITIC, "bins"),
        cost=45,
        words="the distributional reward critic (DRC), which is told the reward's range and a number of bins",
    ),
    "gdrc": CorrectorPart(
        GDRCSettings,
        "rewards.correctors.gdrc:GDRC",
        "General distributional reward critic: estimates the range and the bins.",
        _CRITIC,
        cost=430,
        changes=(
            Change(
                "GDRC's range now leaves out the steps that it rehearses",
                lambda setting: setting["algorithm"].get("corrector_rehearsal", 0) > 0,
            ),
        ),
        general=True,
        words="the general distributional reward critic (GDRC), which estimates the range and the bins",
    ),
    "mrc": CorrectorPart(
        Typed,
        "rewards.correctors.mrc:MRC",
        "Modal reward critic: this project's own method; needs no prior knowledge.",
        _NEURAL,
        cost=18,
        # `auto` runs MRC, so a later change here needs one in its row too.
        changes=(
            Change("MRC now leaves random and sparse rewards alone, and fits discrete and wide tasks better"),
            _SPIKES_REMOVED,
            _FOLLOWS_CHANGE,
        ),
        general=True,
        fills_missing=True,
        words="the modal reward critic (MRC), which learns each transition's most likely reward",
    ),
    "clip": CorrectorPart(
        ClipSettings,
        "rewards.correctors.baselines:Clip",
        "Clips rewards to quantiles of those seen.",
        reads_observations=False,
        words="rewards clipped to quantiles of those seen",
    ),
    "trusted_only": CorrectorPart(
        Typed,
        "rewards.correctors.baselines:TrustedOnly",
        "Regression on the trusted rewards alone; never reads an observed one.",
        ("seed",),
        cost=15,
        reads_trusted=True,
        words="a regression on the trusted rewards alone",
    ),
}


def is_given(corrector: Typed | None, argument: str) -> bool:
    """Whether it is a built-in one whose constructor gets that from the trial."""
    return corrector is not None and corrector.type in CORRECTORS and argument in CORRECTORS[corrector.type].given


def images_problem(corrector: Typed | None, image_values: int) -> str | None:
    """Why a built-in corrector cannot read images of so many values, with the remedy."""
    row = CORRECTORS.get(corrector.type) if corrector else None
    if not (corrector and row and row.reads_observations and image_values > MAX_IMAGE_VALUES):
        return None
    return (
        f"{corrector.type} reads an image as a flat row, of up to {MAX_IMAGE_VALUES:,} values, and these images have "
        f"{image_values:,}. Shrink them with the wrappers ResizeObservation and GrayscaleObservation; use the "
        "corrector `checks` with a budget; or write a corrector of your own"
    )
