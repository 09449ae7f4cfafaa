"""What the store says about a trial."""

import functools
import json
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from robust_rllib.spec.algorithms import ALGORITHMS, steps_before_training
from robust_rllib.spec.revisions import Keys, built_in_parts, changes_since
from robust_rllib.spec.secrets import masked
from robust_rllib.spec.trial import Label, describe
from robust_rllib.spec.user_code import named_by
from robust_rllib.store.outdated import SOURCE_REPLACED, Origin, Start

LAST_FIFTH_BEGINS = 0.8  # as a share of the steps
MOST_MISSING = 0.2  # the share of a return that may be filled in, if it is to be ranked
MISSING_METRIC = "evaluation_missing_share"
LARGEST = 1e150  # of a stored figure, so that its square is finite too
#: The marks that go wherever a trial's result is shown.
OUTDATED, NEVER_TRAINED, UNPERTURBED = "outdated", "never trained", "unperturbed"
CONTRADICTED, PARTLY_ESTIMATED, TOO_MUCH_MISSING = "contradicted by checks", "partly estimated", "too much missing"
ALARMED, UNANSWERED = "under alarm", "awaiting answers"
STARTED, SEARCHED = "started from another trial", "used in a search"
#: The one mark that counts rewards, and not trials.
TRUSTED = "trusted rewards"
#: What each mark says of a trial. Marked trials stay in the means.
MARKS = {
    OUTDATED: "Today's code, data or answers would compute something materially different.",
    STARTED: "It began with the networks of the trial that `start_from` names.",
    SEARCHED: "It ran on a seed by which a search chose its keys, which flatters it.",
    NEVER_TRAINED: "It moved no weight, as when its budget ends inside `warmup_steps`. Its comparison has no verdict.",
    UNPERTURBED: "Its perturbation changed no reward.",
    CONTRADICTED: "Trusted rewards differ from the reward that it was scored on, so it is not ranked by its return.",
    ALARMED: "Its readings are high or have risen, and its checks do not bear that out.",
    UNANSWERED: "It has questions that a person has neither answered nor skipped.",
    PARTLY_ESTIMATED: "An evaluation had missing rewards, each of which counted as the mean of its episode's others.",
    TOO_MUCH_MISSING: f"Over {MOST_MISSING:.0%} of its final evaluation's rewards were missing, so it is not ranked.",
    TRUSTED: "It was given that many true rewards, or answers to checks.",
}
NONE_TRUSTED_NOTE = "got no trusted reward. Check the key that trusted.info names, or raise trusted.rate"
CONTRADICTED_NOTE = "had trusted rewards that differ from the reward by which its return and errors are measured"
MISSING_NOTE = "had missing rewards in evaluation, each counted as its episode's mean, so the return is an estimate"
TOO_MUCH_MISSING_NOTE = f"missed over {MOST_MISSING:.0%} of the final evaluation's rewards, too many to rank the return"
UNTESTED_NOTE = "came from a release that did not test whether trusted rewards are a random sample. --redo all does"
NEVER_TRAINED_NOTE = "never trained, so the return is that of the initial weights. Set env_steps above any warmup_steps"
MISREAD_NOTE = "had readings that the checks found wrong, so the return, which sums the readings, may mislead"
FALSE_ENDING_NOTE = f"{MISREAD_NOTE}. Some of them ended an episode, which that return then counts as a success"
ONLY_MEASURES = "Its checks only measure. To have them correct its rewards, add `corrector: {type: auto}`"
UNPERTURBED_NOTE = "went unperturbed: the perturbation changed no reward"

Figure = Annotated[float, Field(ge=-LARGEST, le=LARGEST)]
Count = Annotated[int, Field(ge=0, lt=2**63)]


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Incident(Stored):
    env_steps: Count
    cause: str


def cut_note(limit: int) -> str:
    return f"had evaluation episodes cut at {limit:,} steps, a limit that evaluation.max_steps sets"


def inexact_resume_note(cause: str) -> str:
    return f"did not resume exactly, since {cause}"


def failed_evaluation_note(cause: str) -> str:
    return f"lost an evaluation during training ({cause})"


def uneven_note(how: str) -> str:
    return f"had no estimated return, since the trusted rewards are no random sample of steps: {how}"


def start_note(start: Start) -> str:
    had = "only the policy" if start.policy_only else "the networks"
    trusted = f" and {start.trusted:,} trusted reward{'s' * (start.trusted > 1)}" if start.trusted else ""
    note = f"began with {had} of trial {start.id[:8]}, and so with {start.env_steps:,} earlier steps{trusted}"
    return note + ". The release that trained that one kept no critic, so any began afresh" * start.policy_only


def searched_note(study: str | None) -> str:
    return (
        f"ran on a seed by which the search '{study}' chose among its candidates, which flatters the one that it "
        "chose. To compare fairly, give `seeds` a list of seeds that no search has used"
    )


def outdated_note(reason: str) -> str:
    return f"counted as outdated, since {reason}"


class Best(Stored):
    """The policy that scored highest, which that choice flatters."""

    env_steps: Count
    score: Figure


class Diagnosis(Stored):
    """See `rewards.base.Diagnosis`."""

    noise: str
    method: str
    noise_rate: Figure | None = None
    scatter: Figure | None = None


class Checks(Stored):
    """How a budget of checks was spent. `store.answered` keeps what the answers show up to date."""

    #: Whether its corrector heeds answers, and whether they had changed any reward by the end of training.
    corrects: bool
    corrected: bool = False
    #: A person's answers as training last had them, where it learns from those; and how many it had had otherwise.
    learnt: dict[str, Figure] | None = None
    revised: Count = 0
    first_alarm: Count | None = None  # the step at which it first sounded in training
    no_estimate: str | None = None  # why no answer could give one

    rounds: list[str] = []  # by name, with any final one last
    #: A person's answers, which all that follows is about. None where the trial answered for itself.
    answers: dict[str, Figure | None] | None = None
    answered: Count = 0
    unanswered: Count = 0  # and not skipped, with the follow-ups
    unanswered_in_training: Count = 0
    final_asked: Count = 0
    final_answered: Count = 0
    final_skipped: Count = 0
    final_differing: Count = 0  # from their reading
    #: The answers that are no longer as training had them, and those that training never had.
    changed: Count = 0
    late: Count = 0
    #: The readings that are above their answer, and those among them whose pay came with the end of an episode.
    overpaid: Count = 0
    overpaid_endings: Count = 0
    #: The final policy's true return, and its 95% interval.
    estimate: tuple[Figure, Figure, Figure] | None = None
    is_rate: bool = False  # whether every answer is an episode's, and is 0 or 1
    is_count: bool = False  # whether a person said yes or no to steps whose rewards are in other units
    alarm: str | None = None
    #: The levels of pay that a failure can earn, and those that a failure was paid and nobody has ruled on.
    subgoals: list[str] = []
    undecided: list[str] = []

    @property
    def final_open(self) -> int:
        return self.final_asked - self.final_answered - self.final_skipped

    @property
    def why_outdated(self) -> list[str]:
        applies = {
            "an answer that its training used has been changed": self.changed,
            "some answers came only after its training, which has not learnt from them": self.late,
        }
        return [reason for reason in applies if applies[reason]]

    @property
    def warnings(self) -> list[str]:
        """As `Record.warnings`."""
        applies = {
            f"had no estimate of the final policy's true return, since {self.no_estimate}": self.no_estimate,
            "had questions about the final policy skipped, so the interval allows for any answer": self.final_skipped,
            "learnt for a while from an answer that was then changed. --redo all trains it without": self.revised,
            "had failures that were paid, and nobody has said whether a failure can earn that pay. Until someone does, "
            "with `robust-rllib review`, it is neither taken back nor counted as wrong": self.undecided,
        }
        return [note for note in applies if applies[note]]


class TrustedUse(Stored):
    count: Count
    differing: Count  # from their observed reward
    contradict: bool = False  # the reward that counts as clean
    #: With a random sample, the estimate of the true return in the last fifth of training, and its 95% interval.
    estimate: tuple[Figure, Figure, Figure] | None = None
    checks: Checks | None = None  # with a budget


class _Section(Stored):
    type: str


class _Evaluation(Stored):
    deterministic: bool | None


class _SettingShape(Stored):
    """The keys that are read from the setting of a record of any format."""

    env: str
    env_steps: Count = Field(gt=0)
    algorithm: _Section
    perturbation: _Section | None
    corrector: _Section | None
    evaluation: _Evaluation
    trusted: dict[str, Any] | None = None


@functools.lru_cache(10_000)  # a cell's seeds share one
def _checked(text: str) -> str:
    """It tries what readers do with the keys. Today's rules for a file could refuse some that a release stored."""
    _SettingShape.model_validate(setting := json.loads(text), strict=True)
    try:
        named_by(setting)
        for part in built_in_parts(setting):
            changes_since(part, 1, setting)
        if setting["algorithm"]["type"] in ALGORITHMS:
            int(steps_before_training(setting["algorithm"]))
        return json.dumps(masked(setting))
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError):
        raise ValueError("these are not a trial's keys") from None


#: A trial's resolved keys, with any secret among them masked.
StoredSetting = Annotated[dict[str, Any], AfterValidator(lambda setting: json.loads(_checked(json.dumps(setting))))]
ID = "[0-9a-f]+"
TrialId = Annotated[str, Field(pattern=f"^{ID}$")]


class Record(Stored):
    """A finished trial, as `records/ID.json` has it. Errors and training returns are means over the last fifth of
    training.
    """

    #: The trial's id.
    id: TrialId
    #: Its seed.
    seed: Count
    #: All its keys, with any secret masked.
    setting: StoredSetting
    #: The steps that it took.
    env_steps: Count = Field(gt=0)
    #: The time of training and correcting, without start-up, checkpoints and evaluation.
    cpu_seconds: Figure
    #: The return of each episode of the final evaluation. Their mean is the trial's return.
    evaluation_returns: list[Figure] = Field(min_length=1)
    #: As the metric. It is empty where the clean reward is unknown.
    reward_error: Figure | None
    #: As the metric.
    observed_error: Figure | None
    #: As the metric. It is empty if no training episode ended in that time.
    observed_return: Figure | None
    #: As the metric.
    corrected_return: Figure | None
    #: When it finished, in seconds since 1970.
    finished_at: float = Field(ge=0, le=1e11)  # which is in the year 5138
    #: The versions of Python and of the libraries.
    versions: dict[str, str]
    #: The keys of `normalize` that changed something.
    normalized: list[str] = []
    #: The limit on an evaluation episode.
    max_steps: Count | None = None
    #: How many episodes of the final evaluation were cut at that limit.
    cut_episodes: Count = 0
    #: The step and the cause of each resume that began a new episode.
    inexact_resumes: list[Incident] = []
    #: The step and the cause of each evaluation during training that failed.
    failed_evaluations: list[Incident] = []
    #: Whether it was scored on the deterministic policy.
    deterministic: bool
    #: What computed it: each built-in part's revision, the fingerprints of your code and data, any recommended learner,
    #: and any trial that it started from.
    origin: Origin = Origin()
    #: Whether no weight moved.
    never_trained: bool = False
    #: Whether it has a perturbation that changed no reward.
    unperturbed: bool = False
    #: With `evaluation.keep_best`, the step and the score of the best policy.
    best: Best | None = None
    #: The steps that a trial of a smaller budget had taken for it.
    continued_from: Count | None = None
    #: Where the learner finished: `cpu` or `cuda`.
    device: str | None = None
    #: As the metric.
    changed_share: Figure | None = None
    #: As the metric.
    estimated_noise: Figure | None = None
    #: As the metric.
    missing_share: Figure | None = None
    #: What the corrector found, and what it did.
    diagnosis: Diagnosis | None = None
    #: How many trusted rewards it had and how many differed from their reading, any estimated return, and what a budget
    #: of checks showed.
    trusted: TrustedUse | None = None
    #: The steps of the final evaluation whose reward was NaN.
    missing_in_evaluation: Count = 0
    #: The share of the return that was filled in for those.
    evaluation_missing_share: Figure = 0
    #: Whether an evaluation during training had such steps.
    missing_in_earlier_evaluations: bool = False
    #: How a trusted sample that was declared random showed itself not to be. It is empty where that was not tested.
    trusted_uneven: str | None = None
    #: It is false once the curve is known to end near its best.
    may_have_fallen: bool = True
    #: Whether all its networks are stored. Earlier releases kept only the policy.
    keeps_networks: bool = False
    #: The trial that it started from as the store has it now, if it does, and whether a `--redo all` is to replace
    #: that. The store fills both in whenever it reads this record.
    source: "Record | None" = Field(None, exclude=True)
    is_source_withdrawn: bool = Field(False, exclude=True)
    #: The search whose choice flatters it. That depends on what it is shown beside, so a `Plan` fills it in.
    searched_in: str | None = Field(None, exclude=True)

    @property
    def line(self) -> list["Record"]:
        """This one, its source, and so on."""
        return [self, *(self.source.line if self.source and self.origin.start else ())]

    @property
    def code_names(self) -> set[str]:
        """Of the modules, files and packages whose fingerprints `why_outdated` needs."""
        return {name for record in self.line for name in record.origin.code}

    def _why_source_outdated(self, code: Mapping[str, str]) -> list[str]:
        """A source that has been deleted outdates nothing."""
        start, source = self.origin.start, self.source
        if not (start and source):
            return []
        if source.finished_at != start.finished_at:
            return [SOURCE_REPLACED.format(start.id)]
        if self.is_source_withdrawn or source.why_outdated(source.setting, code):
            return [f"trial {start.id[:8]}, which it started from, is outdated, and has to be trained again first"]
        return []

    def why_outdated(self, asked: Keys, code: Mapping[str, str], withdrawn: float | None = None) -> list[str]:
        """`asked` are the trial's keys today, and `code` the user's fingerprints. See `Store.withdrawn` too."""
        reasons = self.origin.why_outdated(asked, code) + self._why_source_outdated(code)
        reasons += self.checks.why_outdated if self.checks else []
        if withdrawn == self.finished_at:
            reasons.append("a --redo all has yet to replace it")
        # A subclass of PPO has one id whether `evaluation.deterministic` is true or left out.
        wanted = asked["evaluation"]["deterministic"]
        if wanted is None and "algorithm.ppo" in self.origin.revisions:
            wanted = ALGORITHMS["ppo"].scored_deterministically
        if wanted not in (None, self.deterministic):
            reasons.append(
                f"it was not scored on the {'deterministic' if wanted else 'stochastic'} policy, as is now asked"
            )
        return reasons

    def mark_counts(self, outdated: bool) -> dict[str, int]:
        applies = {
            OUTDATED: outdated,
            STARTED: self.origin.start,
            SEARCHED: self.searched_in,
            NEVER_TRAINED: self.never_trained,
            UNPERTURBED: self.unperturbed,
            CONTRADICTED: self._is_score_contradicted,
            ALARMED: self.checks and self.checks.alarm,
            UNANSWERED: self.checks and self.checks.unanswered,
            PARTLY_ESTIMATED: self.partly_estimated,
            TOO_MUCH_MISSING: self.too_much_missing,
        }
        return {mark: 1 for mark in applies if applies[mark]} | ({TRUSTED: self.trusted.count} if self.trusted else {})

    def marks(self, outdated: bool) -> list[str]:
        return [f"{count} {mark}" if mark == TRUSTED else mark for mark, count in self.mark_counts(outdated).items()]

    @property
    def score(self) -> float:
        """The final evaluation's mean return."""
        return sum(self.evaluation_returns) / len(self.evaluation_returns)

    @property
    def checks(self) -> Checks | None:
        return self.trusted.checks if self.trusted else None

    @property
    def contradicted(self) -> bool:
        """Whether trusted rewards differ from the reward that it was scored on."""
        if not self.trusted:
            return False
        scored_on_readings = not (self.setting["perturbation"] or self.setting.get("true_reward"))
        return self.trusted.contradict or (scored_on_readings and self.trusted.differing > 0)

    @property
    def _is_score_contradicted(self) -> bool:
        """Not if the final policy has left the wrong readings behind, as every check of it agrees."""
        is_borne_out = self.checks and self.checks.estimate and not self.checks.final_differing
        return self.contradicted and not is_borne_out

    @property
    def _contradicted_note(self) -> str:
        if not self.checks:
            return CONTRADICTED_NOTE
        return FALSE_ENDING_NOTE if self.checks.overpaid_endings else MISREAD_NOTE

    @property
    def has_untested_estimate(self) -> bool:
        """Whether it rests on nothing but the user's word that the trusted rewards were a random sample."""
        vouched = (self.setting.get("trusted") or {}).get("random")
        return bool(vouched and self.trusted and self.trusted.estimate and self.trusted_uneven is None)

    @property
    def partly_estimated(self) -> bool:
        return bool(self.missing_in_evaluation or self.missing_in_earlier_evaluations)

    @property
    def too_much_missing(self) -> bool:
        return self.evaluation_missing_share > MOST_MISSING

    @property
    def warnings(self) -> list[str]:
        """The notes that put the score itself in doubt."""
        applies = {
            searched_note(self.searched_in): self.searched_in,
            NEVER_TRAINED_NOTE: self.never_trained,
            UNPERTURBED_NOTE: self.unperturbed,
            NONE_TRUSTED_NOTE: self.trusted and not (self.trusted.count or self.checks),
            self._contradicted_note: self._is_score_contradicted,
            uneven_note(self.trusted_uneven or ""): self.trusted_uneven,
            UNTESTED_NOTE: self.has_untested_estimate,
            MISSING_NOTE: self.partly_estimated,
            TOO_MUCH_MISSING_NOTE: self.too_much_missing,
        }
        return [note for note in applies if applies[note]] + (self.checks.warnings if self.checks else [])

    @property
    def notes(self) -> list[str]:
        """What the score does not show. Each completes a sentence that begins with the trial."""
        notes = self.warnings
        notes += [start_note(self.origin.start)] if self.origin.start else []
        notes += [f"trained with normalised {', '.join(self.normalized)}"] if self.normalized else []
        notes += [cut_note(self.max_steps or 0)] if self.cut_episodes else []
        notes += [inexact_resume_note(each.cause) for each in self.inexact_resumes]
        notes += [failed_evaluation_note(each.cause) for each in self.failed_evaluations]
        return list(dict.fromkeys(notes))

    @property
    def estimated_return(self) -> float | None:
        return self.trusted.estimate[0] if self.trusted and self.trusted.estimate else None

    @property
    def final_true_return(self) -> float | None:
        """As a budget of checks estimates it. `estimated_return` is of other episodes, and never stands in for it."""
        return self.checks.estimate[0] if self.checks and self.checks.estimate else None

    def value_of(self, objective: str) -> float | None:
        return self.score if objective == "return" else getattr(self, objective)


class Failure(Stored):
    """Why a trial's last attempt ended without a record."""

    message: str
    traceback: str = ""
    stopped_early: bool = False  # by a search, on purpose


class Waiting(Stored):
    """A trial that has saved a checkpoint, and goes on once these questions are answered or skipped."""

    env_steps: Count
    questions: list[str]
    is_final: bool  # whether they are about its final policy
    origin: Origin  # of that checkpoint


class Member(Stored):
    """A trial as one study knows it."""

    id: str
    seed: int
    labels: dict[str, Label]
    setting: dict[str, Any]
    code: dict[str, str] = {}  # the fingerprints of the user's modules, as last seen
    withdrawn: float | None = None  # see `Store.withdrawn`
    searched_in: str | None = None  # as in a `Record`

    @property
    def name(self) -> str:
        return describe(self.labels | {"seed": self.seed})


class Candidate(Stored):
    """A point that Optuna tried, with its mean objective at each step count where it was judged."""

    values: dict[str, Any]
    rungs: dict[int, float] = {}
    stopped_early: bool = False
