"""What computed a result, and why today's code would compute another."""

import math
from collections.abc import Iterable, Mapping

from pydantic import BaseModel, ConfigDict

from robust_rllib.spec.data_files import subject
from robust_rllib.spec.revisions import ENVIRONMENT, Keys, built_in_parts, changes_since, revision_of
from robust_rllib.spec.user_code import UserCode, is_library, user_modules

#: In place of a fingerprint.
UNKNOWN, MIXED = "unknown", "mixed"
#: Formats 1 to 3 noted no revisions. Each part was at its first, but for these from that format on.
_SECOND_REVISION_FROM = {ENVIRONMENT: 2, "algorithm.sac": 3}


class Origin(BaseModel):
    model_config = ConfigDict(frozen=True)

    revisions: dict[str, int] = {}  # of each built-in part that it used
    code: dict[str, str] = {}  # a fingerprint of each module that it names

    @classmethod
    def today(cls, setting: Keys, code: UserCode, inherited: Iterable[str] = ()) -> "Origin":
        """`inherited` are the built-in parts that the user's classes derive from."""
        revisions = {part: revision_of(part) for part in (*built_in_parts(setting), *inherited)}
        return cls(revisions=revisions, code=code.fingerprints(user_modules(setting)))

    @classmethod
    def of_format(cls, version: int, setting: Keys) -> "Origin":
        revisions = {
            part: 1 + (version >= _SECOND_REVISION_FROM.get(part, math.inf)) for part in built_in_parts(setting)
        }
        return cls(
            revisions=revisions, code={module: UNKNOWN for module in user_modules(setting) if not is_library(module)}
        )

    def then(self, later: "Origin") -> "Origin":
        """Of a trial that began with this code, and went on with that."""
        code = {module: own if own in (UNKNOWN, later.code.get(module)) else MIXED for module, own in self.code.items()}
        return Origin(revisions=later.revisions | self.revisions, code=later.code | code)

    def why_outdated(self, setting: Keys, code: Mapping[str, str]) -> list[str]:
        """`code` has today's fingerprints. A module that it lacks is taken to be as it was."""
        reasons = [why for part, revision in self.revisions.items() for why in changes_since(part, revision, setting)]
        for module, own in self.code.items():
            if own == UNKNOWN:
                reasons.append(f"the release that trained it did not note the code of {module}, which may have changed")
            elif own == MIXED:
                reasons.append(f"{subject(module)} changed partway through its training")
            elif own != code.get(module, own):
                reasons.append(f"{subject(module)} has changed")
        return reasons
