"""Choosing a run's rules and its advantage estimator."""

import difflib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from a3c.algorithms.base import Algorithm
from a3c.algorithms.lookup import built_in, options_for
from a3c.config.sources import Choices, Source
from a3c.errors import BadInput
from a3c.models.checkpoint import Checkpoint
from a3c.rules.base import Rule
from a3c.rules.discount import AdaptiveDiscount
from a3c.rules.workers import PolicyLagCorrection
from a3c.runtime.plan import Plan

ALL = "all"
# The hooks that only an actor-critic calls.
_ACTOR_CRITIC_HOOKS = (
    *("before_action", "noise", "rewards", "before_update", "gae_lambda"),
    *("advantages", "loss", "lr_scales", "after_update"),
)


def dropped_rules(
    choices: Choices, algorithm: type[Algorithm], start: Checkpoint | None
) -> list[type[Rule]]:
    """The rules that --without turns off. Raises `BadInput` for a name that no rule has."""
    without, options = choices["without"].value, options_for(algorithm)
    names = sorted({x.name for a in (algorithm, *built_in().values()) for x in a.known_rules()})
    for name in set(without) - {ALL, *names}:
        nearest = difflib.get_close_matches(name, names, n=1)
        hint = f"did you mean {nearest[0]}?" if nearest else f"choose from all, {', '.join(names)}"
        raise BadInput(f"--without names {name[:60]!r}, which is not a rule; {hint}")

    def survives_all(rule: type[Rule]) -> bool:
        """Whether the paper has it, the user turned it on, or the saved network needs it."""
        if rule.name in algorithm.paper_rules or rule.setting not in options:
            return rule.name in algorithm.paper_rules
        if start and options[rule.setting].shapes_network:
            return bool(start.settings.flat[rule.setting])
        return choices.source(rule.setting) >= max(choices.source("without"), Source.REMEMBERED)

    known = algorithm.known_rules()
    return [x for x in known if x.name in without or (ALL in without and not survives_all(x))]


def settings_without(dropped: list[type[Rule]], choices: Choices) -> dict[str, Any]:
    """The settings that must change for these rules to be off."""
    off = {x.setting: x.off for x in dropped if x.setting and x.off is not ...}
    return {name: x for name, x in off.items() if name in choices and choices[name].value != x}


def with_rules(plan: Plan, dropped: list[type[Rule]]) -> Plan:
    """The plan with its rules in force and its advantage estimator."""
    setup = plan.setup
    rules = [x for x in plan.algorithm.known_rules() if x not in dropped and x.applies(setup)]
    names = {rule.name for rule in rules}
    rules = [rule for rule in rules if rule.needs is None or rule.needs in names]
    if not plan.algorithm.is_actor_critic:
        return replace(plan, rules=tuple(rules))
    estimator = setup.settings.get("advantage", "auto")
    if estimator == "auto":
        # V-trace corrects for actions that came from older weights than those that learn.
        has_lag = plan.topology.has_queue or PolicyLagCorrection in rules
        estimator = "vtrace" if setup.settings.get("vtrace", has_lag) else "gae"
    return replace(plan, rules=tuple(rules), estimator=estimator)


def warnings(plan: Plan, given: dict[str, Any]) -> Iterator[str]:
    """Warn of hooks that are never called, and of settings that --without overrules."""
    for rule in plan.rules if plan.replay else ():
        unused = [x for x in _ACTOR_CRITIC_HOOKS if getattr(rule, x) is not getattr(Rule, x)]
        if unused and rule is not AdaptiveDiscount:  # which is written for both kinds
            yield (
                f"A replay algorithm never calls {', '.join(unused)} of the rule {rule.name}; "
                "its only hooks are gamma and replayed."
            )
    for rule in plan.algorithm.known_rules():
        is_overruled = rule.name in plan.settings.flat["without"] and rule.off is not ...
        if is_overruled and given.get(rule.setting or "", rule.off) != rule.off:
            yield f"--without {rule.name} overrules the value given for {rule.setting}."
