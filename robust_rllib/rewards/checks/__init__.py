"""Trusted rewards: which to ask about, what the answers teach, and what can be estimated from them.

A random or a given `sample` lets `auto` choose among methods, which `selection` does. A budget is spent by the
`checker`. A step is well paid if its reward stands out above the usual one, as a detector's does when it fires. Of each
round's questions, 30% are drawn at random with known chances, and the `alarm` rests on those. The others are by turns
the well paid step that is least like any asked about, and the one on which the trees disagree most.

`offsets` learns each step's error from the answers, and is used only if it predicts unseen answers better than the
rewards do. So a stray wrong answer changes nothing but its own step. The errors of steps that are paid as usual must
also follow from the transition alone, which noise and drift do not.

It also charges for false pay, in training alone. A false ending costs what going on in failure would, so that ending
early gains nothing. Other false steps are charged while nearly all of a policy's pay is false, since it would otherwise
stay in an exploit that no longer pays.
"""
