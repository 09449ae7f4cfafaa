"""The terms that the pages use. A page explains each one where it first appears."""

import re

from markupsafe import Markup

#: Each term, with the rest of a sentence that begins with it. Where a page may word it otherwise, `_FORMS` says how.
TERMS = {
    "A trial": "is one training run",
    "A seed": "fixes a run's random numbers, so runs that differ only in their seed show how much is chance",
    "A return": "is the sum of the rewards in one episode, which is one attempt at the task",
    "A method": "is one of the alternatives that are compared",
    "A setting": "is one task under one kind of noise, within which the methods are compared",
    "A cell": "is one method in one setting, with all its seeds",
    "The baseline": "is the method that the others are measured against",
    "The standard error": "follows ±, and says how far a mean over seeds is likely to be off",
    "A 95% interval": "stands in brackets, and is made so that it holds the true value 19 times in 20",
    "The interquartile mean": "is the mean of the middle half of the trials, which a few extreme ones cannot move",
    "A normalised return": "is rescaled so that the lowest trial on its task has 0 and the highest has 1",
    "The probability of beating": "a method, or P(beats …), is the chance that a trial scores above one of that method",
    "A performance profile": "shows the share of trials that score above each value",
    "The recommended learner": "is the algorithm that a trial gets when its experiment names none",
    "A reading": "is a reward as the sensor reported it, with any fault",
    "The clean reward": "is the reward without any fault, which is used for scores and never for training",
    "A true reward": "is what a faultless sensor would have reported",
    "A corrector": "tries to take the faults out of the rewards before the policy learns from them",
    "A perturbation": "is a fault that the experiment adds to the rewards on purpose",
    "A transition": "is one step: an observation, the action that was taken, and the observation that followed",
    "Luck": "is chance in the true reward itself, such as a breakdown or a sale",
    "A trusted reward": "is a true reward that was looked up for one step or episode, and that training may use",
    "A budget of checks": "lets a trial ask for the true reward of that many steps or episodes, each called a check",
    "The alarm": "sounds when the readings are high or rising and the checks do not bear that out",
    "A bin": "is one of the equal parts into which the range of rewards is divided",
    "A confusion matrix": "gives the chance that a reward in one bin is reported in another",
    "An outdated trial": "was computed by code or from data that have changed since",
    "A provisional result": "may change once what its sentence names has been put right",
    "The store": "is the folder in which the results are kept",
    "A candidate": "is one choice of values that is tried against others",
    "Fresh seeds": "are those that took no part in the search, so choosing the winner cannot have flattered them",
    "The inputs": "are the columns that were named as observations and actions",
    "The expected value": "of a row is the reward that a model predicts from its inputs, without having trained on it",
    "A residual": "is a reading less its expected value",
    "The scatter": "is the usual distance between a reading and the reward that was expected",
    "Suspicion": "ranks the rows from 0 to 1, and a row above 0.5 is called suspect. It is not a probability",
}
_FORMS = {
    "The standard error": "standard error|±",
    "A 95% interval": "interval",
    "A normalised return": "normalised return|returns are normalised",
    "The probability of beating": r"probability of beating|P\(beats",
    "The clean reward": "clean (reward|one)",
    "A budget of checks": r"\d checks|the checks",
    "An outdated trial": "outdated",
    "A provisional result": "provisional",
    "Fresh seeds": "fresh seed",
    "The expected value": "expected",
    "Suspicion": "suspicion|suspect",
}
_PATTERNS = {
    term: re.compile(rf"(?<!\w)({_FORMS.get(term) or re.sub('^(An?|The) ', '', term)})s?(?!\w)", re.IGNORECASE)
    for term in TERMS
}


class Glossary:
    """Remembers which terms one page has explained so far."""

    def __init__(self) -> None:
        self._unexplained = dict(_PATTERNS)

    def _new_in(self, text: str) -> list[str]:
        """With those that their explanations use in turn."""
        found = [term for term, pattern in self._unexplained.items() if pattern.search(text)]
        for term in found:
            del self._unexplained[term]
        return [*found, *self._new_in(" ".join(map(TERMS.__getitem__, found)))] if found else []

    def explained(self, block: Markup) -> Markup:
        """A part of the page, and under it the terms that it is the first to use."""
        terms = self._new_in(re.sub(r"<pre.*?</pre>|<[^>]*>", " ", block, flags=re.DOTALL))
        items = [Markup("<li><dfn>{}</dfn> {}.</li>").format(term, TERMS[term]) for term in TERMS if term in terms]
        return block + Markup('<ul class="terms">{}</ul>\n').format(Markup().join(items)) if items else block
