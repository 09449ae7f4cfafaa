"""What computed a result, and why today's code would compute another.

A trial is outdated by a changed statement in a module of the user's, by other content in a file that it read, and by
another version of a package that those modules import, of MuJoCo or of Box2D. Comments, layout and a moved folder do
not count. Nor does an upgrade of Python, Ray, torch, NumPy or Gymnasium, whose versions a report shows. A file above 1
GB counts by its size and its time.
"""

from collections.abc import Iterable, Mapping

from pydantic import BaseModel, ConfigDict, Field

from robust_rllib.spec.choice import Choice
from robust_rllib.spec.live_code.description import python_of
from robust_rllib.spec.revisions import Keys, built_in_parts, changes_since, revision_of
from robust_rllib.spec.user_code import FILE, PACKAGE, subject

#: In place of a fingerprint.
UNKNOWN, MIXED = "unknown", "mixed"
SOURCE_REPLACED = "trial {:.8}, which it started from, has been trained again"


class Start(BaseModel, frozen=True):
    """The result that a trial began with. Its counts include those of any trial that this began with in turn."""

    id: str = Field(pattern="^[0-9a-f]+$")
    finished_at: float = Field(ge=0, le=1e11)
    env_steps: int = Field(ge=0, lt=2**63)
    trusted: int = Field(ge=0, lt=2**63)
    policy_only: bool = False  # its release kept no other network


class Origin(BaseModel):
    model_config = ConfigDict(frozen=True)

    revisions: dict[str, int] = {}  # of each built-in part that it used
    code: dict[str, str] = {}  # the fingerprints of modules, files and packages, by the names that `UserCode` knows
    #: Whether `code` is all that the trial was seen to use. Otherwise it has only the traces, and for each module
    #: that the trial names, one fingerprint of all the source that this seemed to lead to.
    watched: bool = False
    choice: Choice | None = None  # if it had the recommended learner
    start: Start | None = None  # with `start_from`

    @classmethod
    def today(cls, setting: Keys, inherited: Iterable[str] = ()) -> "Origin":
        """Of a trial that has yet to use anything. `inherited` are the parts that the user's classes derive from."""
        return cls(revisions={part: revision_of(part) for part in (*built_in_parts(setting), *inherited)}, watched=True)

    def having_used(self, code: Mapping[str, str]) -> "Origin":
        """Of a trial that went on with these fingerprints."""
        own = {
            name: MIXED if self._has_changed(name, code) else digest  # an unsure difference stays one
            for name, digest in self.code.items()
        }
        return self.model_copy(update={"code": dict(code) | own})

    def _has_changed(self, name: str, code: Mapping[str, str]) -> bool:
        comparable = self.watched or name.startswith((FILE, PACKAGE))
        return self.code[name] == MIXED or (comparable and self.code[name] != code.get(name, self.code[name]))

    def changes(self, code: Mapping[str, str]) -> list[str]:
        """What is known to differ in the user's code, data and packages. What `code` lacks is taken to be as it was."""
        reasons = []
        for name in (name for name in self.code if self._has_changed(name, code)):
            if self.code[name] == MIXED:
                reasons.append(f"{subject(name)} changed partway through its training")
            elif (python := python_of(self.code[name])) and python_of(code[name]) not in (python, ""):
                reasons.append(f"{subject(name)} may have changed, which only {python} could tell")
            else:
                versions = f" from {self.code[name]} to {code[name]}" if name.startswith(PACKAGE) else ""
                reasons.append(f"{subject(name)} has changed{versions}")
        return reasons

    def why_unlike(self, other: "Origin") -> list[str]:
        """Why a trial of that origin cannot go on from a checkpoint of this one."""
        if self.start and other.start and self.start.finished_at != other.start.finished_at:
            return [SOURCE_REPLACED.format(self.start.id)]
        paths = self.choice.differences(other.choice) if self.choice and other.choice else []
        return [f"the recommended learner had another {' and '.join(paths)} there"] if paths else []

    def why_outdated(self, setting: Keys, code: Mapping[str, str]) -> list[str]:
        """`code` has today's fingerprints."""
        if self.choice:
            if reasons := self.choice.why_outdated():
                return reasons + self.changes(code)
            setting = {**setting, "algorithm": self.choice.section.model_dump(mode="json")}
        reasons = [why for part, revision in self.revisions.items() for why in changes_since(part, revision, setting)]
        for name, own in self.code.items():
            if own == UNKNOWN:
                reasons.append(f"the release that trained it did not note the code of {name}, which may have changed")
            elif own != code.get(name, own) and not self._has_changed(name, code):
                reasons.append(
                    f"the code of {name} has changed, or spans several files, which the release that trained it did "
                    "not note one by one"
                )
        return reasons + self.changes(code)
